/* The certificate authorities that a handle trusts, and the token that it sends. */
#pragma once

#include <gnutls/gnutls.h>

#include "proto/token.h"

/* A zeroed structure means no TLS and no token. */
struct credentials {
    gnutls_certificate_credentials_t trust;
    char token[TOKEN_MAX_BYTES + 1];
};

/* If either of these two functions fails, the credentials are unchanged. With a NULL `ca_path`,
 * credentials_trust keeps the authorities already loaded, or else loads the system's. Do not call
 * it while a TLS session is open. */
bool credentials_trust(struct credentials *credentials, const char *ca_path, struct error *error);
bool credentials_read_token(struct credentials *credentials, const char *path, struct error *error);

bool credentials_from_environment(struct credentials *credentials, struct error *error);
void credentials_free(struct credentials *credentials);
