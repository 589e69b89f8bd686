/* The fold for AArch64: two doubles a vector. */
#ifdef __aarch64__
#include <arm_neon.h>

typedef float64x2_t vector;

#define vector_fma(a, b, c) vfmaq_f64(c, a, b)
#define vector_min vminq_f64
#define vector_max vmaxq_f64
#define vector_widen(floats) vcvt_f64_f32(vreinterpret_f32_u8(vld1_u8((const uint8_t *)(floats))))

#include "daemon/stats/fold_body.h"

const struct fold fold_neon = FOLD_OF_BODY("neon");
#endif
