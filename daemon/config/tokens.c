#include "daemon/config/tokens.h"

#include <endian.h>
#include <errno.h>
#include <gnutls/crypto.h>
#include <strings.h>
#include <unistd.h>

#include "daemon/config/lines.h"

#define SEPARATORS " \t,;:\"'"

static const struct {
    const char *name;
    unsigned roles;
} role_names[] = {{"read", ROLE_READ}, {"push", ROLE_PUSH}, {"admin", ALL_ROLES}};

static bool digest_token(struct text token, struct grant *grant, struct error *error)
{
    int code = gnutls_hash_fast(GNUTLS_DIG_SHA256, token.data, token.size, grant->digest);
    return code == 0 || error_set(error, REASON(FAILED), "hash a token: %s", gnutls_strerror(code));
}

/* Moves past a role's name. Returns 0 if there is none. */
static unsigned take_role(const char **at)
{
    size_t size = strcspn(*at, SEPARATORS "=");
    for (size_t i = 0; i < LENGTH(role_names); i++) {
        if (size == strlen(role_names[i].name) && strncasecmp(*at, role_names[i].name, size) == 0) {
            *at += size + strspn(*at + size, SEPARATORS "=");
            return role_names[i].roles;
        }
    }
    return 0;
}

/* Any word of a bad line may be a token, so none is quoted. */
static bool on_line(void *tokens, char *line, unsigned number, struct error *error)
{
    (void)number;
    line[strcspn(line, "#")] = '\0';
    const char *at = line + strspn(line, SEPARATORS);
    if (!*at || *line == ';')
        return true;
    struct grant grant = {0};
    for (unsigned roles; (roles = take_role(&at)) != 0;)
        grant.roles |= roles;
    struct text token = {at, strcspn(at, SEPARATORS)};
    at += token.size + strspn(at + token.size, SEPARATORS);
    if (!grant.roles || token.size == 0 || *at)
        return error_set(error, REASON(BAD_REQUEST),
                         "expected a role (read, push or admin), a plain space and one token; "
                         "anything else goes after a #");
    if (!token_check(token, error) || !digest_token(token, &grant, error))
        return false;
    vec_push((tokens_t *)tokens, grant);
    return true;
}

static int by_digest(const void *a, const void *b)
{
    const struct grant *x = a, *y = b;
    return memcmp(x->digest, y->digest, sizeof x->digest);
}

static void sort_and_merge(tokens_t *tokens)
{
    qsort(tokens->at, tokens->count, sizeof *tokens->at, by_digest);
    size_t last = 0;
    for (size_t i = 1; i < tokens->count; i++) {
        if (by_digest(&tokens->at[last], &tokens->at[i]) == 0)
            tokens->at[last].roles |= tokens->at[i].roles;
        else
            tokens->at[++last] = tokens->at[i];
    }
    tokens->count = last + 1;
}

bool tokens_read(const char *path, tokens_t *tokens, struct error *error)
{
    if (access(path, F_OK) != 0)
        return error_set(error, REASON(BAD_REQUEST), "%s: %s", token_file_label(path),
                         strerror(errno));
    if (!lines_read(path, on_line, tokens, error))
        return false;
    if (tokens->count == 0)
        return error_set(error, REASON(BAD_REQUEST), "%s: the file has no token", path);
    sort_and_merge(tokens);
    return true;
}

tokens_t tokens_copy(const tokens_t *tokens)
{
    tokens_t copy = {0};
    if (tokens->count > 0)
        vec_append(&copy, tokens->at, tokens->count);
    return copy;
}

uint32_t tokens_digest(const tokens_t *tokens)
{
    if (tokens->count == 0)
        return 0;
    VEC(uint8_t) input = {0};
    for (const struct grant *grant = tokens->at; grant < tokens->at + tokens->count; grant++) {
        vec_append(&input, grant->digest, sizeof grant->digest);
        vec_push(&input, (uint8_t)grant->roles);
    }
    uint32_t digest[8] = {0};
    gnutls_hash_fast(GNUTLS_DIG_SHA256, input.at, input.count, digest);
    vec_free(&input);
    return le32toh(digest[0]) | 1;
}

static bool look_up_roles(const tokens_t *tokens, struct grant *grant)
{
    grant->roles = tokens->count == 0 ? ALL_ROLES : 0;
    for (size_t i = 0; i < tokens->count; i++) {
        const struct grant *known = &tokens->at[i];
        unsigned same = gnutls_memcmp(known->digest, grant->digest, sizeof grant->digest) == 0;
        grant->roles |= known->roles & -same;
    }
    return grant->roles != 0;
}

bool tokens_identify(const tokens_t *tokens, struct text token, struct grant *grant,
                     struct error *error)
{
    *grant = (struct grant){.roles = tokens->count == 0 ? ALL_ROLES : 0};
    if (grant->roles)
        return true;
    if (token.size == 0)
        return error_set(error, REASON(UNAUTHENTICATED),
                         "this node needs a token, and none was given");
    if (!digest_token(token, grant, error))
        return false;
    return look_up_roles(tokens, grant) ||
           error_set(error, REASON(UNAUTHENTICATED), "the token is not one that this node knows");
}

bool tokens_renew(const tokens_t *tokens, struct grant *grant, struct error *error)
{
    return look_up_roles(tokens, grant) ||
           error_set(error, REASON(UNAUTHENTICATED), "the token has been withdrawn");
}

bool roles_allow(unsigned roles, enum role needed, struct error *error)
{
    const char *name = needed == ROLE_READ ? "read" : needed == ROLE_PUSH ? "push" : "admin";
    return (roles & needed) || error_set(error, REASON(FORBIDDEN),
                                         "this needs the role %s, which the token lacks", name);
}
