#include "daemon/native/parser/framer.h"

#include <ctype.h>

#include "proto/frame.h"

#define SMALL_FRAME_BYTES (FRAMER_SCRATCH_BYTES / 4)
#define FIRST_READ_BYTES 4096
#define TLS_HANDSHAKE "\x16\x03"

static size_t frame_bytes(const char *header)
{
    return FRAME_HEADER_BYTES + (size_t)frame_length((const uint8_t *)header);
}

static bool is_amid_large_frame(const struct framer *framer)
{
    return framer->unfinished.count >= FRAME_HEADER_BYTES &&
           frame_bytes(framer->unfinished.at) > SMALL_FRAME_BYTES;
}

/* How much the buffer of a large frame should hold: the frame and the next header, so that
 * consecutive large frames never pass through the scratch memory. */
static size_t wanted_bytes(const struct framer *framer)
{
    return frame_bytes(framer->unfinished.at) + FRAME_HEADER_BYTES;
}

char *framer_space(struct framer *framer, char *scratch, size_t *size)
{
    size_t count = framer->unfinished.count;
    if (!is_amid_large_frame(framer)) {
        if (count > 0)
            memcpy(scratch, framer->unfinished.at, count);
        framer->at = scratch;
        /* One large frame is mostly followed by another, which would be copied from here. */
        bool expects_large = count < FRAME_HEADER_BYTES && framer->last_bytes > SMALL_FRAME_BYTES;
        *size = expects_large ? FIRST_READ_BYTES : FRAMER_SCRATCH_BYTES - count;
    } else {
        size_t wanted = wanted_bytes(framer);
        vec_reserve(&framer->unfinished,
                    size_min(wanted, count + size_max(count, FIRST_READ_BYTES)));
        framer->at = framer->unfinished.at;
        *size = size_min(wanted, framer->unfinished.capacity) - count;
    }
    framer->end = framer->at + count;
    return (char *)framer->end;
}

void framer_filled(struct framer *framer, size_t size)
{
    framer->end += size;
}

static void save_unfinished(struct framer *framer)
{
    size_t rest = (size_t)(framer->end - framer->at);
    if (rest == 0) {
        vec_free(&framer->unfinished);
        return;
    }
    if (framer->is_frugal && framer->at != framer->unfinished.at) {
        struct framer before = *framer;
        framer->unfinished = (__typeof__(framer->unfinished)){0};
        vec_append(&framer->unfinished, before.at, rest);
        framer_free(&before);
        return;
    }
    vec_reserve(&framer->unfinished, rest); /* moves nothing if the rest is already in there */
    if (framer->at != framer->unfinished.at)
        memmove(framer->unfinished.at, framer->at, rest);
    framer->unfinished.count = rest;
    /* The buffer grows here, and not before the next read, so that the owner counts its memory even
     * if no more bytes come. */
    if (!framer->is_frugal && is_amid_large_frame(framer))
        vec_reserve(&framer->unfinished,
                    size_min(wanted_bytes(framer), framer->last_bytes + FRAME_HEADER_BYTES));
}

static bool is_http(struct text start)
{
    static const char *const methods[] = {"GET ", "HEAD", "POST", "PUT ", "OPTI", "DELE", "PRI "};
    for (size_t i = 0; i < LENGTH(methods); i++)
        if (memcmp(start.data, methods[i], FRAME_HEADER_BYTES) == 0)
            return true;
    return false;
}

/* Refuses a length past the limit. No frame within the limit starts with a printable byte or as TLS
 * does, so on a connection's first frame the message can name the protocol that the client
 * speaks. */
static bool refuse_length(const struct framer *framer, struct error *error)
{
    struct text start = {framer->at, (size_t)(framer->end - framer->at)};
    if (framer->last_bytes == 0 && memcmp(start.data, TLS_HANDSHAKE, 2) == 0)
        return error_set(error, REASON(WRONG_PROTOCOL),
                         "this port speaks Welford's native protocol without TLS");
    if (framer->last_bytes == 0 && is_http(start))
        return error_set(error, REASON(WRONG_PROTOCOL),
                         "this port speaks Welford's native protocol, not HTTP");
    if (framer->last_bytes == 0 && isprint((unsigned char)start.data[0]))
        return error_set(error, REASON(WRONG_PROTOCOL),
                         "this port speaks Welford's native protocol, not text such as StatsD");
    return error_set(error, REASON(FRAME_TOO_LARGE), "a frame of %zu bytes; the limit is 4 MiB",
                     frame_bytes(start.data) - FRAME_HEADER_BYTES);
}

bool framer_next(struct framer *framer, struct text *message, struct error *error)
{
    size_t rest = (size_t)(framer->end - framer->at);
    size_t size = rest < FRAME_HEADER_BYTES ? FRAME_HEADER_BYTES : frame_bytes(framer->at);
    if (size - FRAME_HEADER_BYTES > FRAME_MAX_BYTES)
        return refuse_length(framer, error);
    if (rest < size) {
        save_unfinished(framer);
        *message = (struct text){0};
        return true;
    }
    *message = (struct text){framer->at + FRAME_HEADER_BYTES, size - FRAME_HEADER_BYTES};
    framer->at += size;
    framer->last_bytes = size;
    return true;
}

void framer_free(struct framer *framer)
{
    vec_free(&framer->unfinished);
}
