/* Raw little-endian values. They are checked where they lie, and passed on without a copy. */
#include "client/cli/readers/reader.h"

#include <inttypes.h>

#include "proto/sample.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "raw values are used as they lie");

#define BLOCK_BYTES 512
#define TEXT_MIN_BYTES 16

typedef uint64_t lanes __attribute__((vector_size(16)));

/* Without their sign, floats order as their bits do, with infinity and NaN on top. So taking the
 * bits from the limit's sets the sign bit just for a value that is past it. */
static bool block_is_valid(const char *block, size_t width)
{
    const double limit = VALUE_MAX;
    uint64_t magnitude = 0x7fffffff7fffffff, top = 0x7f7fffff7f7fffff;
    if (width == sizeof(double)) {
        magnitude = INT64_MAX;
        memcpy(&top, &limit, sizeof top);
    }
    lanes past = {0};
#pragma GCC unroll 8
    for (size_t at = 0; at < BLOCK_BYTES; at += sizeof(lanes)) {
        lanes bits;
        memcpy(&bits, block + at, sizeof bits);
        past |= top - (bits & magnitude);
    }
    return ((past[0] | past[1]) & ~magnitude) == 0;
}

static double value_at(const void *at, size_t width)
{
    return width == sizeof(double) ? *(const double *)at : *(const float *)at;
}

/* Returns the number of bytes before the first invalid value. `size` is a multiple of `width`. */
static size_t valid_size(const char *data, size_t size, size_t width)
{
    size_t at = 0;
    while (at + BLOCK_BYTES <= size && block_is_valid(data + at, width))
        at += BLOCK_BYTES;
    while (at < size && value_is_valid(value_at(data + at, width)))
        at += width;
    return at;
}

static void report(struct reader *reader, size_t width, struct error *error)
{
    error_prefix(error, "value %" PRIu64 ", at byte %" PRIu64, reader->position + 1,
                 reader->position * width);
    reader->position++;
    reader->stopped = !reader->sink->invalid(reader->sink->context, error, false);
}

/* Whether the input is text given by mistake. The check is needed because digits, read as raw
 * values, are tiny but valid. Real values have some byte that no number in text has, unless they
 * are one unlucky value repeated. */
static bool is_text(struct text data, size_t width)
{
    for (size_t at = 0; at < data.size; at++)
        if (data.data[at] == '\0' || !strchr("0123456789+-.eE \t\r\n", data.data[at]))
            return false;
    return data.size >= TEXT_MIN_BYTES &&
           memcmp(data.data, data.data + width, data.size - width) != 0;
}

static size_t read_raw(struct reader *reader, struct text data, bool at_end, size_t width)
{
    const struct reader_sink *sink = reader->sink;
    size_t at = 0, rest = data.size % width, end = data.size - rest;
    struct error error;
    if (reader->position == 0 && is_text(data, width)) {
        error_format(&error, REASON(BAD_REQUEST),
                     "this is text, not raw values: leave out --format");
        sink->invalid(sink->context, &error, true);
        reader->stopped = true;
    }
    while (at < end && !reader->stopped) {
        const void *values = data.data + at;
        size_t count = valid_size(values, end - at, width) / width;
        if (count > 0) {
            reader->stopped = !(width == sizeof(double) ? sink->f64(sink->context, values, count)
                                                        : sink->f32(sink->context, values, count));
            reader->position += count;
            at += count * width;
        } else {
            value_check(value_at(values, width), &error);
            report(reader, width, &error);
            at += width;
        }
    }
    if (!at_end || rest == 0 || reader->stopped)
        return at;
    error_format(&error, REASON(BAD_REQUEST), "it is cut off after %zu of its %zu bytes", rest,
                 width);
    report(reader, width, &error);
    return data.size;
}

size_t reader_f64(struct reader *reader, struct text data, bool at_end)
{
    return read_raw(reader, data, at_end, sizeof(double));
}

size_t reader_f32(struct reader *reader, struct text data, bool at_end)
{
    return read_raw(reader, data, at_end, sizeof(float));
}
