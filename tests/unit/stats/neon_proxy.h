/* The NEON fold on another CPU: each call goes through a pipe to neon_runner, under qemu-user. */
#pragma once

#include <stdint.h>

#include "daemon/stats/fold.h"

enum neon_call {
    NEON_F64,
    NEON_F32,
    NEON_COLUMNS_F64,
    NEON_COLUMNS_F32,
    NEON_BINS_F64, /* `stride` has the shifts */
    NEON_BINS_F32,
    NEON_COMBINE, /* the values are one struct moments */
    NEON_SELF_CHECK,
};

/* The moments of each column follow, then the values. The reply is a bool, then the moments,
 * and for a call with no columns a bin for each row and their range. */
struct neon_request {
    uint64_t call, rows, columns, stride, misalignment, value_bytes;
};

/* NULL if the build found no cross compiler or no qemu. */
const struct fold *neon_proxy_start(void);
void neon_proxy_stop(void);

void neon_proxy_combine(struct moments *into, const struct moments *newer);
bool neon_proxy_self_check(void);
