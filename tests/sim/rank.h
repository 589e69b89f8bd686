/* One process: a real node, and the models around it that stand for the daemon's threads. */
#pragma once

#include "daemon/intake/sealing.h"
#include "daemon/native/parser/session.h"
#include "daemon/series/topology.h"
#include "tests/sim/world.h"

#define WORKERS 2
#define MAX_SERIES 250000

enum rank_state {
    RANK_RUNNING,
    RANK_STOPPED,
    RANK_ENDED,
};

struct link {
    int rank;
    int64_t busy_until_us;
};

/* What is here and not yet in `disks` is lost in a crash. */
struct model_store {
    struct disk *disks[HOST_MAX_RANKS]; /* its own first */
    size_t disk_count;
    uint64_t trims[HOST_MAX_RANKS]; /* reach the disk with the next write */

    VEC(struct seal *) seals; /* NULL is a barrier */
    size_t written;           /* seals on disk and not yet answered */
    uint64_t answered;        /* the last delta that was */
    bool has_failed;          /* its last write did */
    bool is_committing, is_barred;

    VEC(struct work) work;
    size_t progress; /* within the first */
    struct work merge;
    struct snapshot *compacting;
    uint64_t compactions; /* that have begun */
};

struct worker {
    struct intake intake;
    struct sealing sealing;
    int64_t timer_ms; /* the last deadline that an event was added for */
};

/* What differs between a rank of a plain job (plain.c) and a lasting node (service/process.c). Each
 * hook checks what it is shown. */
struct driver {
    /* Follows each node_advance, before its work. It may be NULL. */
    void (*advanced)(struct rank *);
    /* Sees each work item after rank.c has done its part, but before the store does. The driver
     * sends the pieces, and ends the rank. */
    void (*worked)(struct rank *, const struct work *);
    /* The store has done ordered work on this disk. */
    void (*stored)(struct rank *, const struct work *, struct disk *);
    /* A worker has read samples at this time on the cluster's clock. */
    void (*read)(struct rank *, int64_t time_us);
    /* The rank's snapshot answers a fresh query that was asked after this many acknowledgements. */
    void (*answered)(struct rank *, uint64_t acknowledgements);
};

struct rank {
    struct world *world;
    int number; /* for a lasting node, that of its host */
    struct host *host;
    int place;
    const struct driver *driver;
    enum rank_state state;
    VEC(struct event) waiting;

    struct node *node;
    int64_t wake_us;
    struct snapshot *snapshot; /* NULL until it serves */
    uint64_t epoch;            /* of that snapshot, as far as the driver has checked */
    int64_t clock_ms;
    bool draining;
    uint64_t samples;
    int64_t longest_round_us;

    uint64_t tickets;        /* the last fresh query */
    VEC(uint64_t) questions; /* for each one unanswered, the acknowledgements before it */
    uint64_t commands, results;
    struct work_result result; /* the last one */

    VEC(struct link) links;
    VEC(unsigned) arrivals; /* the steps at which this round's contributions were ready */
    unsigned step;

    struct archivist *archivist; /* only archive/ uses it */
    struct model_store store;
    struct streams streams;
    uint64_t hellos;
    struct worker workers[WORKERS];
    VEC(struct connection *) connections, unready;
};

static inline struct rank *rank_of(struct world *world, int number)
{
    return &world->job.ranks[number];
}

/* Every store of the job. */
/* NOLINTBEGIN(bugprone-macro-parentheses): it declares `disk` */
#define FOR_DISKS(disk, world)                                                                     \
    for (const struct rank *rank_ = (world)->job.ranks;                                            \
         rank_ < (world)->job.ranks + (world)->job.size; rank_++)                                  \
        for (struct disk *const *at_ = rank_->store.disks, *disk;                                  \
             at_ < rank_->store.disks + rank_->store.disk_count && ((disk) = *at_); at_++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* ---- rank.c: the cluster's thread ---- */

/* Its world, number, host, place, driver and disks are set. `setup` has its settings and history,
 * and says whether it is lasting. */
void rank_start(struct rank *rank, struct node_setup setup);
/* Events for the rank may still come, and are dropped. */
void rank_free(struct rank *rank);

/* No two ranks agree on the monotonic clock. */
struct instant instant_of(const struct rank *rank);

/* After an event for the node. It runs a little later, so that events come to it in bunches. */
void rank_wake(struct rank *rank);

void rank_stop(struct rank *rank);
void rank_continue(struct rank *rank);
void rank_kill(struct rank *rank);

void rank_ask_fresh(struct rank *rank);
void rank_ask_forget(struct rank *rank, const char *node);

/* A shared series, or ALL_SHARED. */
void rank_ask_delete(struct rank *rank, uint32_t series);

/* ---- plain.c: a rank of a plain job ---- */

void plain_start(struct rank *rank);

/* As only the root can read it, once the job serves. */
int64_t cluster_clock_us(struct world *world);

/* A shared series, or ALL_SHARED. */
void ask_delete(struct rank *rank, uint32_t series);

/* Ask, and wait for the answer. */
const struct snapshot *fresh(struct world *world, int rank);
struct work_result forget(struct world *world, int rank, const char *node);

/* ---- network.c ---- */

void network_send(struct rank *from, int to, struct piece *piece);

/* When something sent now arrives, behind what `busy_until_us` has seen. */
int64_t network_arrival(struct world *world, int64_t *busy_until_us);

/* ---- store.c: the store's thread ---- */

/* NULL is a barrier. */
void model_store_commit(struct rank *rank, struct seal *seal);
void model_store_work(struct rank *rank, struct work work);
void model_store_free(struct rank *rank);

/* ---- worker.c: the workers ---- */

void workers_start(struct rank *rank);
/* A read from a sender that waits for no acknowledgement. Add its samples between the two calls. */
struct worker *worker_begin_read(struct rank *rank);
void worker_end_read(struct rank *rank, struct worker *worker);
void workers_seal(struct rank *rank);
void workers_publish(struct rank *rank);
void workers_committed(struct rank *rank, struct seal *seal);
void workers_free(struct rank *rank);
