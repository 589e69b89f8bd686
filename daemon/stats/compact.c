#include "daemon/stats/compact.h"

#include <string.h>

char *compact_write(const struct moments *moments, int64_t base_us, char *out)
{
    (void)base_us;
    return mempcpy(out, moments, sizeof *moments);
}

const char *compact_read(const char *in, int64_t base_us, struct moments *moments)
{
    (void)base_us;
    memcpy(moments, in, sizeof *moments);
    return in + sizeof *moments;
}
