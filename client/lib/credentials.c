#include "client/lib/credentials.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#define BLANKS " \t\r\n"
#define TOKEN_FILE_MAX_BYTES 4096

static bool fail_to_read(const char *what, const char *path, int code, struct error *error)
{
    char cause[128], shown[256];
    return error_set(error, REASON(BAD_REQUEST), "%s: %s: %s", what,
                     text_escape(text_of(path), shown, sizeof shown),
                     strerror_r(code, cause, sizeof cause));
}

static bool load_authorities(gnutls_certificate_credentials_t trust, const char *path,
                             struct error *error)
{
    if (!path)
        return gnutls_certificate_set_x509_system_trust(trust) > 0 ||
               error_set(error, REASON(BAD_REQUEST),
                         "this system trusts no certificate authority: give a CA file");
    int count = gnutls_certificate_set_x509_trust_file(trust, path, GNUTLS_X509_FMT_PEM);
    if (count == GNUTLS_E_FILE_ERROR)
        return fail_to_read("the CA file", token_file_label(path), errno, error);
    return count > 0 ||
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
    bool loaded = load_authorities(trust, ca_path, error);
    gnutls_certificate_credentials_t unwanted = loaded ? credentials->trust : trust;
    if (loaded)
        credentials->trust = trust;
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

bool credentials_read_token(struct credentials *credentials, const char *path, struct error *error)
{
    char text[TOKEN_FILE_MAX_BYTES + 1];
    FILE *file = fopen(path, "re");
    if (!file)
        return fail_to_read("the token file", token_file_label(path), errno, error);
    size_t size = fread(text, 1, TOKEN_FILE_MAX_BYTES, file);
    int failure = ferror(file) ? errno : 0;
    fclose(file);
    if (failure)
        return fail_to_read("the token file", path, failure, error);
    text[size] = '\0';
    struct text token;
    if (!find_token(text, size, &token, error))
        return error_wrap(error, "the token file: %s", TEXT_EXCERPT(text_of(path)));
    memcpy(credentials->token, token.data, token.size);
    credentials->token[token.size] = '\0';
    return true;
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
    explicit_bzero(credentials, sizeof *credentials);
}
