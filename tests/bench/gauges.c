/* Prints dated readings of gauges, in the order of their time.
 *
 * Usage: bench_gauges statsd|graphite FIRST_NAME END_NAME HOSTS FROM TO PERIOD
 *
 * A reading depends only on its series and its time. It is a level, a daily wave and some noise, as
 * a percentage with one decimal, a count of bytes, or watts with three decimals. */
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static double chance(uint64_t seed)
{
    seed = (seed ^ seed >> 31) * UINT64_C(0x9e3779b97f4a7c15);
    seed = (seed ^ seed >> 29) * UINT64_C(0xbf58476d1ce4e5b9);
    return (double)((seed ^ seed >> 32) >> 11) * 0x1p-53;
}

/* printf would take several times as long as the node takes to read the line. */
static char *put_number(char *out, uint64_t number, int least_digits)
{
    char digits[20];
    int count = 0;
    for (; number > 0 || count < least_digits; number /= 10)
        digits[count++] = (char)('0' + number % 10);
    while (count > 0)
        *out++ = digits[--count];
    return out;
}

static char *put_reading(char *out, uint64_t name, uint64_t host, uint64_t time, double wave)
{
    static const struct {
        double most, noise;
        uint64_t unit;
        int decimals;
    } kinds[] = {{700, 200, 10, 1}, {6e10, 1e8, 1, 0}, {4e5, 1e4, 1000, 3}};
    uint64_t series = name << 20 | host, unit = kinds[name % 3].unit;
    uint64_t reading = (uint64_t)(kinds[name % 3].most * (0.2 + 0.7 * chance(series + 1)) * wave +
                                  kinds[name % 3].noise * chance(series << 32 ^ time));
    out = put_number(out, reading / unit, 1);
    return unit > 1 ? put_number(stpcpy(out, "."), reading % unit, kinds[name % 3].decimals) : out;
}

int main(int argc, char **argv)
{
    if (argc != 8)
        return 2;
    bool is_statsd = strcmp(argv[1], "statsd") == 0;
    uint64_t number[6];
    for (int i = 0; i < 6; i++)
        number[i] = strtoull(argv[i + 2], NULL, 10);
    setvbuf(stdout, (char[1 << 16]){0}, _IOFBF, 1 << 16);
    for (uint64_t time = number[3]; time < number[4]; time += number[5]) {
        double wave = 1 + 0.1 * sin((double)(time % 86400) * 2 * M_PI / 86400);
        for (uint64_t series = number[0] * number[2]; series < number[1] * number[2]; series++) {
            uint64_t name = series / number[2], host = series % number[2];
            char line[128], *at = put_number(stpcpy(line, "node.gauge_"), name, 2);
            if (is_statsd) {
                at = put_reading(stpcpy(at, ":"), name, host, time, wave);
                at = stpcpy(put_number(stpcpy(at, "|g|#host:node-"), host, 4), "|T");
            } else {
                at = put_number(stpcpy(at, ";host=node-"), host, 4);
                at = stpcpy(put_reading(stpcpy(at, " "), name, host, time, wave), " ");
            }
            at = stpcpy(put_number(at, time, 1), "\n");
            fwrite_unlocked(line, 1, (size_t)(at - line), stdout);
        }
    }
    return fclose(stdout) != 0;
}
