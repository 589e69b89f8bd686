/* The archive as one snapshot has it, for one question. It holds the volumes, so they stay readable
 * whatever later epochs do to them. */
#pragma once

#include "daemon/archive/merge.h"
#include "daemon/archive/vault.h"
#include "daemon/query/past.h"

/* All zero may be closed. */
struct view {
    struct past past;
    const struct snapshot *snapshot;
    struct arena arena;
    const Piece__Catalog *catalog;
    struct held {
        struct volume *volume; /* NULL if it is missing */
        bool is_whole;         /* as far as was known when the view was opened */
        bool is_usable, is_read;
    } * files; /* for each of the catalog's */

    struct merge merge;
    struct time_span span; /* that it reads, by the wall clock */
};

/* With `reads_damaged`, the view has what is still whole in a damaged file. It is a gap either way.
 * The snapshot must outlast the view. */
void view_open(struct view *view, const struct snapshot *snapshot, struct vault *vault,
               bool reads_damaged);

/* Adds up the lengths of the span's files that this node lacks, and another may have. Each counts
 * in full: files overlap, and a node that lacks one does not widen the span to its buckets. */
int64_t view_lacking_ms(const struct view *view, struct time_span span);

/* A file that has been found damaged since the view was opened, so that its gaps do not say all; or
 * NULL. */
const struct volume *view_find_damage(const struct view *view);
void view_close(struct view *view);
