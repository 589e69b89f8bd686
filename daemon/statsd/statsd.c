#include "daemon/statsd/statsd.h"

#include <stdio.h>
#include <strings.h>

#include "daemon/config/values.h"
#include "daemon/http/decoder.h"
#include "daemon/statsd/tcp.h"
#include "daemon/statsd/udp.h"

#define BAD_LINES_SHOWN 8

extern const struct protocol statsd_protocol;

struct statsd_settings {
    struct port port;
    enum gauge_signs gauge_signs;
};

struct bad_line {
    char text[256]; /* escaped */
    char sender[PEER_TEXT_SIZE];
    struct error error;
};

struct statsd_node {
    char address[ADDRESS_TEXT_SIZE]; /* empty while --statsd is off */
    struct statsd_udp *udp;          /* NULL while --statsd is off */

    pthread_mutex_t gauges_lock;
    struct statsd_gauges gauges;

    pthread_mutex_t bad_lines_lock;
    struct bad_line bad_lines[BAD_LINES_SHOWN]; /* the latest, as a ring */
    uint64_t bad_line_count;
};

struct statsd_worker {
    struct statsd parser;
    struct statsd_node *node;
    struct statsd_udp *udp; /* NULL unless this is the worker that reads the datagrams */
    const char *sender;
};

static struct statsd_worker *own_of(const struct worker *worker)
{
    return protocol_worker(&statsd_protocol, worker);
}

/* ---- Bad lines ---- */

static void record_bad_line(struct statsd *parser, struct text line, const struct error *error)
{
    const struct statsd_worker *own = OWNER_OF(parser, struct statsd_worker, parser);
    struct statsd_node *node = own->node;
    pthread_mutex_lock(&node->bad_lines_lock);
    struct bad_line *bad = &node->bad_lines[node->bad_line_count++ % BAD_LINES_SHOWN];
    text_escape(line, bad->text, sizeof bad->text);
    snprintf(bad->sender, sizeof bad->sender, "%s", own->sender);
    bad->error = *error;
    pthread_mutex_unlock(&node->bad_lines_lock);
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

static void describe(struct service *service, Welford__Status *status, struct arena *arena)
{
    struct statsd_node *node = protocol_node(&statsd_protocol, service);
    Welford__Statsd *statsd = status->statsd = arena_message(arena, &welford__statsd__descriptor);
    statsd->address = node->address;
    statsd->dropped_datagrams = node->udp ? statsd_udp_count_drops(node->udp) : 0;
    statsd->bad_lines = ARENA_ARRAY(arena, Welford__BadLine *, BAD_LINES_SHOWN);
    pthread_mutex_lock(&node->bad_lines_lock);
    uint64_t end = node->bad_line_count;
    for (uint64_t i = end - size_min(end, BAD_LINES_SHOWN); i < end; i++)
        statsd->bad_lines[statsd->n_bad_lines++] =
            describe_bad_line(&node->bad_lines[i % BAD_LINES_SHOWN], arena);
    pthread_mutex_unlock(&node->bad_lines_lock);
}

/* ---- The gauges' readings, which the workers share and the store keeps ---- */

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

/* ---- The node ---- */

static bool open_node(struct service *service, struct error *error)
{
    const struct statsd_settings *settings = protocol_settings(&statsd_protocol, service);
    struct statsd_node *node = protocol_node(&statsd_protocol, service);
    pthread_mutex_init(&node->gauges_lock, NULL);
    pthread_mutex_init(&node->bad_lines_lock, NULL);
    statsd_gauges_init(&node->gauges);
    node->gauges.is_stored = service->durable;
    if (settings->port.address.port != 0) {
        struct bound bound;
        if (!bind_all(&bound, SOCK_DGRAM, &settings->port, service, error))
            return false;
        memcpy(node->address, bound.address, sizeof bound.address);
        node->udp = statsd_udp_new(service, &bound);
    }
    return store_open_readings(service->store,
                               (struct readings_hooks){node, restore_gauges, save_gauges}, error);
}

static void close_node(struct service *service)
{
    struct statsd_node *node = protocol_node(&statsd_protocol, service);
    statsd_udp_free(node->udp);
    statsd_gauges_free(&node->gauges);
}

/* ---- A worker ---- */

static void start(struct worker *worker)
{
    static const struct statsd_hooks hooks = {lend_gauges, record_bad_line};
    const struct service *service = worker->service;
    const struct statsd_settings *settings = protocol_settings(&statsd_protocol, service);
    struct statsd_worker *own = own_of(worker);
    statsd_init(&own->parser, &worker->intake, statsd_scanner_choose(service->config->fold),
                &hooks);
    own->parser.gauge_signs = settings->gauge_signs;
    own->parser.worker = worker->number;
    own->node = protocol_node(&statsd_protocol, service);
    own->udp = worker->number == 0 ? own->node->udp : NULL;
    if (own->udp)
        statsd_udp_start(own->udp, worker);
}

static struct statsd *parser_for(struct worker *worker, const char *sender, bool is_repeatable)
{
    struct statsd_worker *own = own_of(worker);
    own->sender = sender;
    own->parser.is_repeatable = is_repeatable;
    return &own->parser;
}

struct statsd *statsd_parser(struct worker *worker, const char *sender)
{
    worker_set_time(worker);
    return parser_for(worker, sender, false);
}

static void decode(struct decoding *decoding, struct text slice)
{
    statsd_feed(parser_for(decoding->worker, decoding->sender, decoding->is_repeatable), slice);
}

static bool has_dated(struct decoding *decoding, struct text part, double unix_seconds)
{
    (void)decoding;
    return statsd_has_dated(part, unix_seconds);
}

static void sweep(struct worker *worker)
{
    statsd_cache_sweep(&own_of(worker)->parser.cache, &worker->intake);
}

static void drain(struct worker *worker)
{
    if (own_of(worker)->udp)
        statsd_udp_drain(own_of(worker)->udp, clock_monotonic_us() + WORKER_DRAIN_READ_US);
}

static void stop(struct worker *worker)
{
    statsd_free(&own_of(worker)->parser);
}

/* ---- Its row in the table of protocols ---- */

static bool parse_gauge_signs(const struct config_option *option, const char *text, void *field,
                              struct error *error)
{
    (void)option;
    static const char *const names[] = {
        [GAUGE_SIGNS_AUTO] = "auto",
        [GAUGE_SIGNS_DELTA] = "delta",
        [GAUGE_SIGNS_ABSOLUTE] = "absolute",
    };
    for (size_t i = 0; i < LENGTH(names); i++) {
        *(enum gauge_signs *)field = (enum gauge_signs)i;
        if (strcasecmp(text, names[i]) == 0)
            return true;
    }
    return error_set(error, REASON(BAD_REQUEST), "\"%s\" is not auto, delta or absolute",
                     TEXT_EXCERPT(text_of(text)));
}

static const struct value_type value_gauge_signs = {.parse = parse_gauge_signs};

static const struct config_option options[] = {
    {"statsd", "HOST:PORT", "take StatsD here, over TCP and UDP", &value_port_or_off,
     offsetof(struct statsd_settings, port), .by_default = "off"},
    {"statsd-signed-gauges", "HOW", "auto, delta or absolute: what a gauge's sign means",
     &value_gauge_signs, offsetof(struct statsd_settings, gauge_signs), .by_default = "auto"},
    {0},
};

static const struct decoder decoder = {
    .path = "/v1/push",
    .contents = "StatsD lines",
    .padding = STATSD_PADDING,
    .slice = decoder_slice_lines,
    .count = decoder_count_lines,
    .has_dated = has_dated,
    .decode = decode,
};

const struct protocol statsd_protocol = {
    .options = {"StatsD", options, sizeof(struct statsd_settings)},
    .node_size = sizeof(struct statsd_node),
    .worker_size = sizeof(struct statsd_worker),
    .connection = &statsd_tcp_hooks,
    .decoders = (const struct decoder *const[]){&decoder, NULL},
    .open = open_node,
    .describe = describe,
    .close = close_node,
    .start = start,
    .tick = sweep,
    .drain = drain,
    .stop = stop,
};
