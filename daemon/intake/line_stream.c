#include "daemon/intake/line_stream.h"

#include <ctype.h>

#include "proto/frame.h"

/* A refusal costs many times what a sample does. Short reads keep a flood of them from holding up
 * the worker's other connections. */
#define READ_AFTER_REFUSAL_BYTES (8u << 10)
#define IDLE_CAPACITY_BYTES 1024
#define TLS_HANDSHAKE "\x16\x03\x01"

char *line_stream_space(const struct line_stream *stream, char *scratch, size_t *size)
{
    *size = stream->refused ? READ_AFTER_REFUSAL_BYTES
                            : LINE_SCRATCH_BYTES - LINE_PADDING - stream->unfinished.count;
    return scratch + stream->unfinished.count;
}

/* A StatsD line can end in the same way, and has a bar. */
static bool is_http_request(struct text line)
{
    const size_t version_size = strlen(" HTTP/1.1\r");
    return line.size > version_size && line.size <= LINE_MAX_BYTES &&
           isupper((unsigned char)line.data[0]) && !memchr(line.data, '|', line.size) &&
           memcmp(line.data + line.size - version_size, " HTTP/", strlen(" HTTP/")) == 0;
}

static enum spoken recognise(struct line_stream *stream, struct text start)
{
    if (text_opens_with(start, TLS_HANDSHAKE))
        return SPOKEN_TLS;
    const char *newline = memchr(start.data, '\n', start.size);
    if (!newline)
        return SPOKEN_LINES;
    stream->began = true;
    struct text line = {start.data, (size_t)(newline - start.data)};
    /* A native Hello is short, so its length starts with zeros, and its first byte is a
     * newline's. */
    if (line.size <= FRAME_HEADER_BYTES && line.size >= 2 && memcmp(line.data, "\0\0", 2) == 0)
        return SPOKEN_NATIVE;
    return is_http_request(line) ? SPOKEN_HTTP : SPOKEN_LINES;
}

static void save_unfinished(struct line_stream *stream, struct text rest)
{
    stream->unfinished.count = 0;
    if (stream->unfinished.capacity > size_max(IDLE_CAPACITY_BYTES, 4 * rest.size))
        vec_free(&stream->unfinished);
    if (rest.size > 0)
        vec_append(&stream->unfinished, rest.data, rest.size);
}

/* Returns the text up to and with its last newline, and leaves what follows in `rest`. */
static struct text take_lines(struct text *rest)
{
    const char *newline = memrchr(rest->data, '\n', rest->size);
    struct text lines = {rest->data, newline ? (size_t)(newline + 1 - rest->data) : 0};
    *rest = (struct text){rest->data + lines.size, rest->size - lines.size};
    return lines;
}

enum spoken line_stream_filled(struct line_stream *stream, const struct line_hooks *hooks,
                               void *parser, char *scratch, size_t size)
{
    const char *at = scratch, *end = scratch + stream->unfinished.count + size;
    if (stream->unfinished.count > 0)
        memcpy(scratch, stream->unfinished.at, stream->unfinished.count);
    enum spoken spoken =
        stream->began ? SPOKEN_LINES : recognise(stream, (struct text){at, (size_t)(end - at)});
    if (spoken != SPOKEN_LINES) {
        vec_free(&stream->unfinished);
        return spoken;
    }
    if (stream->skipping) {
        const char *line_end = memchr(at, '\n', (size_t)(end - at));
        stream->skipping = !line_end;
        at = line_end ? line_end : end;
    }
    struct text rest = {at, (size_t)(end - at)}, lines = take_lines(&rest);
    if (hooks->move_cut)
        hooks->move_cut(&lines, &rest);
    /* The unfinished line is too long even if it ends in a CR. It is fed now, so that the grammar
     * refuses it. */
    if (rest.size > LINE_MAX_BYTES + 1) {
        lines.size = (size_t)(end - at);
        rest.size = 0;
        stream->skipping = true;
    }
    stream->began |= lines.size > 0;
    stream->refused = hooks->feed(parser, lines);
    save_unfinished(stream, rest);
    return SPOKEN_LINES;
}

static struct text padded_unfinished(struct line_stream *stream)
{
    vec_reserve(&stream->unfinished, stream->unfinished.count + LINE_PADDING);
    return (struct text){stream->unfinished.at, stream->unfinished.count};
}

void line_stream_end(struct line_stream *stream, const struct line_hooks *hooks, void *parser)
{
    if (stream->unfinished.count > 0)
        hooks->feed(parser, padded_unfinished(stream));
    vec_free(&stream->unfinished);
}

void line_stream_abort(struct line_stream *stream, const struct line_hooks *hooks, void *parser,
                       const struct error *error)
{
    if (stream->unfinished.count > 0) {
        struct text rest = padded_unfinished(stream);
        hooks->feed(parser, take_lines(&rest)); /* those that `move_cut` has held back */
        hooks->refuse(parser, rest, error);
    }
    vec_free(&stream->unfinished);
}
