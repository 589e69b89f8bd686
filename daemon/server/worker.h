/* A worker: one libuv loop on a thread of its own, with its connections, its intake and its newest
 * snapshot. Other threads reach it by mail. Unless a comment says otherwise, only its own thread
 * may call what is here. */
#pragma once

#include <uv.h>

#include "daemon/base/mailbox.h"
#include "daemon/intake/sealing.h"
#include "daemon/server/ration.h"
#include "daemon/server/scheduler.h"
#include "daemon/server/service.h"

#define WORKER_TICK_MS 500
/* How long a drain reads from one source, so that a sender that never pauses cannot hold it up. */
#define WORKER_DRAIN_READ_US 1000000
#define WORKER_SCRATCH_BYTES (256u << 10)

/* What a reload replaces. Each worker has a copy of its own, so it needs no lock. */
struct reloadable {
    struct identity *identity; /* NULL without TLS */
    tokens_t tokens;
    Piece__Condition *condition;
};

struct reloadable reloadable_copy(const struct reloadable *reloadable);

enum worker_letter_kind {
    LETTER_CONNECTION, /* serve `descriptor` with `hooks`; refuse it if `over_limit` */
    LETTER_COMMITTED,  /* the store has committed `seal` */
    LETTER_WORK,       /* do `work`, which comes from the tree */
    LETTER_RELOAD,     /* go on with `reloaded` */
    LETTER_STOP,
};

/* A letter for a worker. It owns what it carries. */
struct worker_letter {
    enum worker_letter_kind kind;
    int descriptor;
    bool over_limit;
    const struct connection_hooks *hooks;
    struct seal *seal;
    struct work work;
    struct reloadable reloaded;
};

struct worker {
    struct service *service;
    unsigned number;
    uv_loop_t loop;
    struct intake intake;
    struct feed feed;          /* into the intake */
    struct snapshot *snapshot; /* the newest; set before the first connection comes */
    struct reloadable in_force;
    VEC(void *) protocol_states;
    bool draining; /* it takes no more samples */
    bool stopping; /* it ends with its last connection */

    /* Memory that all its connections share, so what is put here lasts for only one callback. */
    char *scratch;
    char ciphertext[64u << 10];
    struct arena request_arena, reply_arena;

    TAILQ_HEAD(, connection) connections;
    struct rations rations;
    TAILQ_HEAD(, question) commands; /* those that wait for a result, or for a keeper */
    uint64_t command_count;
    TAILQ_HEAD(leases, lease) leases;
    unsigned leased_epochs;
    size_t group_bytes; /* the memory that the groups of its open answers take */

    struct scheduler scheduler;
    struct sealing sealing;
    uv_check_t turn_end;
    uv_timer_t seal_timer, tick_timer;
    int64_t seal_timer_ms;   /* when `seal_timer` is due */
    uint64_t old_bytes_told; /* of `intake.counts.old_bytes`, what the cluster has been told of */

    /* Other threads use these. */
    pthread_t thread;
    struct pulse pulse;
    _Atomic uint64_t simd_samples, scalar_samples, summaries, future_timestamps;
    _Atomic uint64_t seals_needed, seals_committed; /* for commit_wait_is_over */
    atomic_uint load;                               /* how many connections it has */
    uv_async_t bell;
    struct mailbox mailbox;
};

/* The refusal of a node that drains. */
extern const struct error worker_stopping;

struct worker *worker_start(struct service *service, unsigned number);

/* Any thread may post. */
void worker_post(struct worker *worker, struct worker_letter letter);

/* The main thread waits for the worker's end, after posting LETTER_STOP. */
void worker_join(struct worker *worker);

/* The main thread frees a worker that has ended, once no other thread can post to it. */
void worker_free(struct worker *worker);

static inline void worker_schedule(struct worker *worker, struct task *task, enum wakeup wakeup)
{
    scheduler_add(&worker->scheduler, task, wakeup);
}

/* Fails while the node drains or its disk fails, since new samples would not be committed. */
bool worker_check_can_commit(const struct worker *worker, struct error *error);

/* Call before adding what was just read to the intake: gives those samples their time. */
void worker_set_time(struct worker *worker);

/* Call one of these in its place before using the worker's feed. The first begins a delivery, and
 * returns its number. The second goes on with one in a later turn. */
uint64_t worker_begin_feed(struct worker *worker, const char *sender);
void worker_resume_feed(struct worker *worker, const char *sender, uint64_t delivery);

/* Call after adding to the intake: counts what it refused, and sees that it is sealed within
 * 100 ms. `sender` is an address. */
void worker_took_samples(struct worker *worker, const char *sender);

/* As worker_took_samples, for a sender that waits for no acknowledgement. The seal may then take a
 * second, which saves work. */
void worker_took_unacknowledged(struct worker *worker, const char *sender);

/* Seals as soon as the store can take it. Returns how many of the worker's seals must be committed
 * before all that is in the intake now may be acknowledged. */
uint64_t worker_flush(struct worker *worker);

/* Whether that many are. A task that waits for NEXT_COMMIT can ask again. */
static inline bool worker_has_committed(const struct worker *worker, uint64_t seals)
{
    return worker->sealing.committed >= seals;
}

/* Takes a connection that has ended off the worker's and the node's counts. */
void worker_forget_connection(struct worker *worker);

static inline int64_t worker_now_ms(const struct worker *worker)
{
    return (int64_t)uv_now(&worker->loop);
}

/* The bits of a command's id from here up give the number of the worker that sent it. */
#define COMMAND_WORKER_SHIFT 48
