/* A node's certificate and key. Fixed once read, and shared: each worker holds the newest, and each
 * TLS session the one that it began with. */
#pragma once

#include <gnutls/gnutls.h>
#include <stdatomic.h>

#include "proto/error.h"

struct identity {
    atomic_uint holders;
    gnutls_datum_t certificate, key; /* PEM, with a NUL after it, for libmicrohttpd */
    gnutls_certificate_credentials_t credentials;
    gnutls_priority_t priorities;
    int64_t ends_unix; /* the earliest end of a certificate in the chain */
};

/* Returns an identity with one hold, or NULL if clients would refuse it or it cannot be read. */
struct identity *identity_read(const char *certificate_path, const char *key_path,
                               struct error *error);

/* Any thread may call these, also with NULL. */
struct identity *identity_hold(struct identity *identity);
void identity_release(struct identity *identity);
