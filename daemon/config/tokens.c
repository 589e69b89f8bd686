#include "daemon/config/tokens.h"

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

bool tokens_read(const char *path, tokens_t *tokens, struct error *error)
{
    if (access(path, F_OK) != 0)
        return error_set(error, REASON(BAD_REQUEST), "%s: %s", token_file_label(path),
                         strerror(errno));
    return lines_read(path, on_line, tokens, error) &&
           (tokens->count > 0 ||
            error_set(error, REASON(BAD_REQUEST), "%s: the file has no token", path));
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
    for (const struct grant *known = tokens->at; known < tokens->at + tokens->count; known++) {
        unsigned same = gnutls_memcmp(known->digest, grant->digest, sizeof grant->digest) == 0;
        grant->roles |= known->roles & -same;
    }
    return grant->roles ||
           error_set(error, REASON(UNAUTHENTICATED), "the token is not one that this node knows");
}

bool roles_allow(unsigned roles, enum role needed, struct error *error)
{
    const char *name = needed == ROLE_READ ? "read" : needed == ROLE_PUSH ? "push" : "admin";
    return (roles & needed) || error_set(error, REASON(FORBIDDEN),
                                         "this needs the role %s, which the token lacks", name);
}
