/* Scraping as a protocol: its options, and the worker that adds each scrape's points. */
#include <errno.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/config/lines.h"
#include "daemon/config/values.h"
#include "daemon/scrape/parser/adding.h"
#include "daemon/scrape/scraper.h"
#include "daemon/server/backfill.h"
#include "daemon/server/protocol.h"
#include "daemon/server/status.h"

#define PASSED_OVER "only the first rank on a host scrapes. Give that rank these --scrape URLs"

extern const struct protocol scrape_protocol;

struct scrape_node {
    struct scraper *scraper; /* NULL if this node scrapes nothing */
    bool is_passed_over;     /* it has URLs, and its host's first rank has not the same */
};

/* Only the first worker uses it. */
struct scrape_worker {
    struct worker *worker;
    struct scraper *scraper;
    uv_async_t bell;
    struct task task;
    struct scrape *scrape; /* the one being added, or NULL */
    size_t added;          /* of its points */
    uint64_t delivery;
};

/* ---- Adding ---- */

static void add_slice(struct scrape_worker *own)
{
    struct worker *worker = own->worker;
    struct scrape *scrape = own->scrape;
    const char *sender = scrape->target->shown;
    if (own->added == 0)
        own->delivery = worker_begin_feed(worker, sender);
    else
        worker_resume_feed(worker, sender, own->delivery);
    worker->intake.refuses_old = backfill_is_full(worker);
    own->added = points_add(&scrape->points, own->added, &worker->feed);
    worker->intake.refuses_old = false;
    worker_took_unacknowledged(worker, sender);
    if (own->added == scrape->points.list.count) {
        scraper_release(own->scraper, scrape);
        own->scrape = NULL;
    }
}

static void on_turn(struct task *task)
{
    struct scrape_worker *own = OWNER_OF(task, struct scrape_worker, task);
    if (!own->scrape) {
        if (!(own->scrape = scraper_take(own->scraper)))
            return;
        own->added = 0;
    }
    add_slice(own);
    worker_schedule(own->worker, task, SOON);
}

static void on_bell(uv_async_t *bell)
{
    struct scrape_worker *own = OWNER_OF(bell, struct scrape_worker, bell);
    if (!own->worker->draining)
        worker_schedule(own->worker, &own->task, SOON);
}

/* ---- Hooks ---- */

static bool open_node(struct service *service, struct error *error)
{
    const struct scrape_settings *settings = protocol_settings(&scrape_protocol, service);
    struct scrape_node *node = protocol_node(&scrape_protocol, service);
    (void)error;
    if (settings->targets.count == 0)
        return true;
    if (service->seat->port_offset == 0)
        node->scraper = scraper_new(settings, service->seat->node);
    node->is_passed_over = seat_is_unlike_first(service->seat, "scrape");
    if (node->is_passed_over)
        log_warning(PASSED_OVER);
    return true;
}

static void describe(struct service *service, Welford__Status *status, struct arena *arena)
{
    const struct scrape_settings *settings = protocol_settings(&scrape_protocol, service);
    const struct scrape_node *node = protocol_node(&scrape_protocol, service);
    for (size_t i = 0; node->scraper && i < settings->targets.count; i++)
        scraper_describe(node->scraper, i, status_add_source(status, arena), arena);
    if (node->is_passed_over) {
        Welford__Source *source = status_add_source(status, arena);
        source->kind = "scrape";
        source->error = PASSED_OVER;
    }
}

static void close_node(struct service *service)
{
    const struct scrape_node *node = protocol_node(&scrape_protocol, service);
    if (node->scraper)
        scraper_free(node->scraper);
}

static void start(struct worker *worker)
{
    const struct scrape_node *node = protocol_node(&scrape_protocol, worker->service);
    struct scrape_worker *own = protocol_worker(&scrape_protocol, worker);
    if (!node->scraper || worker->number > 0 || worker->draining)
        return;
    own->worker = worker;
    own->scraper = node->scraper;
    own->task.run = on_turn;
    int code = uv_async_init(&worker->loop, &own->bell, on_bell);
    if (code < 0)
        log_fatal("start scraping: %s", uv_strerror(code));
    scraper_start(own->scraper, &own->bell);
}

static void stop(struct worker *worker)
{
    struct scrape_worker *own = protocol_worker(&scrape_protocol, worker);
    if (!own->scraper)
        return;
    scraper_stop(own->scraper);
    task_cancel(&own->task);
}

/* A scrape counts whole or not at all, so only the one that has been begun is finished. */
static void drain(struct worker *worker)
{
    struct scrape_worker *own = protocol_worker(&scrape_protocol, worker);
    stop(worker);
    while (own->scrape)
        add_slice(own);
}

/* ---- Options ---- */

/* NOLINTNEXTLINE(readability-non-const-parameter): a line_handler */
static bool take_password(void *field, char *line, unsigned number, struct error *error)
{
    (void)number;
    char **password = field;
    if (*password)
        return error_set(error, REASON(BAD_REQUEST), "the file must have only the password");
    *password = must_copy_string(line);
    return true;
}

static bool parse_password(const struct config_option *option, const char *path, void *field,
                           struct error *error)
{
    (void)option;
    return lines_read(path, take_password, field, error) &&
           (*(char **)field || error_set(error, REASON(BAD_REQUEST), "%s has no password",
                                         TEXT_EXCERPT(text_of(path))));
}

static void free_password(void *field)
{
    free(*(char **)field);
}

static const struct value_type value_password = {parse_password, free_password, NULL};

static bool check_settings(const void *own, struct error *error)
{
    const struct scrape_settings *settings = own;
    for (size_t i = 0; i < settings->targets.count; i++)
        if (settings->targets.at[i].user && !settings->password)
            return error_set(error, REASON(BAD_REQUEST),
                             "--scrape: %s has a user, and so needs --scrape-password",
                             TEXT_EXCERPT(text_of(settings->targets.at[i].shown)));
    return !settings->ca_file || access(settings->ca_file, R_OK) == 0 ||
           error_set(error, REASON(BAD_REQUEST), "--scrape-ca: %s: %s",
                     TEXT_EXCERPT(text_of(settings->ca_file)), strerror(errno));
}

#define FIELD(name) offsetof(struct scrape_settings, name)

static const struct config_option options[] = {
    {"scrape", "URL", "read an exporter on this host; repeatable", &value_targets, FIELD(targets),
     .repeatable = true},
    {"scrape-interval", "DURATION", "time between two scrapes", &value_duration, FIELD(interval_ms),
     .by_default = "10s"},
    {"scrape-timeout", "DURATION", "how long a scrape may take", &value_duration, FIELD(timeout_ms),
     .by_default = "10s"},
    {"scrape-only", "PATTERN", "keep only matching scraped names; repeatable", &value_patterns,
     FIELD(only), .repeatable = true},
    {"scrape-skip", "PATTERN", "leave out matching scraped names; repeatable", &value_patterns,
     FIELD(skip), .repeatable = true},
    {"scrape-ca", "FILE", "who signed the exporters' certificates", &value_path, FIELD(ca_file),
     .is_not_compared = true},
    {"scrape-password", "FILE", "has the password for URLs that name a user", &value_password,
     FIELD(password), .is_not_compared = true},
    {0},
};

const struct protocol scrape_protocol = {
    .options = {"scraping", options, sizeof(struct scrape_settings), .check = check_settings},
    .node_size = sizeof(struct scrape_node),
    .worker_size = sizeof(struct scrape_worker),
    .open = open_node,
    .describe = describe,
    .close = close_node,
    .start = start,
    .drain = drain,
    .stop = stop,
};
