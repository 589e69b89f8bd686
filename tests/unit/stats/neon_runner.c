/* Built for AArch64. Serves the calls of neon_proxy.c on standard input and output. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/unit/stats/neon_proxy.h"

static bool serve(const struct neon_request *request, const void *values, struct moments *into,
                  int32_t *bins)
{
    struct shifts shifts = {(uint8_t)request->stride, (uint8_t)(request->stride >> 8)};
    const struct fold *fold = fold_choose("neon");
    struct bin_range *range = (struct bin_range *)&bins[request->columns ? 0 : request->rows];
    switch (request->call) {
    case NEON_F64:
        return fold->f64(values, request->rows, into);
    case NEON_F32:
        return fold->f32(values, request->rows, into);
    case NEON_COLUMNS_F64:
        return fold->columns_f64(values, request->rows, request->columns, request->stride, into);
    case NEON_COLUMNS_F32:
        return fold->columns_f32(values, request->rows, request->columns, request->stride, into);
    case NEON_BINS_F64:
        *range = fold->bins_f64(values, request->rows, shifts, bins);
        return true;
    case NEON_BINS_F32:
        *range = fold->bins_f32(values, request->rows, shifts, bins);
        return true;
    case NEON_COMBINE:
        moments_combine(into, values);
        return true;
    default:
        return fold == fold_choose("auto") && fold_self_check(fold);
    }
}

int main(void)
{
    struct neon_request request;
    while (fread(&request, sizeof request, 1, stdin) == 1) {
        struct moments *into = calloc(request.columns + 1, sizeof *into);
        char *buffer = malloc(request.value_bytes + 16), *values = buffer + request.misalignment;
        if (fread(into, sizeof *into, request.columns, stdin) != request.columns ||
            fread(values, 1, request.value_bytes, stdin) != request.value_bytes)
            abort();
        size_t bin_count = request.columns ? 0 : request.rows + 2;
        int32_t *bins = calloc(bin_count + 1, sizeof *bins);
        bool accepted = serve(&request, values, into, bins);
        fwrite(&accepted, sizeof accepted, 1, stdout);
        fwrite(into, sizeof *into, request.columns, stdout);
        fwrite(bins, sizeof *bins, bin_count, stdout);
        fflush(stdout);
        free(bins);
        free(buffer);
        free(into);
    }
    return 0;
}
