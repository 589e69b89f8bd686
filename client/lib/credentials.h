/* The certificate authorities that a handle trusts, and the token that it sends. Both follow their
 * files: a connection has them read again before it dials. */
#pragma once

#include <gnutls/gnutls.h>

#include "client/lib/files.h"
#include "proto/token.h"

/* A zeroed structure means no TLS and no token. */
struct credentials {
    gnutls_certificate_credentials_t trust;
    char token[TOKEN_MAX_BYTES + 1]; /* the last well-formed one that its file has had */
    /* The last that a node took, or else the first. It stands in for a `token` that is refused,
     * which may be from a file that was half written, or be ahead of the node. */
    char proven_token[TOKEN_MAX_BYTES + 1];
    uint64_t version; /* grows whenever `trust` or `token` changes */

    char *token_path, *ca_path; /* NULL if there is no file to read again */
    uint8_t ca_digest[32];      /* of the CA file, as last read */
    struct error token_fault;   /* why its file last gave no token; the text is empty if it did */
    struct reading *reading;    /* or NULL */
    int64_t read_ms;            /* when the last reading began */
};

/* If either of these two functions fails, the credentials are unchanged. With a NULL `ca_path`,
 * credentials_trust keeps the authorities already loaded, or else loads the system's. Do not call
 * it while a TLS session is open. */
bool credentials_trust(struct credentials *credentials, const char *ca_path, struct error *error);
bool credentials_read_token(struct credentials *credentials, const char *path, struct error *error);

/* Begins to read the files again, unless they were read a moment ago and have not been `refused`
 * since. A file that is bad changes nothing. Neither of these two blocks. */
void credentials_refresh(struct credentials *credentials, bool refused);
/* Takes what has been read. Returns whether a reading is still under way, and worth waiting for. */
bool credentials_are_pending(struct credentials *credentials);

bool credentials_from_environment(struct credentials *credentials, struct error *error);
void credentials_free(struct credentials *credentials);
