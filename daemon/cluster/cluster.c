#include "daemon/cluster/cluster.h"

#include <sys/prctl.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/base/mailbox.h"
#include "daemon/transport/job.h"
#include "daemon/transport/link.h"

/* MPI has no descriptor to wait on. The thread sleeps for a quarter of the time that nothing has
 * happened, so polling delays a message by at most that share, and an idle rank rarely wakes. */
#define MIN_SLEEP_US 50
#define MAX_SLEEP_US 20000
/* Open MPI can take several calls to move one message. */
#define BUSY_POLLS 16
#define IDLE_POLLS 3

/* now() tries this often to read both clocks within this time. */
#define CLOCK_GAP_US 10
#define CLOCK_TRIES 8

#define KEEPER_LOG_BYTES (16u << 20)
#define MERGE_AFTER_US 500000
#define MERGE_SAVINGS 4096
#define RUNNING (-1)

/* What another thread has for the node. Each kind stands for one of node.h's events. */
struct cluster_letter {
    enum {
        LETTER_COMMITTED, /* `changes` are the own store's `delta` */
        LETTER_REPLAYED,  /* `piece` is a Part of `delta` in the journal of `store` */
        LETTER_LOADED,    /* `piece` is from a checkpoint or a log */
        LETTER_BARRIER,
        LETTER_STORED,
        LETTER_COMPACTED,
        LETTER_COMMAND, /* the encoded `request` has the id `command_id` */
        LETTER_DRAIN,
    } kind;
    size_t store;
    uint64_t delta, command_id;
    struct changes changes;
    struct piece *piece;
    ProtobufCBinaryData request;
};

struct cluster {
    const struct config *config;
    struct cluster_hooks hooks;
    struct mailbox mailbox;
    /* The last fresh query's ticket. It stands for all before it, so queries need no letters. */
    _Atomic uint64_t ticket;
    atomic_uint commands;
    pthread_t thread;

    /* Only the cluster's thread writes these. */
    struct seat seat;
    struct store *store;
    struct node *node;
    struct link link;
    /* How many workers' barriers have yet to pass the store for this round's WORK_SEAL. */
    unsigned barriers;
    int status;
};

/* A letter with series waits while the mailbox is full, which slows the store to the tree's pace.
 */
static void post(struct cluster *cluster, struct cluster_letter letter)
{
    mailbox_post(&cluster->mailbox, &letter,
                 letter.piece ? letter.piece->size : changes_bytes(&letter.changes));
}

static void letter_free(void *pointer)
{
    struct cluster_letter *letter = pointer;
    changes_free(&letter->changes);
    piece_release(letter->piece);
    free(letter->request.data);
}

/* ---- On the store's thread ---- */

/* The tree gets the series first, so that a fresh query asked after the Ack cannot miss them. */
static void on_committed(void *context, struct seal *seal, uint64_t delta)
{
    struct cluster *cluster = context;
    if (delta > 0) {
        post(cluster,
             (struct cluster_letter){LETTER_COMMITTED, .delta = delta, .changes = seal->changes});
        seal->changes = (struct changes){0};
    }
    cluster->hooks.committed(cluster->hooks.context, seal);
}

static void on_replayed(void *context, size_t store, uint64_t delta, struct piece *part)
{
    post(context, (struct cluster_letter){LETTER_REPLAYED, store, delta, .piece = part});
}

static void on_loaded(void *context, struct piece *piece)
{
    post(context, (struct cluster_letter){LETTER_LOADED, .piece = piece});
}

static void on_barrier(void *context)
{
    post(context, (struct cluster_letter){.kind = LETTER_BARRIER});
}

static void on_stored(void *context)
{
    post(context, (struct cluster_letter){.kind = LETTER_STORED});
}

static void on_compacted(void *context)
{
    post(context, (struct cluster_letter){.kind = LETTER_COMPACTED});
}

static void on_alive(void *context)
{
    pulse_beat(((struct cluster *)context)->hooks.store_pulse);
}

/* ---- On the cluster's thread ---- */

static void report_health(struct cluster *cluster)
{
    uint64_t samples, refused;
    struct store_status store;
    cluster->hooks.count(cluster->hooks.context, &samples, &refused);
    store_status(cluster->store, &store);
    node_health(cluster->node, samples, refused, store.failing);
}

static void read_letter(struct cluster *cluster, struct cluster_letter *letter)
{
    struct node *node = cluster->node;
    switch (letter->kind) {
    case LETTER_COMMITTED:
        node_committed(node, letter->delta, &letter->changes);
        break;
    case LETTER_REPLAYED: {
        Piece__Part *part = piece_unpack(letter->piece);
        node_replayed(node, letter->store, letter->delta, part);
        message_free(part);
        break;
    }
    case LETTER_LOADED:
        node_loaded(node, piece_hold(letter->piece));
        break;
    case LETTER_BARRIER:
        if (--cluster->barriers == 0)
            node_sealed(node);
        break;
    case LETTER_STORED:
        node_stored(node);
        break;
    case LETTER_COMPACTED:
        node_compacted(node);
        break;
    case LETTER_COMMAND:
        node_command(node, letter->command_id, text_of_bytes(letter->request));
        break;
    case LETTER_DRAIN:
        node_drain(node);
        break;
    }
    letter_free(letter);
}

/* The ticket is read first, so that the node gets it after every letter posted before it. */
static void read_mail(struct cluster *cluster)
{
    uint64_t ticket = cluster->ticket;
    size_t count;
    struct cluster_letter *letters = mailbox_take(&cluster->mailbox, &count);
    for (size_t i = 0; i < count; i++) {
        read_letter(cluster, &letters[i]);
        pulse_beat(cluster->hooks.cluster_pulse);
    }
    node_ask_fresh(cluster->node, ticket);
}

static void carry_out(struct cluster *cluster, struct work work)
{
    if (work_is_for_store(&work)) {
        store_work(cluster->store, work);
        return;
    }
    switch (work.kind) {
    case WORK_SEND:
        link_send(&cluster->link, work.rank, work.piece);
        return;
    case WORK_NOTE:
        log_line(work.is_refusal ? LOG_LEVEL_ERROR : LOG_LEVEL_WARNING, "%s", work.text);
        work_free(&work);
        return;
    case WORK_ABORT:
        log_fatal("%s", work.text);
    case WORK_FINISH:
        cluster->status = work.is_refusal ? EXIT_FAILURE : EXIT_SUCCESS;
        return;
    case WORK_PUBLISH:
        cluster->link.recovered = true;
        break;
    case WORK_SEAL:
        cluster->barriers = cluster->config->threads;
        break;
    case WORK_RESULT:
        cluster->commands--;
        break;
    default:
        break;
    }
    cluster->hooks.serve(cluster->hooks.context, work);
}

static bool poll_link(struct cluster *cluster)
{
    bool busy = node_is_busy(cluster->node) || link_is_busy(&cluster->link);
    for (int polls = busy ? BUSY_POLLS : IDLE_POLLS; polls > 0 && cluster->seat.size > 1; polls--)
        if (link_poll(&cluster->link, cluster->node))
            return true;
    return false;
}

static int64_t wake_time(const struct cluster *cluster, int64_t now_us, int64_t active_us,
                         int64_t due_us)
{
    int64_t sleep_us = cluster->seat.size == 1 ? 20 * MAX_SLEEP_US : (now_us - active_us) / 4;
    if (cluster->seat.size > 1 && sleep_us > MAX_SLEEP_US)
        sleep_us = MAX_SLEEP_US;
    if (sleep_us < MIN_SLEEP_US)
        sleep_us = MIN_SLEEP_US;
    return now_us + sleep_us < due_us ? now_us + sleep_us : due_us;
}

/* Reads the monotonic clock and the wall clock, and again if the thread was preempted between
 * them. */
static struct instant now(void)
{
    struct instant now;
    int tries = CLOCK_TRIES;
    do {
        now.us = clock_monotonic_us();
        now.unix_us = clock_unix_us();
    } while (clock_monotonic_us() - now.us > CLOCK_GAP_US && --tries > 0);
    return now;
}

static void drive(struct cluster *cluster)
{
    int64_t active_us = 0, wake_us = 0;
    while (cluster->status == RUNNING) {
        pulse_beat(cluster->hooks.cluster_pulse);
        mailbox_wait(&cluster->mailbox, wake_us);
        read_mail(cluster);
        bool active = poll_link(cluster);
        if (node_is_busy(cluster->node))
            report_health(cluster);
        int64_t due_us = node_advance(cluster->node, now());
        for (struct work work; node_next_work(cluster->node, &work); active = true)
            carry_out(cluster, work);

        int64_t now_us = clock_monotonic_us();
        active_us = active ? now_us : active_us;
        wake_us = active ? 0 : wake_time(cluster, now_us, active_us, due_us);
    }
}

static void start_node(struct cluster *cluster)
{
    const struct config *config = cluster->config;
    Piece__Settings settings = PIECE__SETTINGS__INIT;
    settings.interval_ms = config->interval_ms;
    settings.stall_timeout_ms = cluster->seat.stall_timeout_ms;
    settings.max_series = config->max_series;
    settings.expire_ms = config->expire_ms;
    struct node_setup setup = {
        .rank = cluster->seat.rank,
        .size = cluster->seat.size,
        .reports = store_reports(cluster->store),
        .settings = &settings,
        .log_bytes = KEEPER_LOG_BYTES,
        .merge_after_us = MERGE_AFTER_US,
        .merge_savings = MERGE_SAVINGS,
        .history = config->history,
        .take_over = config->take_over,
        .accept_loss = config->accept_loss,
        .job_id = random_id(),
        .expected_hosts = (const char *const *)config->expected_hosts.at,
    };
    cluster->node = node_new(&setup, now());
    store_start(cluster->store,
                &(struct store_hooks){cluster, on_committed, on_barrier, on_replayed, on_loaded,
                                      on_stored, on_compacted, on_alive});
}

static void *run(void *argument)
{
    struct cluster *cluster = argument;
    const struct cluster_hooks *hooks = &cluster->hooks;
    prctl(PR_SET_TIMERSLACK, 5000UL); /* the default would double the shortest sleep */
    struct error error;
    bool could_start = job_join(cluster->config, &cluster->seat, &error) &&
                       hooks->open(hooks->context, &cluster->seat, &cluster->store, &error);
    if (!could_start)
        log_error("%s", error.text);
    if (job_agree(could_start)) {
        start_node(cluster);
        hooks->joined(hooks->context);
        drive(cluster);
    } else {
        cluster->status = 1;
    }
    mailbox_close(&cluster->mailbox);
    hooks->leaving(hooks->context, cluster->status);
    while (link_is_busy(&cluster->link))
        if (!link_poll(&cluster->link, NULL))
            usleep(MIN_SLEEP_US);
    job_leave();
    hooks->left(hooks->context);
    return NULL;
}

/* ---- On any thread ---- */

struct cluster *cluster_new(const struct config *config, const struct cluster_hooks *hooks)
{
    struct cluster *cluster = must_zalloc(sizeof *cluster);
    cluster->config = config;
    cluster->hooks = *hooks;
    cluster->status = RUNNING;
    mailbox_init(&cluster->mailbox, sizeof(struct cluster_letter), letter_free);
    return cluster;
}

void cluster_start(struct cluster *cluster)
{
    job_prepare();
    cluster->thread = thread_start("cluster", run, cluster);
}

void cluster_count_traffic(const struct cluster *cluster, uint64_t *messages, uint64_t *bytes)
{
    *messages = cluster->link.messages;
    *bytes = cluster->link.bytes;
}

void cluster_drain(struct cluster *cluster)
{
    post(cluster, (struct cluster_letter){.kind = LETTER_DRAIN});
}

uint64_t cluster_ask_fresh(struct cluster *cluster)
{
    uint64_t ticket = ++cluster->ticket;
    mailbox_wake(&cluster->mailbox);
    return ticket;
}

bool cluster_command(struct cluster *cluster, uint64_t command_id, const Welford__Request *request,
                     struct error *error)
{
    if (cluster->commands++ >= CLUSTER_MAX_COMMANDS) {
        cluster->commands--;
        return error_set(error, REASON(OVERLOADED), "%d commands are already waiting for a round",
                         CLUSTER_MAX_COMMANDS);
    }
    ProtobufCBinaryData encoded = {.data = must_alloc(welford__request__get_packed_size(request))};
    encoded.len = welford__request__pack(request, encoded.data);
    post(cluster,
         (struct cluster_letter){LETTER_COMMAND, .command_id = command_id, .request = encoded});
    return true;
}

void cluster_stop(struct cluster *cluster)
{
    pthread_join(cluster->thread, NULL);
    if (cluster->node)
        store_stop(cluster->store, seal_free);
}

void cluster_free(struct cluster *cluster)
{
    if (cluster->store)
        store_close(cluster->store);
    mailbox_free(&cluster->mailbox); /* its letters hold snapshots */
    if (cluster->node)
        node_free(cluster->node);
    link_free(&cluster->link);
    seat_free(&cluster->seat);
    free(cluster);
}
