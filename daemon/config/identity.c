#include "daemon/config/identity.h"

#include <errno.h>
#include <gnutls/x509.h>
#include <time.h>

#include "proto/token.h"

static bool load_pem(const char *flag, const char *path, const char *label, gnutls_datum_t *pem,
                     struct error *error)
{
    if (gnutls_load_file(path, pem) < 0)
        return error_set(error, REASON(BAD_REQUEST), "%s: %s: %s", flag, token_file_label(path),
                         strerror(errno));
    char line_end[32];
    stpcpy(stpcpy(line_end, label), "-----");
    return strstr((const char *)pem->data, line_end) ||
           error_set(error, REASON(BAD_REQUEST),
                     "%s: %s is not PEM text with a \"BEGIN %s\" line, in ASCII or UTF-8", flag,
                     path, label);
}

/* A node does not start with a certificate that is out of date. Every client would refuse such a
 * node for good, whereas they wait for a node that is down. */
static bool check_dates(const struct identity *identity, const char *path, struct error *error)
{
    gnutls_x509_crt_t *chain;
    unsigned count;
    int code = gnutls_certificate_get_x509_crt(identity->credentials, 0, &chain, &count);
    if (code < 0)
        return error_set(error, REASON(FAILED), "--tls-cert: %s: %s", path, gnutls_strerror(code));
    time_t first = gnutls_x509_crt_get_activation_time(chain[0]);
    time_t last = gnutls_x509_crt_get_expiration_time(chain[0]), now = time(NULL);
    for (unsigned i = 0; i < count; i++)
        gnutls_x509_crt_deinit(chain[i]);
    gnutls_free(chain);
    if (first <= now && now <= last)
        return true;
    bool early = now < first;
    char date[64];
    strftime(date, sizeof date, "%F %T UTC", gmtime_r(early ? &first : &last, &(struct tm){0}));
    return error_set(error, REASON(BAD_REQUEST), "--tls-cert: %s %s %s: %s", path,
                     early ? "is not valid until" : "expired at", date,
                     early ? "check the clocks" : "renew it");
}

bool identity_read(struct identity *identity, const char *certificate_path, const char *key_path,
                   struct error *error)
{
    if (!load_pem("--tls-cert", certificate_path, "CERTIFICATE", &identity->certificate, error) ||
        !load_pem("--tls-key", key_path, "PRIVATE KEY", &identity->key, error))
        return false;
    if (strstr((const char *)identity->key.data, "ENCRYPTED"))
        return error_set(error, REASON(BAD_REQUEST),
                         "--tls-key: %s has a passphrase, and a daemon has nobody to ask for it",
                         key_path);
    int code = gnutls_priority_init(&identity->priorities, TLS_PRIORITIES, NULL);
    if (code >= 0)
        code = gnutls_certificate_allocate_credentials(&identity->credentials);
    if (code >= 0)
        code = gnutls_certificate_set_x509_key_mem(identity->credentials, &identity->certificate,
                                                   &identity->key, GNUTLS_X509_FMT_PEM);
    if (code < 0)
        return error_set(error, REASON(BAD_REQUEST), "--tls-cert %s with --tls-key %s: %s",
                         certificate_path, key_path, gnutls_strerror(code));
    return check_dates(identity, certificate_path, error);
}

void identity_free(struct identity *identity)
{
    if (identity->credentials)
        gnutls_certificate_free_credentials(identity->credentials);
    if (identity->priorities)
        gnutls_priority_deinit(identity->priorities);
    gnutls_free(identity->certificate.data);
    gnutls_free(identity->key.data);
}
