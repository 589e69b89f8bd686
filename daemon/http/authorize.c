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

static bool check_role(const struct exchange *exchange, struct error *error)
{
    return roles_allow(exchange->grant.roles,
                       exchange->route->access == ACCESS_PUSH ? ROLE_PUSH : ROLE_READ, error);
}

bool authorize(struct exchange *exchange, struct error *error)
{
    const tokens_t *tokens = &exchange->worker->in_force.tokens;
    if (tokens->count == 0 || exchange->route->access == ACCESS_PUBLIC)
        return true;
    const char *header = exchange_header(exchange, "Authorization");
    struct text basic = after_scheme(header, "Basic ");
    struct text token = after_scheme(header, "Bearer ");
    if (token.size == 0)
        token = after_scheme(header, "Token "); /* as InfluxDB's clients write it */
    struct grant *grant = &exchange->grant;
    bool known = basic.size > 0 ? identify_basic(tokens, basic, grant, error)
                                : tokens_identify(tokens, token, grant, error);
    return known && check_role(exchange, error);
}

/* A push whose body has arrived goes on. Some of it may be counted, and a try with no
 * Idempotency-Key would count that again. */
void authorize_again(struct exchange *exchange)
{
    if (!exchange->state || !exchange->grant.roles ||
        (exchange->route->access == ACCESS_PUSH && exchange->stage > EXCHANGE_READING_BODY))
        return;
    struct error error;
    if (!tokens_renew(&exchange->worker->in_force.tokens, &exchange->grant, &error) ||
        !check_role(exchange, &error))
        exchange_fail(exchange, 0, &error);
}
