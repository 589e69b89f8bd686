#include "daemon/statsd/statsd.h"

#include <stdio.h>

#include "daemon/base/system.h"
#include "daemon/statsd/tcp.h"
#include "daemon/statsd/udp.h"

/* For each of TCP and UDP, so that senders that never pause cannot hold up a drain. */
#define DRAIN_READ_US 1000000

struct statsd_worker {
    struct statsd parser;
    struct statsd_node *node;
    const char *sender;
};

struct statsd_node *statsd_node_new(void)
{
    struct statsd_node *node = must_zalloc(sizeof *node);
    pthread_mutex_init(&node->gauges_lock, NULL);
    pthread_mutex_init(&node->bad_lines_lock, NULL);
    statsd_gauges_init(&node->gauges);
    return node;
}

void statsd_node_free(struct statsd_node *node)
{
    if (!node)
        return;
    statsd_udp_free(node->udp);
    statsd_gauges_free(&node->gauges);
    free(node);
}

static Welford__BadLine *describe_bad_line(const struct bad_line *bad, struct arena *arena)
{
    Welford__BadLine *described = arena_message(arena, &welford__bad_line__descriptor);
    described->line = arena_copy_string(arena, bad->text);
    described->sender = arena_copy_string(arena, bad->sender);
    described->reason = bad->error.reason;
    described->message = arena_copy_string(arena, bad->error.text);
    return described;
}

Welford__Statsd *statsd_node_describe(struct statsd_node *node, struct arena *arena)
{
    Welford__Statsd *statsd = arena_message(arena, &welford__statsd__descriptor);
    statsd->address = node->address;
    statsd->dropped_datagrams = node->udp ? statsd_udp_count_drops(node->udp) : 0;
    statsd->bad_lines = ARENA_ARRAY(arena, Welford__BadLine *, STATSD_BAD_LINES_KEPT);
    pthread_mutex_lock(&node->bad_lines_lock);
    uint64_t end = node->bad_line_count;
    for (uint64_t i = end - size_min(end, STATSD_BAD_LINES_KEPT); i < end; i++)
        statsd->bad_lines[statsd->n_bad_lines++] =
            describe_bad_line(&node->bad_lines[i % STATSD_BAD_LINES_KEPT], arena);
    pthread_mutex_unlock(&node->bad_lines_lock);
    return statsd;
}

static void lend_gauges(struct statsd *parser)
{
    struct statsd_node *node = OWNER_OF(parser, struct statsd_worker, parser)->node;
    pthread_mutex_lock(&node->gauges_lock);
    statsd_add_gauges(parser, &node->gauges);
    pthread_mutex_unlock(&node->gauges_lock);
}

static void restore_gauges(void *context, uint64_t number, struct piece *piece)
{
    (void)number;
    statsd_gauges_restore(&((struct statsd_node *)context)->gauges, piece);
    piece_release(piece);
}

static void save_gauges(void *context, struct seal *const *seals, size_t count, bool all,
                        struct pieces *out)
{
    struct statsd_node *node = context;
    pthread_mutex_lock(&node->gauges_lock);
    for (size_t i = 0; i < count; i++)
        statsd_gauges_note_seal(&node->gauges, seals[i]);
    statsd_gauges_save(&node->gauges, all, out);
    pthread_mutex_unlock(&node->gauges_lock);
}

bool statsd_node_store_gauges(struct statsd_node *node, struct store *store, struct error *error)
{
    struct store_status status;
    store_status(store, &status);
    node->gauges.is_stored = status.path != NULL;
    return store_open_readings(store, (struct readings_hooks){node, restore_gauges, save_gauges},
                               error);
}

static void keep_bad_line(struct statsd *parser, struct text line, const struct error *error)
{
    const struct statsd_worker *own = OWNER_OF(parser, struct statsd_worker, parser);
    struct statsd_node *node = own->node;
    pthread_mutex_lock(&node->bad_lines_lock);
    struct bad_line *bad = &node->bad_lines[node->bad_line_count++ % STATSD_BAD_LINES_KEPT];
    text_escape(line, bad->text, sizeof bad->text);
    snprintf(bad->sender, sizeof bad->sender, "%s", own->sender);
    bad->error = *error;
    pthread_mutex_unlock(&node->bad_lines_lock);
}

struct statsd *statsd_parser(struct worker *worker, const char *sender)
{
    static const struct statsd_hooks hooks = {lend_gauges, keep_bad_line};
    if (!worker->statsd) {
        worker->statsd = must_zalloc(sizeof *worker->statsd);
        worker->statsd->node = worker->service->statsd;
        const struct config *config = worker->service->config;
        statsd_init(&worker->statsd->parser, &worker->intake, statsd_scanner_choose(config->fold),
                    &hooks);
        worker->statsd->parser.gauge_signs = config->statsd_signed_gauges;
        worker->statsd->parser.worker = worker->number;
    }
    worker->statsd->sender = sender;
    worker->statsd->parser.is_repeatable = false;
    worker_set_time(worker);
    return &worker->statsd->parser;
}

static struct statsd_udp *udp_of(const struct worker *worker)
{
    return worker->number == 0 ? worker->service->statsd->udp : NULL;
}

void statsd_worker_start(struct worker *worker)
{
    if (udp_of(worker))
        statsd_udp_start(udp_of(worker), worker);
}

void statsd_worker_tick(struct worker *worker)
{
    if (worker->statsd)
        statsd_cache_sweep(&worker->statsd->parser.cache, &worker->intake);
}

void statsd_worker_drain(struct worker *worker)
{
    if (udp_of(worker))
        statsd_udp_drain(udp_of(worker), clock_monotonic_us() + DRAIN_READ_US);
    statsd_tcp_drain(worker, clock_monotonic_us() + DRAIN_READ_US);
}

void statsd_worker_free(struct worker *worker)
{
    if (worker->statsd)
        statsd_free(&worker->statsd->parser);
    free(worker->statsd);
}
