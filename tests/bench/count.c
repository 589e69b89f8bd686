/* Counts the doubles of a file into a sketch, again and again. Each line of standard input starts a
 * turn, and each turn prints its samples a CPU-second. Usage: bench_count FILE REPEATS FOLD */
#include "daemon/stats/counter.h"
#include "daemon/stats/quantile.h"
#include "tests/bench/clocks.h"

#define MAX_VALUES (1 << 16)

int main(int argc, char **argv)
{
    static double values[MAX_VALUES];
    static struct histogram histogram;
    REQUIRE(argc == 4);
    FILE *file = fopen(argv[1], "rb");
    REQUIRE(file);
    size_t count = fread(values, sizeof *values, MAX_VALUES, file);
    fclose(file);
    size_t repeats = strtoul(argv[2], NULL, 10);
    const struct fold *fold = fold_choose(argv[3]);
    REQUIRE(fold);
    while (getchar() == '\n') {
        double start = seconds_on(CLOCK_THREAD_CPUTIME_ID);
        struct counter counter = {0};
        counter_begin(&counter, fold, (struct sketch){0}, 1);
        for (size_t i = 0; i < repeats; i++)
            counter_add_f64(&counter, values, count);
        struct sketch sketch = counter_end(&counter);
        counter_free(&counter);
        double seconds = seconds_on(CLOCK_THREAD_CPUTIME_ID) - start;
        histogram_read(&histogram, sketch_view(&sketch));
        sketch_free(&sketch);
        REQUIRE(histogram_weight(&histogram) == (double)(repeats * count));
        printf("%.0f\n", (double)(repeats * count) / seconds);
        fflush(stdout);
    }
    return 0;
}
