/* The AVX-512 fold's own source, with its intrinsics emulated by SIMDe. */
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512/fmadd.h>
#include <simde/x86/avx512/max.h>
#include <simde/x86/avx512/min.h>

/* SIMDe 0.7 lacks this one. */
#ifndef _mm512_cvtps_pd
#define _mm512_cvtps_pd(floats) __builtin_convertvector(floats, __m512d) // NOLINT
#endif

#define fold_avx512 fold_avx512_simde
#include "daemon/stats/fold_avx512.c" // NOLINT(bugprone-suspicious-include)
