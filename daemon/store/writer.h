/* What the store's thread does with the seals and the work that it is given: in which order, and
 * what happens when the disk fails. Only that thread calls it. The writer owns each seal until the
 * `committed` hook takes it, and each work item until it is done. */
#pragma once

#include "daemon/store/checkpoint.h"
#include "daemon/store/feed_shelves.h"
#include "daemon/store/stores.h"

/* Each kind of write has a retry of its own. So a trim, which is small and frees space, does not
 * wait behind a commit that does not fit. */
enum write_kind {
    WRITE_BARRED, /* no write: it fails for good after a WORK_BAR */
    WRITE_FILES,  /* only a check, which fails while the own store's files are not in place */
    WRITE_SEALS,
    WRITE_WORK,
    WRITE_TRIMS,
    WRITE_KIND_COUNT
};

/* Whether a kind of write is failing, when to try it again, and why it failed. */
struct retry {
    bool failing;
    int64_t due_us;
    struct error error;
};

struct writer {
    struct stores stores; /* with no db for the null store */
    struct store_hooks hooks;
    /* When the `alive` hook was last called, and when that last came after a long silence. */
    _Atomic int64_t alive_us, was_slow_us;

    /* The seals and the ordered work that are waiting, the oldest first. */
    VEC(struct seal *) seals;
    struct readings readings;
    struct feed_shelves feed_shelves;
    VEC(struct work) work;
    struct work merge;            /* the newest WORK_MERGE, if it has pieces */
    VEC(uint64_t) trims;          /* by store: how far it is to be trimmed, or 0 */
    int64_t trim_due_us;          /* until when the own store's trim may wait for seals */
    struct checkpoint checkpoint; /* of the first work item, if that is a WORK_CHECKPOINT */
    /* The WORK_COMPACT that is under way, and its snapshot, which is NULL if there is none. */
    struct checkpoint compaction;
    struct snapshot *compacting;
    bool has_unfinished; /* a compaction was given up, and its slices are still on disk */

    bool has_recorded; /* this process has made its first write */
    bool recovering;   /* from WORK_RECORD to WORK_SETTLE */
    uint64_t last;     /* the number of the last delta committed */
    struct retry retries[WRITE_KIND_COUNT];
    struct store_status status;
    /* The earliest times at which a failed write and a failed compaction may be logged again. */
    int64_t complain_us, warn_us;
    bool complained; /* a failure was logged, so its end will be too */
};

/* The caller has set `stores`, `status` and `hooks`. */
void writer_start(struct writer *writer);
void writer_add_work(struct writer *writer, struct work work);

/* Any thread may call this one. */
bool writer_is_slow(const struct writer *writer);

/* Commits all the seals in one transaction, unless the disk fails or WORK_BEGIN waits. */
void writer_commit(struct writer *writer);

/* Does a slice of all other work. Returns when to call writer_commit and this again if nothing new
 * comes. */
int64_t writer_work(struct writer *writer);

/* Logs the epochs at the head of the work and writes the trims, if the disk allows, and drops the
 * rest. Seals that are not committed stay in `seals` for the caller. */
void writer_stop(struct writer *writer);
