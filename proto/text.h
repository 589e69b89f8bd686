/* Borrowed bytes with a length, and how to show untrusted ones to a person. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>
#include <sys/types.h>

#include <protobuf-c/protobuf-c.h>

struct text {
    const char *data;
    size_t size;
};

static inline struct text text_of(const char *string)
{
    return (struct text){string, strlen(string)};
}

static inline struct text text_of_bytes(ProtobufCBinaryData bytes)
{
    return (struct text){bytes.len ? (const char *)bytes.data : "", bytes.len};
}

static inline ProtobufCBinaryData text_to_bytes(struct text text)
{
    return (ProtobufCBinaryData){text.size, (uint8_t *)text.data};
}

static inline bool text_equal(struct text a, struct text b)
{
    return a.size == b.size && memcmp(a.data, b.data, a.size) == 0;
}

static inline bool text_opens_with(struct text text, const char *prefix)
{
    return text.size >= strlen(prefix) && memcmp(text.data, prefix, strlen(prefix)) == 0;
}

/* The size of the UTF-8 byte order mark that opens the text, or 0 if none does. */
static inline size_t text_bom_size(struct text text)
{
    static const char mark[] = "\xef\xbb\xbf";
    return text_opens_with(text, mark) ? strlen(mark) : 0;
}

static inline int text_compare(struct text a, struct text b)
{
    int order = memcmp(a.data, b.data, a.size < b.size ? a.size : b.size);
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

/* Returns [begin, end) without any of the bytes in `blanks` at either end. */
static inline struct text text_trim(const char *begin, const char *end, const char *blanks)
{
    while (begin < end && *begin && strchr(blanks, *begin))
        begin++;
    while (begin < end && end[-1] && strchr(blanks, end[-1]))
        end--;
    return (struct text){begin, (size_t)(end - begin)};
}

/* Takes from `rest` the text before `mark`, and the mark. With no mark, it takes all, and sets
 * rest's data to NULL. */
static inline struct text text_cut(struct text *rest, char mark)
{
    const char *found = (const char *)memchr(rest->data, mark, rest->size);
    struct text part = {rest->data, found ? (size_t)(found - rest->data) : rest->size};
    *rest = found ? (struct text){found + 1, rest->size - part.size - 1} : (struct text){NULL, 0};
    return part;
}

/* Returns NULL if the text is UTF-8 without control characters. Otherwise returns the fault as the
 * end of a sentence, such as "is not valid UTF-8". */
const char *text_fault(struct text text);

/* Writes `text` with control characters and invalid UTF-8 as \xNN, ending in "..." if `out` is too
 * small. Returns `out`. */
const char *text_escape(struct text text, char *out, size_t out_size);

/* The `out_size` that holds all of any text of `size` bytes. */
#define TEXT_ESCAPED_SIZE(size) (4 * (size) + sizeof "\\xNN...")

/* An excerpt for a message, valid to the end of the enclosing block. */
#define TEXT_EXCERPT(text) text_escape(text, (char[96]){0}, 96)

/* Reads on, yes, true or 1, and off, no, false or 0, in any case. Returns false for any other
 * text. */
bool text_parse_switch(const char *text, bool *on);

/* Takes up to `capacity` bytes off `input`, as read(2) does from a descriptor that does not block.
 * GnuTLS reads so. */
ssize_t text_read(struct text *input, void *into, size_t capacity);
