/* A volume is one file of the archive, open for reading. It never changes, and its name is the hash
 * of its bytes. docs/store-format.md has the format. Any thread may use one that it holds. */
#pragma once

#include <stdatomic.h>
#include <sys/stat.h>

#include "daemon/archive/source.h"
#include "daemon/series/index.h"
#include "daemon/series/piece.h"
#include "proto/error.h"

#define VOLUME_TITLE "Welford archive, format 2\n"
#define VOLUME_SLICE_BYTES (256u << 10)

/* The file's last bytes, in little-endian order. */
struct volume_end {
    uint64_t contents_size, contents_checksum;
};

struct volume {
    atomic_uint holders;
    atomic_bool is_damaged; /* some of its bytes have failed a check; the rest may be read */
    uint64_t digest;
    char *path;
    int descriptor;
    struct stat opened;
    Piece__Contents *contents; /* NULL if they are what is damaged */
    const char **first_keys;
    int64_t check_due_ms; /* only the checker uses it */
};

/* Returns a volume with one holder, or NULL if the file cannot be opened. */
struct volume *volume_open(const char *path, uint64_t digest, struct error *error);
struct volume *volume_hold(struct volume *volume);
void volume_release(struct volume *volume);

static inline uint64_t volume_size(const struct volume *volume)
{
    return (uint64_t)volume->opened.st_size;
}

/* Whether its path no longer leads to the file as it was opened. */
bool volume_has_changed(const struct volume *volume);

/* Reads a whole volume from its start, and checks it against its name. All zero is at the start. */
struct volume_scan {
    uint64_t offset;
    XXH3_state_t *hash;
    char *slice;
};

/* Returns the next slice, which is valid until the next call, or none at the end. If it finds the
 * volume damaged, it sets `is_damaged`. A slice that cannot be read is given as zeros. */
struct text volume_scan_next(struct volume_scan *scan, struct volume *volume);
void volume_scan_free(struct volume_scan *scan);

/* Fails, and sets `is_damaged`, unless it can read all the bytes. */
bool volume_read(struct volume *volume, void *into, size_t size, uint64_t offset);

/* A source that reads the volume, which must have its contents and outlast the source. It passes
 * over what fails a check, and then sets `is_damaged` and its own `has_failed`. */
struct source *volume_source(struct volume *volume);
