#include "daemon/statsd/parser/stream.h"

#include <ctype.h>

#include "daemon/statsd/parser/joined.h"
#include "proto/frame.h"

/* A refusal costs many times what a sample does. Short reads keep a flood of them from holding up
 * the worker's other connections. */
#define READ_AFTER_REFUSAL_BYTES (8u << 10)
#define IDLE_CAPACITY_BYTES 1024
#define GAUGE_PAIR_MAX_BYTES (16u << 10)
#define TLS_HANDSHAKE "\x16\x03\x01"

char *statsd_stream_space(const struct statsd_stream *stream, char *scratch, size_t *size)
{
    *size = stream->refused ? READ_AFTER_REFUSAL_BYTES
                            : STATSD_SCRATCH_BYTES - STATSD_PADDING - stream->unfinished.count;
    return scratch + stream->unfinished.count;
}

static bool is_http_request(struct text line)
{
    const size_t version_size = strlen(" HTTP/1.1\r");
    return line.size > version_size && line.size <= STATSD_LINE_MAX_BYTES &&
           isupper((unsigned char)line.data[0]) && !memchr(line.data, '|', line.size) &&
           memcmp(line.data + line.size - version_size, " HTTP/", strlen(" HTTP/")) == 0;
}

static enum spoken recognise(struct statsd_stream *stream, struct text start)
{
    if (start.size >= 3 && memcmp(start.data, TLS_HANDSHAKE, 3) == 0)
        return SPOKEN_TLS;
    const char *newline = memchr(start.data, '\n', start.size);
    if (!newline)
        return SPOKEN_STATSD;
    stream->began = true;
    struct text line = {start.data, (size_t)(newline - start.data)};
    /* A native Hello is short, so its length starts with zeros, and its first byte is a
     * newline's. */
    if (line.size <= FRAME_HEADER_BYTES && line.size >= 2 && memcmp(line.data, "\0\0", 2) == 0)
        return SPOKEN_NATIVE;
    return is_http_request(line) ? SPOKEN_HTTP : SPOKEN_STATSD;
}

static void save_unfinished(struct statsd_stream *stream, const char *at, const char *end)
{
    stream->unfinished.count = 0;
    if (stream->unfinished.capacity > size_max(IDLE_CAPACITY_BYTES, 4 * (size_t)(end - at)))
        vec_free(&stream->unfinished);
    if (at < end)
        vec_append(&stream->unfinished, at, (size_t)(end - at));
}

/* Where the lines from `at` must stop so that "g:0|g" stays with a last "g:-5|g" that has no
 * newline yet: the two are one sample only if they are fed together. */
static const char *before_gauge_pair(const char *at, struct text last)
{
    const char *bar = memmem(last.data, last.size, "|g", 2), *end = last.data + last.size;
    const char *colon = bar ? memrchr(last.data, ':', (size_t)(bar - last.data)) : NULL;
    if (last.data == at || !colon || colon[1] != '-')
        return last.data;
    const char *newline = memrchr(at, '\n', (size_t)(last.data - 1 - at));
    const char *zero = newline ? newline + 1 : at;
    size_t size = (size_t)(colon + 1 - last.data);
    bool is_pair = (size_t)(end - zero) <= GAUGE_PAIR_MAX_BYTES &&
                   memcmp(zero, last.data, size) == 0 && zero[size] == '0';
    return is_pair ? zero : last.data;
}

enum spoken statsd_stream_filled(struct statsd_stream *stream, struct statsd *statsd, char *scratch,
                                 size_t size)
{
    const char *at = scratch, *end = scratch + stream->unfinished.count + size;
    if (stream->unfinished.count > 0)
        memcpy(scratch, stream->unfinished.at, stream->unfinished.count);
    enum spoken spoken =
        stream->began ? SPOKEN_STATSD : recognise(stream, (struct text){at, (size_t)(end - at)});
    if (spoken != SPOKEN_STATSD) {
        vec_free(&stream->unfinished);
        return spoken;
    }
    if (stream->skipping) {
        const char *line_end = memchr(at, '\n', (size_t)(end - at));
        stream->skipping = !line_end;
        at = line_end ? line_end : end;
    }
    const char *newline = memrchr(at, '\n', (size_t)(end - at));
    const char *whole_end = newline ? newline + 1 : at;
    struct text rest = {whole_end, (size_t)(end - whole_end)};
    for (struct text message; statsd_cut_joined(&rest, &message); stream->began = true)
        whole_end = message.data + message.size;
    /* The unfinished line is too long even if it ends in a CR. It is fed now, so that the grammar
     * refuses it. */
    if (rest.size > STATSD_LINE_MAX_BYTES + 1) {
        whole_end = rest.data = end;
        stream->skipping = stream->began = true;
    } else if (newline && rest.data == newline + 1) {
        whole_end = rest.data = before_gauge_pair(at, rest);
    }
    stream->refused = statsd_feed(statsd, (struct text){at, (size_t)(whole_end - at)}).refused > 0;
    save_unfinished(stream, rest.data, end);
    return SPOKEN_STATSD;
}

void statsd_stream_end(struct statsd_stream *stream, struct statsd *statsd)
{
    if (stream->unfinished.count > 0) {
        vec_reserve(&stream->unfinished, stream->unfinished.count + STATSD_PADDING);
        statsd_feed(statsd, (struct text){stream->unfinished.at, stream->unfinished.count});
    }
    vec_free(&stream->unfinished);
}

void statsd_stream_abort(struct statsd_stream *stream, struct statsd *statsd,
                         const struct error *error)
{
    if (stream->unfinished.count > 0) {
        vec_reserve(&stream->unfinished, stream->unfinished.count + STATSD_PADDING);
        const char *at = stream->unfinished.at,
                   *newline = memrchr(at, '\n', stream->unfinished.count);
        /* The only whole line that can be waiting is the 0 of a gauge's pair. */
        size_t whole = newline ? (size_t)(newline + 1 - at) : 0;
        statsd_feed(statsd, (struct text){at, whole});
        statsd_refuse(statsd, (struct text){at + whole, stream->unfinished.count - whole}, error);
    }
    vec_free(&stream->unfinished);
}
