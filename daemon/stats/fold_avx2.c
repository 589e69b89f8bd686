/* The fold for x86-64 with AVX2 and FMA: four doubles a vector. */
#include <immintrin.h>

typedef __m256d vector;

#define vector_fma _mm256_fmadd_pd
#define vector_min _mm256_min_pd
#define vector_max _mm256_max_pd
#define vector_widen(floats) _mm256_cvtps_pd(_mm_loadu_ps((const float *)(floats)))

#include "daemon/stats/fold_body.h"

const struct fold fold_avx2 = FOLD_OF_BODY("avx2");
