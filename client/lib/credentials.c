#include "client/lib/credentials.h"

#include <gnutls/crypto.h>
#include <stdlib.h>

#include "client/lib/clock.h"

#define BLANKS " \t\r\n"
#define FRESH_MS 100
#define READ_PATIENCE_MS 1000 /* after this, a connection goes on with what the handle has */

static bool fail_to_read(const char *what, const char *path, int code, struct error *error)
{
    char cause[128], shown[256];
    return error_set(error, REASON(BAD_REQUEST), "%s: %s: %s", what,
                     text_escape(text_of(path), shown, sizeof shown),
                     strerror_r(code, cause, sizeof cause));
}

static void pin(char **pinned, const char *path, struct credentials *credentials)
{
    free(*pinned);
    *pinned = path ? path_pin(path) : NULL;
    reading_drop(credentials->reading);
    credentials->reading = NULL;
    credentials->read_ms = clock_now_ms();
}

/* Returns whether the file had any. */
static bool add_authorities(gnutls_certificate_credentials_t trust, const struct contents *file)
{
    gnutls_datum_t pem = {(unsigned char *)file->data, (unsigned)file->size};
    return gnutls_certificate_set_x509_trust_mem(trust, &pem, GNUTLS_X509_FMT_PEM) > 0;
}

/* Returns whether the file differs from the last one that this was given. */
static bool note_ca_file(struct credentials *credentials, const struct contents *file)
{
    uint8_t digest[sizeof credentials->ca_digest] = {0};
    gnutls_hash_fast(GNUTLS_DIG_SHA256, file->data, file->size, digest);
    bool differs = memcmp(digest, credentials->ca_digest, sizeof digest) != 0;
    memcpy(credentials->ca_digest, digest, sizeof digest);
    return differs;
}

static bool load_authorities(struct credentials *credentials,
                             gnutls_certificate_credentials_t trust, const char *path,
                             struct error *error)
{
    if (!path)
        return gnutls_certificate_set_x509_system_trust(trust) > 0 ||
               error_set(error, REASON(BAD_REQUEST),
                         "this system trusts no certificate authority: give a CA file");
    struct contents file = contents_read(path, CA_FILE_MAX_BYTES);
    if (!file.data)
        return fail_to_read("the CA file", token_file_label(path), file.failure, error);
    bool has_any = add_authorities(trust, &file);
    if (has_any)
        note_ca_file(credentials, &file);
    contents_free(&file);
    return has_any ||
           error_set(error, REASON(BAD_REQUEST), "the CA file: %s has no certificate in PEM form",
                     TEXT_EXCERPT(text_of(path)));
}

bool credentials_trust(struct credentials *credentials, const char *ca_path, struct error *error)
{
    gnutls_certificate_credentials_t trust;
    if (!ca_path && credentials->trust)
        return true;
    if (gnutls_certificate_allocate_credentials(&trust) < 0)
        return error_set(error, REASON(FAILED), "out of memory");
    bool loaded = load_authorities(credentials, trust, ca_path, error);
    gnutls_certificate_credentials_t unwanted = loaded ? credentials->trust : trust;
    if (loaded) {
        credentials->trust = trust;
        pin(&credentials->ca_path, ca_path, credentials);
    }
    if (unwanted)
        gnutls_certificate_free_credentials(unwanted);
    return loaded;
}

/* `text` has a NUL after its `size` bytes. */
static bool find_token(const char *text, size_t size, struct text *token, struct error *error)
{
    if (strlen(text) < size)
        return error_set(error, REASON(BAD_REQUEST),
                         "a NUL byte, so the file is UTF-16 or not text: save it as UTF-8");
    text += text_bom_size(text_of(text));
    text += strspn(text, BLANKS);
    *token = (struct text){text, strcspn(text, BLANKS)};
    const char *rest = text + token->size;
    if (token->size == 0 || rest[strspn(rest, BLANKS)] || size == TOKEN_FILE_MAX_BYTES)
        return error_set(error, REASON(BAD_REQUEST),
                         "it must hold one token and nothing else, not even a role");
    return token_check(*token, error);
}

static bool take_token(struct credentials *credentials, const struct contents *file,
                       const char *path, struct error *error)
{
    if (!file->data)
        return fail_to_read("the token file", token_file_label(path), file->failure, error);
    struct text token;
    if (!find_token(file->data, file->size, &token, error))
        return error_wrap(error, "the token file: %s", TEXT_EXCERPT(text_of(path)));
    credentials->version += !text_equal(token, text_of(credentials->token));
    *(char *)mempcpy(credentials->token, token.data, token.size) = '\0';
    credentials->token_fault.text[0] = '\0';
    return true;
}

bool credentials_read_token(struct credentials *credentials, const char *path, struct error *error)
{
    struct contents file = contents_read(path, TOKEN_FILE_MAX_BYTES);
    bool is_good = take_token(credentials, &file, path, error);
    contents_free(&file);
    if (is_good) {
        memcpy(credentials->proven_token, credentials->token, sizeof credentials->token);
        pin(&credentials->token_path, path, credentials);
    }
    return is_good;
}

/* Authorities are only added. Open sessions use the same list, and a file that is half written
 * then costs nothing. */
bool credentials_are_pending(struct credentials *credentials)
{
    const struct contents *token, *authorities;
    if (!credentials->reading)
        return false;
    if (!reading_is_done(credentials->reading, &token, &authorities)) {
        bool is_late = clock_now_ms() - credentials->read_ms >= READ_PATIENCE_MS;
        if (is_late && credentials->token_path)
            error_format(&credentials->token_fault, REASON(TIMED_OUT),
                         "the token file: %s: the file system does not answer",
                         TEXT_EXCERPT(text_of(credentials->token_path)));
        return !is_late;
    }
    if (credentials->token_path)
        take_token(credentials, token, credentials->token_path, &credentials->token_fault);
    if (authorities->data && note_ca_file(credentials, authorities))
        credentials->version += add_authorities(credentials->trust, authorities);
    reading_drop(credentials->reading);
    credentials->reading = NULL;
    return false;
}

void credentials_refresh(struct credentials *credentials, bool refused)
{
    credentials_are_pending(credentials);
    int64_t now_ms = clock_now_ms();
    if (credentials->reading || (!credentials->token_path && !credentials->ca_path) ||
        (!refused && now_ms - credentials->read_ms < FRESH_MS))
        return;
    credentials->reading = reading_start(credentials->token_path, credentials->ca_path);
    credentials->read_ms = now_ms;
}

bool credentials_from_environment(struct credentials *credentials, struct error *error)
{
    const char *tls = getenv("WELFORD_TLS"), *ca_path = getenv("WELFORD_TLS_CA");
    const char *token_path = getenv("WELFORD_TOKEN_FILE");
    bool on = false;
    if (tls && *tls && !text_parse_switch(tls, &on))
        return error_set(error, REASON(BAD_REQUEST), "WELFORD_TLS: \"%s\" is neither 1 nor 0",
                         TEXT_EXCERPT(text_of(tls)));
    if (ca_path && *ca_path && !credentials_trust(credentials, ca_path, error))
        return error_wrap(error, "WELFORD_TLS_CA");
    if (on && !credentials_trust(credentials, NULL, error))
        return error_wrap(error, "WELFORD_TLS");
    if (token_path && *token_path && !credentials_read_token(credentials, token_path, error))
        return error_wrap(error, "WELFORD_TOKEN_FILE");
    return true;
}

void credentials_free(struct credentials *credentials)
{
    if (credentials->trust)
        gnutls_certificate_free_credentials(credentials->trust);
    reading_drop(credentials->reading);
    free(credentials->token_path);
    free(credentials->ca_path);
    explicit_bzero(credentials, sizeof *credentials);
}
