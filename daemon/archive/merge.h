/* Reads several sources as one, in key order, without the series that have been deleted since each
 * source was written. Answers and new files both come from it. All zero is empty. */
#pragma once

#include "daemon/archive/unfiled_source.h"
#include "daemon/archive/volume.h"

struct deletion {
    uint64_t epoch;
    struct selector selector;
};

struct merge {
    struct arena arena;
    VEC(struct deletion) deletions; /* the oldest first */
    VEC(struct source *) sources;   /* in the order in which their samples came */

    struct search search;
    bool ended;
    bool has_deleted;             /* it has left out a series for a delete */
    VEC(struct source *) current; /* those that have the current series */
    uint64_t deleted_epoch;       /* of the newest delete that matches that series, or 0 */
    size_t reading;               /* the one of them that is being read */
    bool has_begun_reading;
};

/* Takes the catalog's deletes up to that epoch. */
void merge_add_deletions(struct merge *merge, const Piece__Catalog *catalog, uint64_t epoch);

/* The volume must outlast the merge. It has undergone the deletes up to `epoch`. */
void merge_add_volume(struct merge *merge, struct volume *volume, uint64_t epoch);

/* Likewise, but only to learn which series it has. Its records are not read. */
void merge_add_keys(struct merge *merge, struct volume *volume, uint64_t epoch);

/* Adds them after the volumes, and after the deletes. `selector` is as for unfiled_source. */
void merge_add_unfiled(struct merge *merge, const struct unfiled *const *unfiled, size_t count,
                       const struct selector *selector);

/* Starts before the first series that matches, or with NULL before the first of all. */
void merge_begin(struct merge *merge, const struct selector *selector);

/* These two are as in struct past, for all times. */
bool merge_next(struct merge *merge, size_t *budget, struct text *key);
bool merge_read(struct merge *merge, struct record *record);

/* Whether the current series is in a volume of merge_add_keys. */
bool merge_has_unread(const struct merge *merge);

/* Whether a source has passed over something that is damaged. */
bool merge_has_failed(const struct merge *merge);
void merge_free(struct merge *merge);
