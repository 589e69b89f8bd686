/* A node's certificate and key. Fixed once read, and shared by the workers. */
#pragma once

#include <gnutls/gnutls.h>

#include "proto/error.h"

/* It is all zero on a node without TLS. */
struct identity {
    gnutls_datum_t certificate, key; /* PEM, with a NUL after it, for libmicrohttpd */
    gnutls_certificate_credentials_t credentials;
    gnutls_priority_t priorities;
};

/* Call identity_free after a failure too. */
bool identity_read(struct identity *identity, const char *certificate_path, const char *key_path,
                   struct error *error);
void identity_free(struct identity *identity);
