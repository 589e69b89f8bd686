#include "daemon/statsd/parser/scan.h"

extern const struct statsd_scanner statsd_scanner_avx512, statsd_scanner_avx2,
    statsd_scanner_portable;

const struct statsd_scanner *statsd_scanner_choose(const struct fold *fold)
{
    if (fold == fold_choose("portable"))
        return &statsd_scanner_portable;
#ifdef __x86_64__
    if (fold == fold_choose("avx512") && __builtin_cpu_supports("avx512vbmi2") &&
        __builtin_cpu_supports("avx512bitalg"))
        return &statsd_scanner_avx512;
    if (__builtin_cpu_supports("bmi2"))
        return &statsd_scanner_avx2;
#endif
    return &statsd_scanner_portable;
}
