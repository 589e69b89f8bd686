#include "daemon/http/decoder.h"

struct text decoder_slice_lines(struct decoding *decoding, size_t from, size_t size)
{
    struct text body = decoding->body;
    if (from == 0)
        from = text_bom_size(body);
    struct text slice = {body.data + from, body.size - from};
    size_t least = size_min(slice.size, size);
    const char *newline = memchr(slice.data + least, '\n', slice.size - least);
    if (newline)
        slice.size = (size_t)(newline + 1 - slice.data);
    return slice;
}

uint64_t decoder_count_lines(struct decoding *decoding, struct text rest)
{
    (void)decoding;
    uint64_t lines = 1;
    for (size_t i = 0; i + 1 < rest.size; i++)
        lines += rest.data[i] == '\n';
    return lines;
}
