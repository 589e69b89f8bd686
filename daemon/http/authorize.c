#include "daemon/http/authorize.h"

#include <strings.h>

/* Returns what follows the scheme in the header, or nothing if it has another scheme. */
static struct text after_scheme(const char *header, const char *scheme)
{
    size_t size = strlen(scheme);
    if (!header || strncasecmp(header, scheme, size) != 0)
        return text_of("");
    const char *start = header + size + strspn(header + size, " \t");
    return (struct text){start, strcspn(start, " \t")};
}

/* In Basic credentials the token is the password, and the user name is ignored. */
static bool identify_basic(const tokens_t *tokens, struct text encoded, struct grant *grant,
                           struct error *error)
{
    gnutls_datum_t input = {(unsigned char *)encoded.data, (unsigned)encoded.size}, pair;
    if (gnutls_base64_decode2(&input, &pair) < 0)
        return error_set(error, REASON(UNAUTHENTICATED), "the Basic credentials are not base64");
    const char *start = (const char *)pair.data, *end = start + pair.size;
    const char *colon = memchr(start, ':', pair.size), *password = colon ? colon + 1 : end;
    bool known =
        tokens_identify(tokens, (struct text){password, (size_t)(end - password)}, grant, error);
    gnutls_free(pair.data);
    return known;
}

bool authorize(struct exchange *exchange, struct error *error)
{
    const tokens_t *tokens = &exchange->worker->service->config->tokens;
    enum access access = exchange->route->access;
    if (tokens->count == 0 || access == ACCESS_PUBLIC)
        return true;
    const char *header = exchange_header(exchange, "Authorization");
    struct text basic = after_scheme(header, "Basic ");
    struct grant *grant = &exchange->grant;
    bool known = basic.size > 0
                     ? identify_basic(tokens, basic, grant, error)
                     : tokens_identify(tokens, after_scheme(header, "Bearer "), grant, error);
    return known && roles_allow(grant->roles, access == ACCESS_PUSH ? ROLE_PUSH : ROLE_READ, error);
}
