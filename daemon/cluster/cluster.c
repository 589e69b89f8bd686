#include "daemon/cluster/cluster.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "daemon/archive/archive.h"
#include "daemon/base/log.h"
#include "daemon/base/mailbox.h"
#include "daemon/cluster/launcher.h"
#include "daemon/config/hostfile.h"
#include "daemon/transport/job.h"
#include "daemon/transport/link.h"
#include "daemon/transport/transport.h"

#define PULSE_US 400000
#define PATIENCE_US 500000
#define KEEPER_LOG_BYTES (16u << 20)
#define MERGE_AFTER_US 500000
#define MERGE_SAVINGS_BYTES (4096 * sizeof(struct moments))
#define MAX_OLD_BYTES (256u << 20)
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
        LETTER_CALL,    /* `piece` is one */
        LETTER_HOLDING,
        LETTER_CONDITION,
        LETTER_EXPECT, /* `hosts` are those of the hostfile */
        LETTER_DRAIN,
        LETTER_STOP,
    } kind;
    size_t store;
    uint64_t delta, command_id;
    struct changes changes;
    struct piece *piece;
    ProtobufCBinaryData request;
    void *message; /* the Holding or the Condition */
    config_names hosts;
};

struct cluster {
    const struct config *config;
    struct cluster_hooks hooks;
    struct mailbox mailbox;
    int bell; /* an eventfd, rung after each letter and each new ticket */
    struct traffic traffic;
    /* The last fresh query's ticket. It stands for all before it, so queries need no letters. */
    _Atomic uint64_t ticket;
    atomic_uint commands;
    atomic_size_t old_bytes;
    pthread_t thread;

    /* Only the cluster's thread writes these. */
    struct seat seat;
    struct store *store;
    struct archive *archive;
    struct node *node;
    struct transport *transport;
    /* How many workers' barriers have yet to pass the store for this round's WORK_SEAL. */
    unsigned barriers;
    size_t old_bytes_of_node; /* the part of `old_bytes` that has reached the node */
    int status;
};

/* A letter with series waits while the mailbox is full, which slows the store to the tree's pace. A
 * call does not, as its sender has only one in flight. */
static void post(struct cluster *cluster, struct cluster_letter letter)
{
    size_t bytes = letter.piece ? letter.piece->size : changes_bytes(&letter.changes);
    mailbox_post(&cluster->mailbox, &letter, letter.kind == LETTER_CALL ? 0 : bytes);
    eventfd_write(cluster->bell, 1);
}

static void letter_free(void *pointer)
{
    struct cluster_letter *letter = pointer;
    changes_free(&letter->changes);
    piece_release(letter->piece);
    free(letter->request.data);
    message_free(letter->message);
    hosts_free(&letter->hosts);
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

/* ---- On the archive's threads and the workers ---- */

static void on_call(void *context, struct piece *call)
{
    post(context, (struct cluster_letter){LETTER_CALL, .piece = call});
}

static void on_holding(void *context, const Piece__Holding *holding)
{
    post(context, (struct cluster_letter){LETTER_HOLDING, .message = message_copy(holding)});
}

struct switchboard cluster_switchboard(struct cluster *cluster)
{
    return (struct switchboard){on_call, cluster};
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

static void recount_old(struct cluster *cluster)
{
    size_t bytes = node_old_bytes(cluster->node);
    if (bytes != cluster->old_bytes_of_node)
        cluster->old_bytes += bytes - cluster->old_bytes_of_node;
    cluster->old_bytes_of_node = bytes;
}

static void read_letter(struct cluster *cluster, struct cluster_letter *letter)
{
    struct node *node = cluster->node;
    switch (letter->kind) {
    case LETTER_COMMITTED:
        cluster->old_bytes_of_node += letter->changes.old_bytes;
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
    case LETTER_CALL:
        node_call(node, piece_hold(letter->piece));
        break;
    case LETTER_HOLDING:
        node_set_holding(node, letter->message);
        break;
    case LETTER_CONDITION:
        node_set_condition(node, letter->message);
        break;
    case LETTER_EXPECT:
        node_expect(node, letter->hosts.at, letter->hosts.count);
        break;
    case LETTER_DRAIN:
        node_drain(node);
        break;
    case LETTER_STOP:
        node_stop(node);
        break;
    }
    letter_free(letter);
}

/* The ticket is read first, so that the node gets it after every letter posted before it. */
static void read_mail(struct cluster *cluster)
{
    eventfd_read(cluster->bell, &(eventfd_t){0});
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
        traffic_count(&cluster->traffic, work.piece);
        cluster->transport->send(cluster->transport, work.rank, work.piece);
        return;
    case WORK_LEAVE:
        log_line(node_view(cluster->node).end->is_orderly ? LOG_LEVEL_INFO : LOG_LEVEL_WARNING,
                 "left the job: %s", work.text);
        cluster->transport->leave(cluster->transport);
        work_free(&work);
        return;
    case WORK_NOTE:
        log_line(work.is_refusal ? LOG_LEVEL_ERROR : LOG_LEVEL_WARNING, "%s", work.text);
        work_free(&work);
        return;
    case WORK_ABORT:
        log_fatal("%s", work.text);
    case WORK_FINISH:
        cluster->status = work.is_refusal                              ? EXIT_FAILURE
                          : work.is_drain && cluster->config->launcher ? EXIT_CLUSTER_STOPPED
                                                                       : EXIT_SUCCESS;
        return;
    case WORK_CALL:
        archive_receive(cluster->archive, work.piece);
        work_free(&work);
        return;
    case WORK_PUBLISH:
        archive_publish(cluster->archive, work.snapshot);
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

static void drive(struct cluster *cluster)
{
    struct transport *transport = cluster->transport;
    int64_t active_us = 0, quiet_us = 0, due_us = 0;
    while (cluster->status == RUNNING) {
        pulse_beat(cluster->hooks.cluster_pulse);
        transport->wait(transport, cluster->bell, quiet_us, due_us);
        read_mail(cluster);
        bool active = transport->poll(transport, cluster->node);
        if (node_is_busy(cluster->node))
            report_health(cluster);
        due_us = node_advance(cluster->node, instant_now());
        for (struct work work; node_next_work(cluster->node, &work); active = true)
            carry_out(cluster, work);
        recount_old(cluster);

        int64_t now_us = clock_monotonic_us();
        active_us = active ? now_us : active_us;
        quiet_us = now_us - active_us;
        due_us = active ? 0 : int64_min(due_us, now_us + PULSE_US);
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
    settings.expire_jobs_ms = config->expire_jobs_ms;
    settings.archive_ms = config->history.count > 0 ? config->archive_ms : 0;
    struct node_setup setup = {
        .reports = store_reports(cluster->store),
        .settings = &settings,
        .history = config->history,
        .history_bytes = config->history_bytes,
        .process = random_id(),
        .is_lasting = config->launcher != NULL,
        .expected_hosts = (const char *const *)config->expected_hosts.at,
        .patience_us = PATIENCE_US,
        .log_bytes = KEEPER_LOG_BYTES,
        .merge_after_us = MERGE_AFTER_US,
        .merge_savings_bytes = MERGE_SAVINGS_BYTES,
        .max_old_bytes = MAX_OLD_BYTES,
    };
    cluster->node = node_new(&setup, instant_now());
    cluster->archive = archive_start(&(struct archive_setup){
        setup.reports, config->archive_bytes, cluster_switchboard(cluster), on_holding});
    store_start(cluster->store,
                &(struct store_hooks){cluster, on_committed, on_barrier, on_replayed, on_loaded,
                                      on_stored, on_compacted, on_alive});
}

static struct piece *describe(void *context)
{
    struct cluster *cluster = context;
    struct node_view view = node_view(cluster->node);
    struct store_status store;
    store_status(cluster->store, &store);
    struct key_reading key = key_file_last(cluster->transport->key_file);
    return launcher_describe(cluster->seat.node, &view, &store, &key);
}

static bool open_transport(struct cluster *cluster, struct error *error)
{
    bool is_open = cluster->config->launcher
                       ? relayed_open(&cluster->transport, cluster->config, &cluster->seat,
                                      (struct describer){describe, cluster}, error)
                       : direct_open(&cluster->transport, cluster->config, &cluster->seat, error);
    cluster->transport->traffic = &cluster->traffic;
    return is_open;
}

static bool all_could(struct cluster *cluster, bool could, const struct error *error)
{
    if (!could)
        log_error("%s", error->text);
    return cluster->transport->agree(cluster->transport, could);
}

static void *run(void *argument)
{
    struct cluster *cluster = argument;
    const struct cluster_hooks *hooks = &cluster->hooks;
    link_prepare_thread();
    struct error error;
    if (all_could(cluster,
                  open_transport(cluster, &error) &&
                      hooks->prepare(hooks->context, &cluster->seat, &error),
                  &error) &&
        all_could(cluster, hooks->open(hooks->context, &cluster->seat, &cluster->store, &error),
                  &error)) {
        start_node(cluster);
        hooks->joined(hooks->context);
        drive(cluster);
    } else {
        cluster->status = EXIT_FAILURE;
    }
    mailbox_close(&cluster->mailbox);
    hooks->leaving(hooks->context, cluster->status);
    cluster->transport->close(cluster->transport);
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
    if ((cluster->bell = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)) < 0)
        log_fatal("start the cluster's thread: %s", strerror(errno));
    mailbox_init(&cluster->mailbox, sizeof(struct cluster_letter), letter_free);
    return cluster;
}

void cluster_start(struct cluster *cluster)
{
    if (!cluster->config->launcher)
        job_prepare();
    cluster->thread = thread_start("cluster", run, cluster);
}

void cluster_count_traffic(const struct cluster *cluster, uint64_t *messages, uint64_t *bytes)
{
    *messages = cluster->traffic.messages;
    *bytes = cluster->traffic.bytes;
}

void cluster_drain(struct cluster *cluster)
{
    post(cluster, (struct cluster_letter){.kind = LETTER_DRAIN});
}

void cluster_stop_node(struct cluster *cluster)
{
    post(cluster, (struct cluster_letter){.kind = LETTER_STOP});
}

void cluster_set_condition(struct cluster *cluster, const Piece__Condition *condition)
{
    post(cluster, (struct cluster_letter){LETTER_CONDITION, .message = message_copy(condition)});
}

void cluster_expect(struct cluster *cluster, const config_names *hosts)
{
    struct cluster_letter letter = {.kind = LETTER_EXPECT};
    for (size_t i = 0; i < hosts->count; i++)
        vec_push(&letter.hosts, must_copy_string(hosts->at[i]));
    post(cluster, letter);
}

size_t cluster_old_bytes(const struct cluster *cluster)
{
    return cluster->old_bytes;
}

void cluster_expect_old(struct cluster *cluster, size_t bytes)
{
    cluster->old_bytes += bytes;
}

uint64_t cluster_ask_fresh(struct cluster *cluster)
{
    uint64_t ticket = ++cluster->ticket;
    eventfd_write(cluster->bell, 1);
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

bool cluster_stop(struct cluster *cluster)
{
    pthread_join(cluster->thread, NULL);
    if (!cluster->node)
        return true;
    store_stop(cluster->store, seal_free);
    return archive_stop(cluster->archive);
}

void cluster_free(struct cluster *cluster)
{
    if (cluster->store)
        store_close(cluster->store);
    mailbox_free(&cluster->mailbox); /* its letters hold snapshots */
    if (cluster->node)
        node_free(cluster->node);
    close(cluster->bell);
    seat_free(&cluster->seat);
    free(cluster);
}
