/* The fold for x86-64 with AVX-512F: eight doubles a vector. */
#ifndef SIMDE_ENABLE_NATIVE_ALIASES /* the tests emulate the intrinsics on other CPUs */
#include <immintrin.h>
#endif

typedef __m512d vector;

#define vector_fma _mm512_fmadd_pd
#define vector_min _mm512_min_pd
#define vector_max _mm512_max_pd
#define vector_widen(floats) _mm512_cvtps_pd(_mm256_loadu_ps((const float *)(floats)))

#include "daemon/stats/fold_body.h"

const struct fold fold_avx512 = FOLD_OF_BODY("avx512");
