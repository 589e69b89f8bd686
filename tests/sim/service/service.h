/* The service on a world's hosts: a lasting node on each, and the jobs of relays that join them.
 *
 * Nothing here keeps launchers in order. A scenario may launch any hosts at any time, so several
 * jobs can exist at once. audit.h checks all that the nodes do, so a scenario need only say what
 * happens. It names hosts by their letters: the hosts "cab" are a job whose head is c. */
#pragma once

#include "tests/sim/chronicle.h"
#include "tests/sim/digest.h"
#include "tests/sim/ledger.h"

#define MAX_SITES 8

/* What the schedules have reached, beside the CASES of world.h. */
/* clang-format off */
#define SERVICE_CASES(X) \
    X(JOB_SERVED) X(JOBS_AT_ONCE) X(BOTH_SIDES_SERVE) X(NEW_HEAD) X(HEAD_IS_NO_VOTER) \
    X(JOIN_FAILED) X(LEFT_PLANNING) X(LEFT_RELOADING) X(LEFT_RECOVERING) X(LEFT_MID_EPOCH) \
    X(STALL) X(KILLED) X(STOPPED) X(DRAINED) X(KEPT_REPLICA) X(RELOADED) X(SOURCE_IS_NOT_HEAD) \
    X(EPOCH_UNDONE) X(LOADED_OWN_STATE) X(DISK_READ_BACK) X(READ_ALONE) X(TRIM_PROMISED) \
    X(FRESH_CHECKED) X(FRESH_WITHOUT_LATE) X(DELETE_CONFIRMED) \
    X(DELETE_IN_DOUBT) X(COMMAND_NOT_SENT) X(NODE_FORGOTTEN) X(VOTERS_GREW) X(VOTERS_SHRANK) \
    X(VOTER_REPLACED) X(VOTER_RENEWED) X(CHANGE_RESUMED) X(UPGRADED) X(TOOK_OVER) \
    X(VOTES_FORGOTTEN) X(ABANDONED_RETURNS) X(LOSS_REPORTED) X(LOST_WITH_STORE) \
    X(LOST_AND_REPORTED) X(BARRED) X(NO_MAJORITY) X(NO_FOUNDERS) X(NEEDS_ACCEPT_LOSS) \
    X(TWO_CLUSTERS) X(NEW_HISTORY) X(SETTINGS_INHERITED) X(NO_DISKS) X(CONVERGED_UNAIDED) \
    X(HISTORY_TRIMMED) X(TRIMMED_PASSED_OVER) X(TRIMMED_SOURCE) X(TRIMMED_MADE_WHOLE)
/* clang-format on */

enum service_case {
#define X(name) SEEN_##name,
    SERVICE_CASES(X)
#undef X
    SEEN_COUNT
};

#define SEEN(service, name) ((service)->seen[SEEN_##name])

/* A host under the service. A process reads its settings when it starts. */
struct site {
    struct service *service;
    struct host *host;
    struct process *process; /* NULL while it is down */
    int side;                /* of a partition; only hosts on one side reach each other */
    bool is_diskless, can_launch;
    bool is_listed; /* in the hostfile */
    struct tiers history;
    int64_t expire_ms;
};

/* A command that has no result yet. */
struct open_command {
    struct launch *launch; /* the job that the node was in, or NULL */
    int rank;
    bool is_delete;
};

struct process {
    struct rank rank; /* comes first, so that a driver's hook can find the process */
    struct site *site;
    struct tiers history;
    int64_t expire_ms;
    struct seat *seat; /* in its job, or NULL */
    VEC(struct open_command) commands;
    uint64_t trimmed[HOST_MAX_RANKS]; /* of each store, as far as the audit has seen */
    struct piece *epoch_sent;         /* the last Epoch that it has sent */
    bool was_drained;                 /* it ended with the whole cluster */
};

struct letter {
    int from;
    struct piece *piece;
};

/* One rank of a job: a relay, and what the audit knows of its node. */
struct seat {
    struct launch *launch;
    int rank;
    struct site *site;
    struct process *process; /* NULL until it has joined */
    bool has_left;
    VEC(struct letter) inbox;         /* what has come, or would have but for a partition */
    int64_t busy_until_us[MAX_SITES]; /* of its link to each rank */

    /* Its node's stores, settlement and state as it joined. */
    struct {
        uint64_t id;
        char node[NAME_SIZE];
    } stores[HOST_MAX_RANKS];
    Piece__Settlement *settlement;
    struct state_id offer;
    uint64_t offer_take_overs;
    bool is_offer_whole, is_offer_trimmed, is_offered;
};

struct launch_options {
    enum start_flags flags;
    char replace_voter; /* a host's letter, or 0 */
    /* mpirun does not end the other relays when one fails, so only the nodes can end the job. */
    bool is_careless;
};

/* One try at a job. */
struct launch {
    struct service *service;
    unsigned number;
    struct launch_options options;
    int size;
    struct seat seats[MAX_SITES];
    int serving, left;  /* how many nodes have published an epoch of it, and how many are gone */
    size_t state_bytes; /* that were sent to reload replicas */
    bool has_failed;    /* mpirun is ending the relays */
    char refusal[768];
    VEC(char *) notes;

    /* The audit's record. */
    struct story *story;
    Piece__Plan *plan; /* NULL until the root has made one */
    struct state_id base;
    struct site *first_host; /* of the hostfile that its head read */
    uint64_t cluster, take_overs, generation;
    VEC(struct epoch_record) epochs; /* by sequence, from the state that it began with */
};

struct epoch_record {
    struct digest digest;
    int64_t clock_ms;
};

struct service {
    struct world *world;
    int size;
    struct site sites[MAX_SITES];
    VEC(struct process *) processes; /* all that there have been */
    VEC(struct launch *) launches;   /* likewise */
    struct promises *promises;
    /* Stores or voters' memories have been lost, so a start may need the operator. */
    bool has_lost_stores;
    bool has_taken_over; /* some job was launched with --take-over */
    /* A voter was restored from a copy, or two sides were each taken over. No rule can then keep
     * the cluster's history in one line. */
    bool is_forked;
    uint64_t seen[SEEN_COUNT];
};

static inline struct site *site_of(struct service *service, char letter)
{
    return &service->sites[letter - 'a'];
}

static inline struct rank *rank_at(struct service *service, char letter)
{
    return &site_of(service, letter)->process->rank;
}

static inline struct node_view view_at(struct service *service, char letter)
{
    return node_view(rank_at(service, letter)->node);
}

static inline bool site_is_running(const struct site *site)
{
    return site->process && site->process->rank.state == RANK_RUNNING;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares `site` */
#define FOR_SITES(site, service)                                                                   \
    for (struct site *site = (service)->sites; (site) < (service)->sites + (service)->size;        \
         (site)++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* ---- service.c: the hosts ---- */

/* A letter for each host, from a on; a capital has no state folder. No process runs yet. If the
 * world has a plain job, that is killed, and the service goes on from its stores. */
struct service *service_new(struct world *world, const char *hosts);
/* Frees the world too. */
void service_free(struct service *service);

/* Lists the names in the hostfile, and returns how many there are. */
size_t service_hostfile(const struct service *service, const char **names);

/* These hosts reach only each other from now on. */
void service_partition(struct service *service, const char *hosts);
void service_heal(struct service *service);

/* Both kill the host's process. */
void site_wipe(struct site *site);
void site_restore(struct site *site, const struct disk *copy);

/* ---- process.c: the nodes ---- */

void process_start(struct site *site);
void process_kill(struct site *site);
void process_stop(struct process *process);
void process_drain(struct process *process);
void process_set_can_launch(struct site *site, bool can_launch);
void process_delete(struct process *process, uint32_t series);
void process_forget(struct process *process, const char *name);

/* ---- relays.c: the jobs ---- */

/* Starts a relay on each of these hosts. One that finds its node down or busy ends the job. */
struct launch *launch_new(struct service *service, const char *hosts,
                          struct launch_options options);
void launch_free(struct launch *launch);

/* Whether every node serves in it. */
static inline bool launch_is_serving(const struct launch *launch)
{
    return launch->serving == launch->size && launch->left == 0;
}

/* The relay ends, at once or within this time, and its node sees that. */
void relay_end(struct seat *seat, int64_t within_us);
void relay_send(struct seat *from, int to, struct piece *piece);
/* Its node has left the job, or has died. The relay fails unless that was in order. */
void relay_lose_node(struct seat *seat, bool is_orderly);
/* Delivers what a partition has held up. */
void relay_retry(struct seat *seat);

/* ---- launcher.c: launchers and an operator who do things right ---- */

/* Starts the nodes on these hosts that are down, ends their jobs, and launches them once they can
 * join. launcher_run then waits until the job serves everywhere or is over. */
struct launch *launcher_launch(struct service *service, const char *hosts,
                               struct launch_options options);
struct launch *launcher_run(struct service *service, const char *hosts,
                            struct launch_options options);

/* Ends all trouble, and follows the advice of refusals and bars until every host serves in one job
 * whose voters are settled. Checks that each piece of advice had a cause. */
struct launch *launcher_recover(struct service *service);

/* Every host serves in one job. Checks that it comes to have all that it must, and that the
 * journals empty. Returns how many acknowledged batches are lost, each with an excuse. */
size_t launcher_check_all(struct service *service);
