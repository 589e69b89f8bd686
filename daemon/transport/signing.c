#include "daemon/transport/signing.h"

#include <errno.h>
#include <gnutls/crypto.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "daemon/base/log.h"

/* Two releases share a job during an upgrade, so this and the file's form must not change. */
#define PURPOSE "welford mpi signatures"

int signing_open(void)
{
    const char *setting = getenv("WELFORD_MPI_SIGNING");
    if (setting && strcmp(setting, "off") == 0)
        return -1;
    int descriptor = memfd_create("mpi-key", MFD_CLOEXEC);
    if (descriptor < 0)
        log_fatal("make the key for Open MPI's connections: %s", strerror(errno));
    return descriptor;
}

bool signing_offer(int descriptor, const struct tree_key *key, char path[SIGNING_PATH_SIZE],
                   struct error *error)
{
    if (descriptor < 0)
        return true;
    uint8_t digest[TREE_KEY_BYTES];
    char hex[2 * sizeof digest + 1];
    int code = gnutls_hmac_fast(GNUTLS_MAC_SHA256, key->secret, sizeof key->secret, PURPOSE,
                                strlen(PURPOSE), digest);
    if (code == 0)
        code =
            gnutls_hex_encode(&(gnutls_datum_t){digest, sizeof digest}, hex, &(size_t){sizeof hex});
    bool is_offered = code == 0 && pwrite(descriptor, hex, strlen(hex), 0) == (ssize_t)strlen(hex);
    explicit_bzero(digest, sizeof digest);
    explicit_bzero(hex, sizeof hex);
    if (!is_offered)
        return error_set(error, REASON(FAILED), "make the key for Open MPI's connections: %s",
                         code ? gnutls_strerror(code) : strerror(errno));
    snprintf(path, SIGNING_PATH_SIZE, "/proc/%d/fd/%d", getpid(), descriptor);
    return true;
}
