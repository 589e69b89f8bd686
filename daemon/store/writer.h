/* What the store's thread does with the seals and the work that it is given: in which order, and
 * what happens when the disk fails. Only that thread calls it. */
#pragma once

#include "daemon/store/checkpoint.h"
#include "daemon/store/folder.h"

/* Each kind of write fails and is tried again by itself. So a trim, which is small and frees room,
 * does not wait behind a commit that does not fit. */
enum write_kind {
    WRITE_FILES, /* writes nothing: it fails while the files of the node's store are not in place */
    WRITE_SEALS,
    WRITE_WORK,
    WRITE_TRIMS,
    WRITE_KIND_COUNT
};

struct retry {
    bool failing;
    int64_t due_us;
    struct error error;
};

struct writer {
    struct stores stores; /* with no db for the null store */
    struct store_hooks hooks;
    int64_t alive_us;

    VEC(struct seal *) seals;
    struct readings readings;
    VEC(struct work) work;
    struct work merge;            /* the newest WORK_MERGE, if it has pieces */
    VEC(uint64_t) trims;          /* by store: how far it is to be trimmed, or 0 */
    struct checkpoint checkpoint; /* of the first work item, if that is a WORK_CHECKPOINT */
    struct checkpoint compaction;
    struct snapshot *compacting;
    bool has_unfinished; /* slices of a compaction that was given up */

    bool recovering; /* from WORK_RECORD to WORK_SETTLE */
    uint64_t last;   /* delta committed */
    struct retry retries[WRITE_KIND_COUNT];
    struct store_status status;
    int64_t complain_us, warn_us; /* no failure, or none of a compaction, is logged before then */
    bool complained;              /* about the failure that goes on */
};

/* `stores` and `hooks` are set. */
void writer_start(struct writer *writer);
void writer_add_work(struct writer *writer, struct work work);

/* Commits all the seals in one transaction, unless the disk fails. */
void writer_commit(struct writer *writer);

/* Does a slice of all other work. Returns when to call both again if nothing new comes. */
int64_t writer_work(struct writer *writer);

/* Drops the work that is left. */
void writer_stop(struct writer *writer);
