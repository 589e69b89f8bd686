/* A whole cluster in one process: the real tree/ and intake/ among model disks, networks and
 * clients, on a virtual clock. There is one thread, and the seed decides everything.
 *
 * A world has hosts, which keep their disks, and runs one plain job at a time on some of them. The
 * ledger checks every epoch of every node, so a scenario need only say what happens. service/ runs
 * lasting nodes on the same hosts. */
#pragma once

#include "daemon/tree/node.h"
#include "tests/sim/disk.h"
#include "tests/sim/events.h"
#include "tests/sim/seeds.h"

#define HOST_MAX_RANKS 4

struct chronicle;
struct client;
struct connection;
struct ledger;
struct state_id;
struct story;

/* A scenario may change these between jobs, and the delays at any time. */
struct world_setup {
    int64_t interval_us, stall_timeout_us;
    int64_t network_us, disk_us; /* the longest delay of a message, and of a write */
    int64_t wall_skew_us;        /* each rank's wall clock is this far ahead of the one before */
    size_t log_bytes;
    int64_t patience_us, merge_after_us;
    struct tiers history;
    size_t history_bytes;
    int64_t expire_ms, archive_ms;
    unsigned series, batch_samples; /* series that all batches share; the most in one batch */
    int64_t longest_age_us;         /* some batches are dated up to this far back; needs receipts */
    bool receipts;                  /* each batch also has a series of its own: see ledger.h */
    bool omits_sketches;            /* no shared series has one */
    bool omits_flushes; /* half of the batches are left to the sealing policy's deadline */
};

struct host {
    char name[NAME_SIZE];
    struct disk *disks[HOST_MAX_RANKS]; /* by the rank on this host; NULL if there is none */
    struct client *clients[HOST_MAX_RANKS];
    struct rank *ranks[HOST_MAX_RANKS]; /* those that are running */
    bool disk_failing;
    bool disk_hung;      /* a read or a write neither fails nor returns */
    int64_t disk_lag_us; /* added to each write */
    int rank_count;      /* in this job */
};

/* What the schedules have reached, so that a test can tell that it tested something. */
/* clang-format off */
#define CASES(X) \
    X(START) X(EPOCH) X(WRITE) X(DRAIN) X(FRESH_ANSWER) X(FORGET) X(CRASH_PLANNING) \
    X(CRASH_RECORDING) X(CRASH_CHECKPOINTING) X(CRASH_SETTLING) X(CRASH_SERVING) \
    X(CRASH_BEFORE_COMMIT) X(CRASH_BEFORE_ACK) X(CRASH_BEFORE_BROADCAST) X(CRASH_COMPACTING) \
    X(CRASH_BEFORE_TRIM) X(SURVIVORS) X(MORE_RANKS) X(FEWER_RANKS) X(NEW_ROOT) X(HOST_BACK) \
    X(ADOPTED_JOURNAL) X(DISKLESS) X(WIPED) X(RESTORED) X(RESTORED_JOINS) X(FORKED) X(TAKE_OVER) \
    X(ACCEPT_LOSS) X(LOST_DELTAS) X(REFUSED_NO_ROOT) X(REFUSED_NO_KEEPER) X(REFUSED_TWO_PARTS) \
    X(REFUSED_GAP) X(REFUSED_OLD_COPY) X(REFUSED_FOREIGN) X(FAILED_WRITE) X(REPLAYED) X(TRIMMED) \
    X(COMPACTED) X(COMPACTION_GIVEN_UP) X(CAUGHT_UP) X(RESUMED) X(RESUME_WAITED) X(SENT_AGAIN) \
    X(ACKED_BY_WELCOME) X(FENCED) X(IN_DOUBT) X(GOODBYE) X(DELETED) X(EXPIRED) X(SERIES_BACK) \
    X(WINDOW) X(CLIPPED_WINDOW) X(HISTORY_RECOVERED) X(HISTORY_CHANGED) X(WALL_STEP) \
    X(EXACT_TIME) X(ESTIMATED_TIME) X(DATED) X(PASSED_AN_EDGE) X(LATE_BUCKET) X(TOO_OLD) \
    X(LAST_CAME_EARLIER) X(MERGED) X(MERGE_REPLAYED) X(SERIES_AWAITED_ROUND) \
    X(SEAL_AWAITED_STORE) X(SEAL_AWAITED_PAUSE) X(LOOSE_SKETCH) X(COARSE_SKETCH) X(SET_WITH_REPEATS)
/* clang-format on */

enum reached {
#define X(name) REACHED_##name,
    CASES(X)
#undef X
    REACHED_COUNT
};

enum start_flags {
    TAKE_OVER = 1,
    ACCEPT_LOSS = 3, /* goes with TAKE_OVER */
};

struct job {
    unsigned number;
    struct rank *ranks;
    int size;
    enum start_flags flags;
    bool durable;
    int64_t wall_offset_ms; /* the world's, at the launch */
    bool wall_stepped;

    int recorded, checkpointed, settled; /* how many stores have taken each of these steps */
    int serving, finished;               /* how many ranks serve, and how many have finished */
    bool refused;
    int stalls;          /* how many ranks ended the job for a stall */
    char note[768];      /* the last note or abort */
    unsigned most_steps; /* the most steps that any round took */
    struct story *story;
};

/* A further model that runs beside each node, as archive/ does. */
struct observer {
    void (*started)(struct rank *);
    void (*ended)(struct rank *);
    /* Sees each work item first. Returns true if the item is its own, and no driver's. */
    bool (*worked)(struct rank *, const struct work *);
    /* The rank's own store has written the seal. */
    void (*committed)(struct rank *, const struct seal *);
    /* The job with this number goes on from that state. */
    void (*continued)(struct world *, unsigned job, const struct state_id *);
};

struct world {
    struct world_setup setup;
    uint64_t random;
    bool tracing;
    struct events events;
    int64_t wall_offset_ms;
    VEC(struct host *) hosts;
    VEC(struct client *) clients;
    VEC(struct connection *) connections;
    struct job job;
    struct ledger *ledger;
    struct chronicle *chronicle;
    struct observer *observer; /* or NULL */
    uint64_t reached[REACHED_COUNT];
};

#define REACH(world, name) ((void)(world)->reached[REACHED_##name]++)
#define REACHED(world, name) ((world)->reached[REACHED_##name])

#define trace(world, ...) ((world)->tracing ? world_print(world, __VA_ARGS__) : (void)0)
#define check(condition, ...)                                                                      \
    do {                                                                                           \
        if (!(condition))                                                                          \
            fail_msg(__VA_ARGS__);                                                                 \
    } while (0)

/* ---- world.c: time and chance ---- */

struct world *world_new(uint64_t seed);
void world_free(struct world *world);
void world_print(const struct world *world, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Hosts are called a to z, and then h26 and on. */
struct host *world_host(struct world *world, size_t number);
#define HOST(world, letter) world_host(world, (size_t)((letter) - 'a'))

static inline int64_t now_us(const struct world *world)
{
    return world->events.now_us;
}

static inline uint32_t pick(struct world *world, size_t bound)
{
    return random_below(&world->random, (uint32_t)bound);
}

static inline bool one_in(struct world *world, size_t odds)
{
    return pick(world, odds) == 0;
}

/* A job's id is random, but for its number in the low half. So a roster says whose state it is. */
static inline uint64_t job_id_new(struct world *world, unsigned number)
{
    return random_next(&world->random) << 32 | number;
}

/* Returns a random delay, which is mostly short, and now and then up to `most_us`. */
int64_t world_delay(struct world *world, int64_t most_us);
void world_after(struct world *world, int64_t delay_us, struct event event);

/* Drops every event, and the connections that they may name. No rank may be running. */
void world_clear(struct world *world);

/* Runs the next event. Returns false if none is due by `until_us`. */
bool world_step(struct world *world, int64_t until_us);
void run_for(struct world *world, int64_t duration_us);

#define run_until(world, condition)                                                                \
    for (int64_t limit_us_ = now_us(world) + 600 * SECOND + 4 * (world)->setup.interval_us;        \
         !(condition);)                                                                            \
    check(world_step(world, limit_us_), "still waiting for %s", #condition)

/* ---- job.c: starts and ends ---- */

/* A letter for each rank names its host; a capital has no state folder. So "aabC" has two ranks on
 * a, and a diskless one on c. */
void job_launch(struct world *world, const char *layout, enum start_flags flags);

/* Launches `size` ranks, with HOST_MAX_RANKS on each host. */
void job_launch_many(struct world *world, int size, bool durable);

/* Waits until all ranks serve or all have finished. Returns false if the job refused to start. */
bool job_await(struct world *world);
bool job_start(struct world *world, const char *layout, enum start_flags flags);

/* Kills every rank that is left. */
void job_kill(struct world *world);
void job_drain(struct world *world, int rank);

void host_wipe(struct world *world, struct host *host, int place);
void host_restore(struct world *world, struct host *host, int place, const struct disk *copy);

/* ---- client.c ---- */

/* The client of that rank's node pushes a batch, and sees it through as libwelford would. */
void push(struct rank *rank);

/* How many of that client's batches are neither acknowledged nor given up. */
size_t client_backlog(struct rank *rank);

/* That client loses its connection, or ends its stream if it has nothing open. */
void client_break(struct rank *rank);

/* Clients whose node is not in this job turn to another. */
void clients_move(struct world *world);
bool clients_are_done(const struct world *world);
