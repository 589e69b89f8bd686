#include "client/lib/route.h"

#include <stdlib.h>
#include <unistd.h>

#include "client/lib/clock.h"

bool route_init(struct route *route, struct stream_context context)
{
    size_t count = context.servers->count;
    *route = (struct route){.context = context,
                            .streams = calloc(count, sizeof *route->streams),
                            .watches = calloc(count, sizeof *route->watches)};
    if (!route->streams || !route->watches)
        return false;
    route->count = count;
    for (size_t i = 0; i < count; i++) {
        struct stream *stream = &route->streams[i];
        *stream = (struct stream){.context = &route->context,
                                  .server = &context.servers->list[i],
                                  .leads = i == 0,
                                  .retry.seed = (uint64_t)getpid() ^ (uintptr_t)stream};
        connection_init(&stream->connection);
    }
    return true;
}

void route_set_retry_ms(struct route *route, int retry_ms)
{
    for (size_t i = 0; i < route->count; i++)
        route->streams[i].retry.retry_ms = retry_ms;
}

void route_finish(struct route *route)
{
    for (size_t i = 0; i < route->count; i++)
        if (!route->streams[i].batches.first)
            stream_finish(&route->streams[i]);
}

void route_free(struct route *route)
{
    for (size_t i = 0; i < route->count; i++)
        connection_close(&route->streams[i].connection);
    free(route->streams);
    free(route->watches);
}

/* Returns the stream that is `place` after the leader. */
static struct stream *stream_at(const struct route *route, size_t place)
{
    return &route->streams[(route->leader + place) % route->count];
}

static bool leader_has_work(const struct route *route)
{
    return route->context.window->unsent.first || route_leader(route)->batches.first;
}

static bool is_wanted(const struct route *route, size_t place)
{
    return place == 0 ? route->context.awaited || leader_has_work(route) : place < route->reach;
}

static bool can_lead(const struct stream *stream, int64_t now_ms)
{
    return stream_is_open(stream) && now_ms < stream_stall_ms(stream);
}

/* Takes the stream at `place` into the search, if its turn has come. */
static void widen(struct route *route, size_t place, bool all_before_failed, int64_t now_ms)
{
    if (now_ms >= route->widen_ms) {
        route->reach = 2 * place < route->count ? 2 * place : route->count;
        route->widen_ms = now_ms + NEXT_SERVER_MS;
    } else if (all_before_failed) {
        route->reach++;
    }
    for (; place < route->reach; place++)
        retry_reconsider(&stream_at(route, place)->retry, now_ms);
}

/* A store may come back at another of the handle's addresses. If `found` has met a store for which
 * another stream's batches wait, the two swap their servers, so that the other can resume. */
static void swap_if_awaited(struct route *route, struct stream *found)
{
    for (size_t i = 0; i < route->count; i++) {
        struct stream *waiting = &route->streams[i];
        if (waiting != found && waiting->last_written && waiting->store_id == found->store_id) {
            struct server *server = found->server;
            stream_finish(found);
            stream_redirect(found, waiting->server);
            stream_redirect(waiting, server);
            return;
        }
    }
}

/* Steps each stream once. Returns whether the lead has moved. */
static bool step_all(struct route *route)
{
    /* The time is read before the replies, so that a pause of this process is no server's stall. */
    int64_t now_ms = clock_now_ms();
    struct stream *leader = route_leader(route);
    stream_step(leader, is_wanted(route, 0));
    if (can_lead(leader, now_ms) || !is_wanted(route, 0)) {
        route->reach = 0;
    } else if (route->reach == 0) {
        route->reach = 1;
        route->widen_ms = now_ms + NEXT_SERVER_MS;
    }

    bool all_failed = stream_is_open(leader) || leader->retry.has_failed;
    for (size_t place = 1; place < route->count; place++) {
        struct stream *stream = stream_at(route, place);
        if (place == route->reach)
            widen(route, place, all_failed, now_ms);
        stream_step(stream, is_wanted(route, place));
        if (stream_is_open(stream) && !stream->batches.first)
            swap_if_awaited(route, stream);
        if (route->reach > 0 && can_lead(stream, now_ms)) {
            stream_pass_lead(leader, stream);
            route->leader = (size_t)(stream - route->streams);
            route->reach = 0;
            return true;
        }
        all_failed &= stream_is_open(stream) || stream->retry.has_failed;
        /* A stream that has sent its Hello waits for the Welcome, so that it can say Goodbye.
         * Otherwise its node would remember it for a day. */
        if (!is_wanted(route, place) && !stream->batches.first &&
            (stream_is_open(stream) || stream->connection.state == CONNECTION_DIALLING))
            stream_finish(stream);
    }
    return false;
}

void route_step(struct route *route)
{
    for (size_t moves = 0; moves < route->count && step_all(route); moves++)
        continue;
    struct window *window = route->context.window;
    window->stranded_bytes =
        window->bytes - window->unsent.bytes - route_leader(route)->batches.bytes;
}

void route_sleep(struct route *route, int64_t deadline_ms)
{
    if (route->reach > 0 && route->reach < route->count)
        deadline_ms = earlier(deadline_ms, route->widen_ms);
    else if (route->reach == 0 && route->count > 1)
        deadline_ms = earlier(deadline_ms, stream_stall_ms(route_leader(route)));
    size_t watched = 0;
    for (size_t place = 0; place < route->count; place++) {
        struct pollfd *watch = &route->watches[watched];
        stream_watch(stream_at(route, place), is_wanted(route, place), watch, &deadline_ms);
        watched += watch->fd >= 0;
    }
    socket_sleep(route->watches, watched, deadline_ms);
}

void route_begin_wait(struct route *route, bool may_block, int64_t now_ms)
{
    /* While some server is still worth waiting for, the others keep their long pauses. */
    bool all_exhausted = route_is_exhausted(route);
    for (size_t i = 0; i < route->count; i++)
        if (all_exhausted || !route->streams[i].retry.exhausted)
            retry_begin_wait(&route->streams[i].retry, now_ms);
    route->context.awaited = true;
    route->context.may_block = may_block;
}

void route_end_wait(struct route *route)
{
    route->context.awaited = route->context.may_block = false;
}

void route_hurry(struct route *route)
{
    for (size_t i = 0; i < route->count; i++)
        retry_hurry(&route->streams[i].retry, clock_now_ms());
}

bool route_all_have_failed(const struct route *route)
{
    for (size_t i = 0; i < route->count; i++)
        if (!route->streams[i].retry.has_failed)
            return false;
    return true;
}

bool route_is_exhausted(const struct route *route)
{
    for (size_t i = 0; i < route->count; i++)
        if (!route->streams[i].retry.exhausted)
            return false;
    return true;
}

bool route_is_connected(const struct route *route)
{
    for (size_t i = 0; i < route->count; i++)
        if (route->streams[i].connection.state != CONNECTION_CLOSED)
            return true;
    return false;
}

const struct stream *route_last_resort(const struct route *route)
{
    return stream_at(route, route->count - 1);
}

const struct stream *route_awaited(const struct route *route)
{
    bool is_stuck = leader_has_work(route) && !can_lead(route_leader(route), clock_now_ms());
    for (size_t i = 0; i < route->count && !is_stuck; i++)
        if (stream_is_stranded(&route->streams[i]))
            return &route->streams[i];
    return route_leader(route);
}
