#include "daemon/http/body.h"

#include <strings.h>
#define ZLIB_CONST
#include <zlib.h>

#include "daemon/base/log.h"

#define GZIP_WINDOW_BITS (MAX_WBITS + 16)
#define UNPACK_BYTES (32u << 10)
#define MOST_GROWTH 32

bool body_set_encoding(struct body *body, const char *encoding)
{
    if (!encoding || !*encoding || strcasecmp(encoding, "identity") == 0)
        return true;
    if (strcasecmp(encoding, "gzip") != 0)
        return false;
    body->gzip = must_zalloc(sizeof *body->gzip);
    if (inflateInit2(body->gzip, GZIP_WINDOW_BITS) != Z_OK)
        log_fatal("out of memory for gzip");
    return true;
}

bool body_check_size(uint64_t size, struct error *error)
{
    return size <= BODY_MAX_BYTES ||
           error_set(error, REASON(FRAME_TOO_LARGE),
                     "a body may have at most %u MiB, also once it is unpacked",
                     BODY_MAX_BYTES >> 20);
}

/* Streams that follow each other are one body, as they are one file for gunzip. */
static bool unpack(struct body *body, struct text part, struct error *error)
{
    z_stream *gzip = body->gzip;
    gzip->next_in = (const Bytef *)part.data;
    gzip->avail_in = (uInt)part.size;
    do {
        char unpacked[UNPACK_BYTES];
        gzip->next_out = (Bytef *)unpacked;
        gzip->avail_out = sizeof unpacked;
        int code = inflate(gzip, Z_NO_FLUSH);
        if (code != Z_OK && code != Z_STREAM_END && code != Z_BUF_ERROR)
            return error_set(error, REASON(MALFORMED_FRAME), "the body is not valid gzip: %s",
                             gzip->msg ? gzip->msg : zError(code));
        size_t size = sizeof unpacked - gzip->avail_out;
        if (!body_check_size(body->bytes.count + size, error))
            return false;
        if (size > 0)
            vec_append(&body->bytes, unpacked, size);
        body->is_within_gzip = code != Z_STREAM_END;
        if (code == Z_STREAM_END)
            inflateReset(gzip);
    } while (gzip->avail_in > 0 || (gzip->avail_out == 0 && body->is_within_gzip));
    return true;
}

/* Growing copies the body, so it grows straight to the size that it will have. But a sender can
 * claim any length, so it gets only a multiple of what it has sent. */
static void append_plain(struct body *body, struct text part)
{
    if (body->sent_bytes > body->bytes.capacity)
        vec_reserve(&body->bytes, size_min(body->expected_bytes, MOST_GROWTH * body->sent_bytes));
    vec_append(&body->bytes, part.data, part.size);
}

bool body_append(struct body *body, struct text part, struct error *error)
{
    body->sent_bytes += part.size;
    if (!body_check_size(body->sent_bytes, error))
        return false;
    if (body->gzip)
        return unpack(body, part, error);
    append_plain(body, part);
    return true;
}

bool body_end(const struct body *body, struct error *error)
{
    return !body->is_within_gzip ||
           error_set(error, REASON(MALFORMED_FRAME), "the body's gzip stream is cut short");
}

void body_free(struct body *body)
{
    if (body->gzip)
        inflateEnd(body->gzip);
    free(body->gzip);
    vec_free(&body->bytes);
    *body = (struct body){0};
}
