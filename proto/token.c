#include "proto/token.h"

/* Those of a Bearer token, in RFC 6750. */
static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
                               "0123456789-._~+/=";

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

const char *token_file_label(const char *path)
{
    struct error unused;
    bool is_plainly_path = path[0] == '/' || strchr(path, '.');
    return is_plainly_path || !token_check(text_of(path), &unused)
               ? path
               : "the name looks like a token, and must be that of a file which holds it";
}
