#include "client/lib/handle.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "client/lib/clock.h"

#define BUFFER_MAX_AGE_MS 100
#define DEFAULT_RETRY_MS 60000
#define DEFAULT_WINDOW_BYTES ((size_t)32 << 20)
/* Holds what a program pushes at 20 million doubles a second while a silent server is found out. */
#define FAILOVER_WINDOW_BYTES ((size_t)256 << 20)
#define WINDOW_MIN_BYTES ((size_t)1 << 20)

uint64_t handle_forks;
static bool counting_forks;

static void count_fork(void)
{
    handle_forks++;
}

/* A handle detects a fork by this count, because comparing getpid would cost a system call in every
 * push. */
static void start_counting_forks(void)
{
    counting_forks = pthread_atfork(NULL, NULL, count_fork) == 0;
}

welford_status handle_unusable(welford *handle)
{
    if (!handle)
        return WELFORD_INVALID;
    if (handle->open_failure)
        return handle->open_failure;
    return handle_fail(handle, WELFORD_FORKED, REASON(BAD_REQUEST),
                       "the handle was opened before a fork: open another in this process");
}

const char *welford_version(void)
{
    return WELFORD_VERSION;
}

static const char *environment(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* Pushes that may not block need space to outlast a failover, or they would be refused. */
static void size_for_failover(welford *handle)
{
    bool is_needed = handle->servers.count > 1 && handle->block_ms == 0 && !handle->window_is_set;
    handle->window.failover_bytes = is_needed ? FAILOVER_WINDOW_BYTES : 0;
}

/* No series that was used after a stranded batch gives its id away until that batch is settled. A
 * push that may block needs the space for those too, or it would wait for the failed server. */
size_t handle_max_released_bytes(const welford *handle)
{
    size_t bytes = window_limit_bytes(&handle->window);
    bool stretches = handle->window.stranded_bytes > 0 && !handle->window_is_set;
    return stretches && bytes < FAILOVER_WINDOW_BYTES ? FAILOVER_WINDOW_BYTES : bytes;
}

static welford_status configure(welford *handle, const char *servers)
{
    bool given = servers && *servers;
    if (!given)
        servers = environment("WELFORD_SERVER");
    welford_status status =
        servers_parse(&handle->servers, servers ? servers : DEFAULT_SERVER, &handle->error);
    if (status != WELFORD_OK) {
        if (!given)
            error_prefix(&handle->error, "WELFORD_SERVER");
        return status;
    }
    struct stream_context context = {.servers = &handle->servers,
                                     .registry = &handle->registry,
                                     .window = &handle->window,
                                     .tally = &handle->tally};
    if (!route_init(&handle->route, context))
        return handle_fail_for_memory(handle);
    route_set_retry_ms(&handle->route, DEFAULT_RETRY_MS);
    size_for_failover(handle);
    if (!credentials_from_environment(&handle->servers.credentials, &handle->error))
        return WELFORD_INVALID;
    status = welford_set_cluster(handle, environment("WELFORD_CLUSTER"));
    if (status != WELFORD_OK)
        error_prefix(&handle->error, "WELFORD_CLUSTER");
    return status;
}

welford_status welford_open(const char *servers, welford **opened)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!opened)
        return WELFORD_INVALID;
    pthread_once(&once, start_counting_forks);
    welford *handle = *opened = counting_forks ? calloc(1, sizeof *handle) : NULL;
    if (!handle)
        return WELFORD_NO_MEMORY;
    handle->forks = handle_forks;
    handle->registry = REGISTRY_EMPTY;
    handle->window.max_bytes = DEFAULT_WINDOW_BYTES;
    connection_init(&handle->questions);
    connection_init(&handle->started_connection);
    handle->open_failure = buffer_init(&handle->buffer, &handle->registry, &handle->window)
                               ? configure(handle, servers)
                               : handle_fail_for_memory(handle);
    if (handle->open_failure)
        handle->forks = UINT64_MAX;
    return handle->open_failure;
}

welford_status welford_close(welford *handle, int timeout_ms)
{
    if (!handle)
        return WELFORD_OK;
    welford_status status = WELFORD_OK;
    if (handle_is_usable(handle)) {
        status = welford_flush(handle, timeout_ms);
        route_finish(&handle->route);
    }
    route_free(&handle->route);
    welford_ask_stop(handle);
    connection_close(&handle->questions);
    buffer_free(&handle->buffer);
    free(handle->invalid.reports);
    window_free(&handle->window);
    registry_free(&handle->registry);
    servers_free(&handle->servers);
    free(handle);
    return status;
}

const char *welford_error(const welford *handle)
{
    return handle ? handle->error.text : "there is no handle: it is NULL, or memory ran out";
}

welford_status welford_set_cluster(welford *handle, const char *cluster)
{
    if (!handle_is_usable(handle))
        return handle_unusable(handle);
    struct text name = text_of(cluster ? cluster : "");
    const char *fault =
        name.size > CLUSTER_MAX_BYTES ? "is longer than 255 bytes" : text_fault(name);
    if (fault)
        return handle_fail(handle, WELFORD_INVALID, REASON(BAD_REQUEST),
                           "the cluster name \"%s\" %s", TEXT_EXCERPT(name), fault);
    memcpy(handle->servers.cluster, name.data, name.size + 1);
    connection_close(&handle->questions);
    return WELFORD_OK;
}

welford_status welford_set_tls(welford *handle, const char *ca_file)
{
    if (!handle_is_usable(handle))
        return handle_unusable(handle);
    if (route_is_connected(&handle->route) || inquiry_is_open(&handle->started))
        return handle_fail(handle, WELFORD_INVALID, REASON(BAD_REQUEST),
                           "the handle is already connected: set TLS before the first push");
    connection_close(&handle->questions);
    return credentials_trust(&handle->servers.credentials, ca_file, &handle->error)
               ? WELFORD_OK
               : WELFORD_INVALID;
}

welford_status welford_set_token_file(welford *handle, const char *token_file)
{
    if (!handle_is_usable(handle))
        return handle_unusable(handle);
    if (!token_file)
        return handle_fail(handle, WELFORD_INVALID, REASON(BAD_REQUEST), "the token file is NULL");
    connection_close(&handle->questions);
    return credentials_read_token(&handle->servers.credentials, token_file, &handle->error)
               ? WELFORD_OK
               : WELFORD_INVALID;
}

welford_status welford_set_block_ms(welford *handle, int block_ms)
{
    if (!handle_is_usable(handle))
        return handle_unusable(handle);
    handle->block_ms = block_ms;
    size_for_failover(handle);
    return WELFORD_OK;
}

welford_status welford_set_retry_ms(welford *handle, int retry_ms)
{
    if (!handle_is_usable(handle))
        return handle_unusable(handle);
    route_set_retry_ms(&handle->route, retry_ms);
    return WELFORD_OK;
}

welford_status welford_set_window_bytes(welford *handle, size_t window_bytes)
{
    if (!handle_is_usable(handle))
        return handle_unusable(handle);
    if (window_bytes < WINDOW_MIN_BYTES)
        return handle_fail(handle, WELFORD_INVALID, REASON(BAD_REQUEST),
                           "a window of %zu bytes is below the least, 1 MiB", window_bytes);
    handle->window.max_bytes = window_bytes;
    handle->window_is_set = true;
    size_for_failover(handle);
    return WELFORD_OK;
}

bool welford_is_durable(const welford *handle)
{
    return handle && !handle->open_failure && route_leader(&handle->route)->durable;
}

static bool has_unsealed(const welford *handle)
{
    return buffer_samples(&handle->buffer) > 0 || handle->invalid.size > 0;
}

welford_status handle_seal(welford *handle)
{
    while (has_unsealed(handle)) {
        if (!window_can_hold(&handle->window, 1))
            return WELFORD_FULL;
        if (!window_reserve(&handle->window, 1))
            return WELFORD_NO_MEMORY;
        if (buffer_samples(&handle->buffer) > 0)
            buffer_seal(&handle->buffer);
        else
            invalid_seal(handle);
    }
    return WELFORD_OK;
}

void handle_send(welford *handle)
{
    handle_seal(handle);
    route_step(&handle->route);
    handle->due_ms = clock_coarse_ms() + BUFFER_MAX_AGE_MS;
}

void handle_explain(welford *handle, reason_t reason, const char *text)
{
    const struct stream *stream = route_awaited(&handle->route);
    const struct connection *connection = &stream->connection;
    const char *server = stream->server->name;
    if (stream_is_open(stream))
        error_format(&handle->error, reason, "%s: waiting for %s to acknowledge", text, server);
    else if (connection->failure && connection->state != CONNECTION_GREETING)
        error_format(&handle->error, reason, "%s: %s", text, connection->error.text);
    else
        error_format(&handle->error, reason, "%s: %s has not answered yet", text, server);
}

static welford_status fail_as_route(welford *handle)
{
    const struct connection *connection = &route_last_resort(&handle->route)->connection;
    handle->error = connection->error;
    return connection->failure;
}

static welford_status drive(welford *handle, handle_goal_fn *goal, void *context,
                            int64_t deadline_ms)
{
    struct route *route = &handle->route;
    for (;;) {
        route_step(route);
        welford_status status = goal(handle, context);
        if (status != WELFORD_FULL)
            return status;
        if (route_is_exhausted(route))
            return fail_as_route(handle);
        if (clock_now_ms() >= deadline_ms)
            return WELFORD_TIMED_OUT;
        route_sleep(route, deadline_ms);
    }
}

welford_status handle_wait(welford *handle, handle_goal_fn *goal, void *context, int timeout_ms)
{
    welford_status status = goal(handle, context);
    if (status != WELFORD_FULL)
        return status;
    int64_t now_ms = clock_now_ms();
    route_begin_wait(&handle->route, timeout_ms != 0, now_ms);
    status = drive(handle, goal, context, deadline_after(now_ms, timeout_ms));
    route_end_wait(&handle->route);
    return status;
}

static welford_status is_connected(welford *handle, void *context __attribute__((unused)))
{
    if (stream_is_open(route_leader(&handle->route)))
        return WELFORD_OK;
    return route_all_have_failed(&handle->route) ? fail_as_route(handle) : WELFORD_FULL;
}

welford_status welford_connect(welford *handle, int timeout_ms)
{
    if (!handle_is_usable(handle))
        return handle_unusable(handle);
    route_hurry(&handle->route);
    welford_status status = handle_wait(handle, is_connected, NULL, timeout_ms);
    if (status == WELFORD_TIMED_OUT)
        handle_explain(handle, REASON(TIMED_OUT), "no connection in time");
    return status;
}

welford_status welford_poll(welford *handle)
{
    if (!handle_is_usable(handle))
        return handle_unusable(handle);
    if (has_unsealed(handle) && clock_coarse_ms() >= handle->due_ms)
        handle_send(handle);
    else if (handle->window.oldest)
        route_step(&handle->route);
    return route_is_exhausted(&handle->route) ? fail_as_route(handle) : WELFORD_OK;
}

static welford_status is_flushed(welford *handle, void *context __attribute__((unused)))
{
    if (handle_seal(handle) == WELFORD_NO_MEMORY)
        return handle_fail_for_memory(handle);
    return handle->window.oldest ? WELFORD_FULL : WELFORD_OK;
}

static const char *samples_were(uint64_t count)
{
    return count == 1 ? "sample was" : "samples were";
}

static welford_status report_losses(welford *handle)
{
    const struct tally *tally = &handle->tally;
    uint64_t count = tally->in_doubt - handle->reported_in_doubt;
    handle->reported_in_doubt = tally->in_doubt;
    if (count > 0)
        return handle_fail(handle, WELFORD_IN_DOUBT, REASON(FAILED),
                           "%" PRIu64 " %s sent on a stream that could not be resumed, and may or "
                           "may not have been counted",
                           count, samples_were(count));
    count = tally->refused_by_node - handle->reported_refused;
    handle->reported_refused = tally->refused_by_node;
    if (count > 0)
        return handle_fail(handle, WELFORD_REFUSED, tally->node_refusal.reason,
                           "%" PRIu64 " %s refused by the node: %s", count, samples_were(count),
                           tally->node_refusal.text);
    return WELFORD_OK;
}

welford_status welford_flush(welford *handle, int timeout_ms)
{
    if (!handle_is_usable(handle))
        return handle_unusable(handle);
    welford_status status = handle_wait(handle, is_flushed, NULL, timeout_ms);
    handle->due_ms = clock_coarse_ms() + BUFFER_MAX_AGE_MS;
    if (status == WELFORD_TIMED_OUT) {
        char text[80];
        uint64_t count = handle->window.samples + buffer_samples(&handle->buffer);
        if (count > 0)
            snprintf(text, sizeof text, "%" PRIu64 " %s not acknowledged in %d ms", count,
                     samples_were(count), timeout_ms);
        else
            snprintf(text, sizeof text, "a report of invalid values was not acknowledged in %d ms",
                     timeout_ms);
        handle_explain(handle, REASON(TIMED_OUT), text);
    }
    return status == WELFORD_OK ? report_losses(handle) : status;
}
