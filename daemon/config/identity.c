#include "daemon/config/identity.h"

#include <errno.h>
#include <gnutls/x509.h>
#include <time.h>

#include "daemon/base/alloc.h"
#include "proto/date.h"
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

static bool check_dates(gnutls_x509_crt_t certificate, struct error *error)
{
    time_t first = gnutls_x509_crt_get_activation_time(certificate);
    time_t last = gnutls_x509_crt_get_expiration_time(certificate), now = time(NULL);
    bool early = now < first;
    return (first <= now && now <= last) ||
           error_set(error, REASON(BAD_REQUEST), "%s %s: %s",
                     early ? "is not valid until" : "expired at",
                     date_format(early ? first : last, (char[DATE_TEXT_SIZE]){0}),
                     early ? "check the clocks" : "renew it");
}

/* A certificate that lists no purposes, or no uses of its key, is good for all. */
static bool check_purpose(gnutls_x509_crt_t leaf, struct error *error)
{
    bool is_for_server = true;
    char oid[128];
    for (unsigned i = 0;
         gnutls_x509_crt_get_key_purpose_oid(leaf, i, oid, &(size_t){sizeof oid}, NULL) >= 0; i++) {
        is_for_server =
            strcmp(oid, GNUTLS_KP_TLS_WWW_SERVER) == 0 || strcmp(oid, GNUTLS_KP_ANY) == 0;
        if (is_for_server)
            break;
    }
    if (!is_for_server)
        return error_set(error, REASON(BAD_REQUEST),
                         "is not for a server: its extendedKeyUsage lacks serverAuth");
    unsigned usage;
    return gnutls_x509_crt_get_key_usage(leaf, &usage, NULL) < 0 ||
           (usage & GNUTLS_KEY_DIGITAL_SIGNATURE) ||
           error_set(error, REASON(BAD_REQUEST),
                     "is not for a server: its keyUsage lacks digitalSignature");
}

/* Turns the fault of the certificate at `place` in the chain into a whole message. */
static bool blame(const char *path, gnutls_x509_crt_t certificate, unsigned place,
                  struct error *error)
{
    struct error fault = *error;
    if (place == 0)
        return error_set(error, fault.reason, "--tls-cert: %s %s", path, fault.text);
    char subject[256] = "";
    gnutls_x509_crt_get_dn(certificate, subject, &(size_t){sizeof subject});
    return error_set(error, fault.reason, "--tls-cert: in the chain of %s, the issuer \"%s\" %s",
                     path, TEXT_EXCERPT(text_of(subject)), fault.text);
}

/* A node takes no certificate that clients would refuse. They refuse such a node for good, whereas
 * they wait for a node that is down. */
static bool check_chain(struct identity *identity, const char *path, struct error *error)
{
    gnutls_x509_crt_t *chain;
    unsigned count;
    int code = gnutls_certificate_get_x509_crt(identity->credentials, 0, &chain, &count);
    if (code < 0)
        return error_set(error, REASON(FAILED), "--tls-cert: %s: %s", path, gnutls_strerror(code));
    bool ok = true;
    identity->ends_unix = INT64_MAX;
    for (unsigned i = 0; i < count; i++) {
        if (ok && !(check_dates(chain[i], error) && (i > 0 || check_purpose(chain[i], error))))
            ok = blame(path, chain[i], i, error);
        identity->ends_unix =
            int64_min(identity->ends_unix, gnutls_x509_crt_get_expiration_time(chain[i]));
        gnutls_x509_crt_deinit(chain[i]);
    }
    gnutls_free(chain);
    return ok;
}

/* GnuTLS 3.7 leaks a damaged certificate when it reads one with its key, which each reload would
 * repeat. */
static bool check_parses(const gnutls_datum_t *pem, const char *path, struct error *error)
{
    gnutls_x509_crt_t *chain;
    unsigned count;
    int code = gnutls_x509_crt_list_import2(&chain, &count, pem, GNUTLS_X509_FMT_PEM, 0);
    if (code < 0)
        return error_set(error, REASON(BAD_REQUEST), "--tls-cert: %s is damaged or cut short: %s",
                         path, gnutls_strerror(code));
    for (unsigned i = 0; i < count; i++)
        gnutls_x509_crt_deinit(chain[i]);
    gnutls_free(chain);
    return true;
}

static bool load(struct identity *identity, const char *certificate_path, const char *key_path,
                 struct error *error)
{
    if (!load_pem("--tls-cert", certificate_path, "CERTIFICATE", &identity->certificate, error) ||
        !check_parses(&identity->certificate, certificate_path, error) ||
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
    return check_chain(identity, certificate_path, error);
}

struct identity *identity_read(const char *certificate_path, const char *key_path,
                               struct error *error)
{
    struct identity *identity = identity_hold(must_zalloc(sizeof *identity));
    if (load(identity, certificate_path, key_path, error))
        return identity;
    identity_release(identity);
    return NULL;
}

struct identity *identity_hold(struct identity *identity)
{
    if (identity)
        identity->holders++;
    return identity;
}

void identity_release(struct identity *identity)
{
    if (!identity || --identity->holders > 0)
        return;
    if (identity->credentials)
        gnutls_certificate_free_credentials(identity->credentials);
    if (identity->priorities)
        gnutls_priority_deinit(identity->priorities);
    gnutls_free(identity->certificate.data);
    gnutls_free(identity->key.data);
    free(identity);
}
