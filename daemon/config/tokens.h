/* The tokens that a node accepts, and what each grants. Only their digests are kept. Any thread
 * may look one up. */
#pragma once

#include "daemon/base/alloc.h"
#include "proto/token.h"

enum role {
    ROLE_READ = 1,
    ROLE_PUSH = 2,
    ROLE_ADMIN = 4,
};

#define ALL_ROLES (ROLE_READ | ROLE_PUSH | ROLE_ADMIN)

struct grant {
    uint8_t digest[32];
    unsigned roles;
};

/* Each token once, in the order of their digests. If the list is empty, no token is asked for. */
typedef VEC(struct grant) tokens_t;

bool tokens_read(const char *path, tokens_t *tokens, struct error *error);
tokens_t tokens_copy(const tokens_t *tokens);

/* A number by which hosts compare their tokens and roles, or 0 for an empty list. It is 32 bits of
 * a hash of all the tokens' digests, so it tells nothing of any one token. */
uint32_t tokens_digest(const tokens_t *tokens);

/* Fails if the token is empty or unknown. Its time does not depend on which token matches, or on
 * how nearly. Where no token is asked for, the grant has every role and a digest of zeros. */
bool tokens_identify(const tokens_t *tokens, struct text token, struct grant *grant,
                     struct error *error);

/* Gives a grant from an earlier list the roles that its token has now. Fails if it has none. */
bool tokens_renew(const tokens_t *tokens, struct grant *grant, struct error *error);

bool roles_allow(unsigned roles, enum role needed, struct error *error);
