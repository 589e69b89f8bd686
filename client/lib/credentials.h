/* Whom a handle trusts, and its token. */
#pragma once

#include <gnutls/gnutls.h>

#include "proto/token.h"

/* All zero: plain text, and no token. */
struct credentials {
    gnutls_certificate_credentials_t trust;
    char token[TOKEN_MAX_BYTES + 1];
};

/* A failure of these two changes nothing. A NULL `ca_path` keeps the authorities that it has, or
 * else takes the system's. No TLS session may be open. */
bool credentials_trust(struct credentials *credentials, const char *ca_path, struct error *error);
bool credentials_read_token(struct credentials *credentials, const char *path, struct error *error);

bool credentials_from_environment(struct credentials *credentials, struct error *error);
void credentials_free(struct credentials *credentials);
