#include "daemon/config/tree_key.h"

#include <errno.h>
#include <gnutls/crypto.h>
#include <stdio.h>
#include <unistd.h>

#include "daemon/config/lines.h"
#include "proto/token.h"

static bool derive(struct text token, const char *purpose, uint8_t digest[TREE_KEY_BYTES],
                   struct error *error)
{
    int code = gnutls_hmac_fast(GNUTLS_MAC_SHA256, token.data, token.size, purpose, strlen(purpose),
                                digest);
    return code == 0 || error_set(error, REASON(FAILED), "hash the key: %s", gnutls_strerror(code));
}

static bool on_line(void *context, char *line, unsigned number, struct error *error)
{
    (void)number;
    struct tree_key *key = context;
    if (*line == '#')
        return true;
    if (*key->fingerprint)
        return error_set(error, REASON(BAD_REQUEST),
                         "the file must hold one token, and has a second line");
    struct text token = text_of(line);
    uint8_t digest[TREE_KEY_BYTES];
    if (!token_check(token, error) || !derive(token, "welford tree secret", key->secret, error) ||
        !derive(token, "welford tree fingerprint", digest, error))
        return false;
    for (size_t i = 0; i < sizeof key->fingerprint / 2; i++)
        snprintf(key->fingerprint + 2 * i, 3, "%02x", digest[i]);
    return true;
}

static bool read_file(const char *path, struct tree_key *key, struct error *error)
{
    if (access(path, F_OK) != 0)
        return error_set(error, REASON(BAD_REQUEST), "%s: %s", token_file_label(path),
                         strerror(errno));
    return lines_read(path, on_line, key, error) &&
           (*key->fingerprint ||
            error_set(error, REASON(BAD_REQUEST),
                      "%s: the file has no token. `openssl rand -hex 32` makes one", path));
}

bool tree_key_read(const char *path, struct tree_key *key, struct error *error)
{
    struct tree_key found = {0};
    if (!read_file(path, &found, error))
        return error_wrap(error, "--tree-key");
    *key = found;
    return true;
}
