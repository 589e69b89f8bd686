/* The part of the cluster's state that is about the archive: the catalog of its files, and the
 * *unfiled* samples, which no file has yet.
 *
 * Both change only with an epoch, and one epoch moves samples from the second to the first. So the
 * log, a checkpoint and a recovery carry them as they do the series, and each sample is in exactly
 * one place whichever epoch a crash goes back to. The memory is copy-on-write. All zero is empty.
 */
#pragma once

#include "daemon/base/arena.h"
#include "daemon/replica/cow.h"
#include "daemon/series/piece.h"

/* As in piece.proto. The series go by key, since they may expire before they are filed. */
struct unfiled {
    uint64_t epoch;
    struct time_span span; /* by the wall clock */
    struct text series;
};

struct retired {
    struct text catalog; /* encoded */
    uint64_t catalog_epoch;
    bool has_files; /* or gaps in their place */

    const struct unfiled *unfiled; /* the oldest first */
    size_t unfiled_count, unfiled_capacity, unfiled_bytes;
    int64_t until_unix_ms; /* the end of the newest span that has aged out or come late */
    int64_t expired_ms;    /* the series that have expired had samples only before then */
};

static inline bool retired_is_empty(const struct retired *retired)
{
    return !retired->has_files && retired->unfiled_count == 0;
}

/* Where the oldest unfiled samples begin, by the wall clock; or INT64_MAX. */
int64_t retired_unfiled_from_ms(const struct retired *retired);

Piece__Catalog *retired_read_catalog(const struct retired *retired, struct arena *arena);

/* Copies the series. */
void retired_add(struct cow *cow, struct retired *retired, struct unfiled unfiled);

/* Copies the catalog, of which `piece` is the encoding, and drops the samples that it has filed. */
void retired_set_catalog(struct cow *cow, struct retired *retired, const struct piece *piece,
                         const Piece__Catalog *catalog);
void retired_clear(struct cow *cow, struct retired *retired);
