#include "proto/token.h"

#define UPPER_CASE "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define LOWER_CASE "abcdefghijklmnopqrstuvwxyz"
#define OTHERS "0123456789-._~+/="

/* The characters that RFC 6750 allows in a Bearer token. */
static const char alphabet[] = UPPER_CASE LOWER_CASE OTHERS;

bool token_check(struct text token, struct error *error)
{
    for (size_t i = 0; i < token.size; i++)
        if (!memchr(alphabet, token.data[i], sizeof alphabet - 1))
            return error_set(error, REASON(BAD_REQUEST),
                             "a token has only ASCII letters, digits and - . _ ~ + / =, and byte "
                             "%zu of this one is none of them",
                             i + 1);
    if (token.size < TOKEN_MIN_BYTES || token.size > TOKEN_MAX_BYTES)
        return error_set(error, REASON(BAD_REQUEST),
                         "the token is too %s: it has %zu characters, and needs from %d to %d. "
                         "`openssl rand -hex 32` makes one",
                         token.size < TOKEN_MIN_BYTES ? "short" : "long", token.size,
                         TOKEN_MIN_BYTES, TOKEN_MAX_BYTES);
    return true;
}

/* How many bytes at the start are in `set`. */
static size_t span(const char *at, const char *end, const char *set)
{
    const char *start = at;
    while (at < end && *at && strchr(set, *at))
        at++;
    return (size_t)(at - start);
}

/* Tells a path from a token. A random token that has a slash almost always has a capital letter
 * too, and does not end in a file's extension. */
static bool is_plainly_path(struct text word)
{
    const char *dot = memrchr(word.data, '.', word.size), *end = word.data + word.size;
    if (dot && dot + 1 + span(dot + 1, end, LOWER_CASE) == end)
        return true;
    return memchr(word.data, '/', word.size) &&
           span(word.data, end, LOWER_CASE OTHERS) == word.size;
}

static bool may_hold_token(struct text text)
{
    for (size_t i = 0; i < text.size; i++) {
        struct text word = {text.data + i, span(text.data + i, text.data + text.size, alphabet)};
        if (word.size >= TOKEN_MIN_BYTES && !is_plainly_path(word))
            return true;
        i += word.size;
    }
    return false;
}

const char *token_file_label(const char *path)
{
    return may_hold_token(text_of(path))
               ? "the name looks like a token or a key, and must be that of a file which holds it"
               : path;
}

struct text token_hide(struct text text)
{
    return may_hold_token(text) ? text_of("(not shown: it looks like a token)") : text;
}
