/* Samples scattered over many series, each series equally often and in random order.
 *
 *   scatter push SERIES TURNS SERVER   through libwelford
 *   scatter send SERIES TURNS          as bare columns, to standard output
 *   scatter fold SERIES                the reference: reads those from standard input, updates each
 *                                      series, and prints the samples and the CPU seconds */
#include <stdint.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>
#include <welford.h>

#include "tests/bench/clocks.h"

#define BLOCK 20000
#define BLOCKS 50 /* a turn */
#define LOOKAHEAD 16

struct block {
    double values[BLOCK];
    uint32_t ids[BLOCK + LOOKAHEAD];
};

static struct block blocks[BLOCKS];

static uint32_t *id_at(size_t i)
{
    return &blocks[i / BLOCK].ids[i % BLOCK];
}

static void draw(size_t series)
{
    for (size_t i = 0; i < (size_t)BLOCK * BLOCKS; i++) {
        size_t other = (size_t)random() % (i + 1);
        *id_at(i) = *id_at(other);
        *id_at(other) = (uint32_t)(i % series);
        blocks[i / BLOCK].values[i % BLOCK] = (double)random() / 1e6;
    }
}

static void push(size_t count, size_t turns, const char *server)
{
    welford *handle;
    REQUIRE(welford_open(server, &handle) == WELFORD_OK);
    welford_set_block_ms(handle, WELFORD_FOREVER);
    welford_series *series = calloc(count, sizeof *series);
    for (size_t i = 0; i < count; i++) {
        char name[48];
        snprintf(name, sizeof name, "svc.api.endpoint_%zu.latency", i);
        REQUIRE(welford_series_open(handle, name, NULL, &series[i]) == WELFORD_OK);
    }
    for (size_t i = 0; i < (size_t)BLOCK * BLOCKS; i++)
        *id_at(i) = series[*id_at(i)];
    for (size_t i = 0; i < turns * BLOCKS; i++) {
        const struct block *block = &blocks[i % BLOCKS];
        REQUIRE(welford_push_interleaved(handle, block->ids, block->values, BLOCK) == WELFORD_OK);
    }
    REQUIRE(welford_close(handle, WELFORD_FOREVER) == WELFORD_OK);
    free(series);
}

/* The reference's series: Welford's update in one cache line, with no time and no bound on steps.
 */
struct bare_fold {
    double pivot, mean, m2, sum, min, max, last;
    uint32_t steps;
};

static void bare_step(struct bare_fold *fold, double value)
{
    double shifted = value - fold->pivot, distance = shifted - fold->mean;
    fold->mean += distance / ++fold->steps;
    fold->m2 += distance * (shifted - fold->mean);
    fold->sum += value;
    fold->min = value < fold->min ? value : fold->min;
    fold->max = value > fold->max ? value : fold->max;
    fold->last = value;
}

static void fold(size_t count)
{
    struct bare_fold *folds = aligned_alloc(64, count * sizeof *folds);
    memset(folds, 0, count * sizeof *folds);
    struct block *block = blocks;
    double start = seconds_on(CLOCK_PROCESS_CPUTIME_ID);
    while (recv(STDIN_FILENO, block, sizeof *block, MSG_WAITALL) == sizeof *block) {
        for (size_t i = 0; i < BLOCK; i++) {
            __builtin_prefetch(&folds[block->ids[i + LOOKAHEAD]]);
            bare_step(&folds[block->ids[i]], block->values[i]);
        }
    }
    size_t samples = 0;
    for (size_t i = 0; i < count; i++)
        samples += folds[i].steps;
    printf("%zu %.6f\n", samples, seconds_on(CLOCK_PROCESS_CPUTIME_ID) - start);
    free(folds);
}

int main(int argc, char **argv)
{
    REQUIRE(argc >= 3);
    size_t series = strtoul(argv[2], NULL, 10), turns = argc > 3 ? strtoul(argv[3], NULL, 10) : 0;
    REQUIRE(series > 0);
    if (strcmp(argv[1], "fold") == 0) {
        fold(series);
        return 0;
    }
    draw(series);
    if (argc == 5)
        push(series, turns, argv[4]);
    else
        for (size_t i = 0; i < turns * BLOCKS; i++)
            REQUIRE(write(STDOUT_FILENO, &blocks[i % BLOCKS], sizeof *blocks) == sizeof *blocks);
    return 0;
}
