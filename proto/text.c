#include "proto/text.h"

#include <assert.h>
#include <errno.h>
#include <stdio.h>
#include <unistr.h>

/* Returns the size in bytes of the character at `at`: 0 for a control character, and below 0 for
 * invalid UTF-8. */
static int printable_size(struct text text, size_t at)
{
    ucs4_t c = (unsigned char)text.data[at];
    int size = c < 0x80 ? 1 : u8_mbtoucr(&c, (const uint8_t *)text.data + at, text.size - at);
    return size > 0 && (c < 0x20 || (c >= 0x7f && c < 0xa0)) ? 0 : size;
}

const char *text_fault(struct text text)
{
    for (size_t at = 0; at < text.size;) {
        int size = printable_size(text, at);
        if (size <= 0)
            return size ? "is not valid UTF-8" : "has a control character";
        at += (size_t)size;
    }
    return NULL;
}

const char *text_escape(struct text text, char *out, size_t out_size)
{
    const size_t reserve = sizeof "\\xNN...";
    assert(out_size >= reserve);
    size_t at = 0, used = 0;
    while (at < text.size && used + reserve <= out_size) {
        int size = printable_size(text, at);
        if (size > 0) {
            memcpy(out + used, text.data + at, (size_t)size);
            used += (size_t)size;
            at += (size_t)size;
        } else {
            used += (size_t)sprintf(out + used, "\\x%02x", (unsigned char)text.data[at++]);
        }
    }
    snprintf(out + used, out_size - used, "%s", at < text.size ? "..." : "");
    return out;
}

bool text_parse_switch(const char *text, bool *on)
{
    static const char *const words[] = {"off", "on", "no", "yes", "false", "true", "0", "1"};
    for (size_t i = 0; i < sizeof words / sizeof *words; i++) {
        if (strcasecmp(text, words[i]) == 0) {
            *on = i % 2;
            return true;
        }
    }
    return false;
}

ssize_t text_read(struct text *input, void *into, size_t capacity)
{
    size_t size = capacity < input->size ? capacity : input->size;
    if (size == 0) {
        errno = EAGAIN;
        return -1;
    }
    memcpy(into, input->data, size);
    *input = (struct text){input->data + size, input->size - size};
    return (ssize_t)size;
}
