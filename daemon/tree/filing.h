/* What the root decides about the archive. It alone changes the catalog.
 *
 * The root orders one *filing* at a time: a list of files, to be made either of the unfiled samples
 * or of other files. Every keeper makes them by itself, and reports their digests. A later epoch
 * then lists them in place of their inputs. So no input goes before its output is on a disk, and a
 * crash at any point only has the work done again. recipes.h says which files are ordered. */
#pragma once

#include "daemon/tree/recipes.h"
#include "daemon/tree/roster.h"
#include "proto/error.h"

/* How many deletes may wait to be cut out of the files. Each read tests each series against them.
 */
#define FILING_MAX_DELETIONS 1000
#define FILING_MAX_DELETION_BYTES (1u << 20)

/* With this much unfiled, a filing waits for no interval. */
#define FILING_MANY_BYTES (16u << 20)

/* All zero may be freed. The times are on the cluster's clock. */
struct filing {
    const struct snapshot *state;
    const struct roster *roster;
    int64_t patience_ms; /* how long a filing waits for the keepers that are behind the first */

    struct catalog catalog;
    bool has_changed;
    int64_t first_report_ms; /* when a keeper was first seen to have finished the filing; or 0 */
    bool has_made_room;      /* the archive's start has moved for room since it was ordered */
    int64_t aged_unix_ms, aged_at_ms;     /* how far age has moved that start, and when */
    int64_t taken_ms;                     /* when a filing last took unfiled samples */
    int64_t filed_ms;                     /* when they last went to files, or there were none */
    int64_t unfiled_due_ms, merge_due_ms; /* after a failure: when that kind is tried again */
};

/* `state` is the root's working replica. It and the roster must outlast the filing. */
void filing_begin(struct filing *filing, const struct snapshot *state, const struct roster *roster,
                  int64_t patience_ms);

/* Where the archive begins in the epoch with these times, which the replica has yet to begin. */
int64_t filing_reach(struct filing *filing, int64_t clock_ms, int64_t unix_ms);

/* Has the epoch that is being made delete from the archive. Fails if too many deletes wait. */
bool filing_delete(struct filing *filing, const Welford__Delete *request, struct error *error);

/* Call it last in each epoch. Returns the new Catalog, or NULL if that has not changed. */
struct piece *filing_advance(struct filing *filing);

void filing_free(struct filing *filing);
