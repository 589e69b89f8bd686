#include "client/lib/race.h"

#include <stdlib.h>

#include "client/lib/clock.h"

struct race {
    struct servers *servers;
    size_t first, started;
    struct connection *attempts; /* in the order of starting */
    struct pollfd *watches;
    struct connection *result;
};

static void lose(struct race *race, struct connection *attempt)
{
    connection_close(attempt);
    if (race->result->failure != WELFORD_REFUSED)
        *race->result = *attempt;
}

static void start_next(struct race *race)
{
    struct servers *servers = race->servers;
    struct server *server = &servers->list[(race->first + race->started) % servers->count];
    struct connection *attempt = &race->attempts[race->started++];
    Welford__Hello hello = WELFORD__HELLO__INIT;
    server_refresh(server);
    connection_init(attempt);
    connection_start(attempt, server, servers->cluster, &hello);
}

/* Returns IO_DONE if an attempt has won, and IO_FAILED if none is under way. */
static enum io advance(struct race *race)
{
    enum io outcome = IO_FAILED;
    for (size_t i = 0; i < race->started; i++) {
        struct connection *attempt = &race->attempts[i];
        if (attempt->state == CONNECTION_CLOSED)
            continue;
        Welford__Reply *reply;
        enum io io = connection_greet(attempt, &reply);
        if (io == IO_DONE) {
            welford__reply__free_unpacked(reply, NULL);
            *race->result = *attempt;
            connection_init(attempt);
            return IO_DONE;
        }
        if (io == IO_FAILED)
            lose(race, attempt);
        else
            outcome = IO_AGAIN;
    }
    return outcome;
}

/* Returns whether `rival` has input. */
static bool sleep_until(struct race *race, const struct connection *rival, int64_t deadline_ms)
{
    size_t watched = 0;
    if (rival)
        connection_watch(rival, false, &race->watches[watched++], &deadline_ms);
    for (size_t i = 0; i < race->started; i++)
        if (race->attempts[i].state != CONNECTION_CLOSED)
            connection_watch(&race->attempts[i], false, &race->watches[watched++], &deadline_ms);
    socket_sleep(race->watches, watched, deadline_ms);
    return rival && race->watches[0].revents;
}

static enum io time_out(struct race *race)
{
    for (size_t i = 0; i < race->started; i++)
        if (race->attempts[i].state != CONNECTION_CLOSED) {
            connection_time_out(&race->attempts[i]);
            lose(race, &race->attempts[i]);
        }
    return IO_FAILED;
}

static enum io run(struct race *race, const struct connection *rival, int64_t deadline_ms)
{
    size_t count = race->servers->count;
    /* A short timeout is shared out, so that every server gets its turn. */
    int64_t turn_ms = earlier((deadline_ms - clock_now_ms()) / (int64_t)count, NEXT_SERVER_MS);
    int64_t widen_ms = clock_now_ms() + turn_ms;
    start_next(race);
    for (;;) {
        enum io io = advance(race);
        if (io == IO_DONE || (io == IO_FAILED && race->started == count))
            return io;
        if (io == IO_FAILED) {
            start_next(race);
        } else if (clock_now_ms() >= deadline_ms) {
            return time_out(race);
        } else if (race->started < count && clock_now_ms() >= widen_ms) {
            for (size_t more = race->started; more > 0 && race->started < count; more--)
                start_next(race);
            widen_ms = clock_now_ms() + turn_ms;
        } else if (sleep_until(race, rival,
                               earlier(deadline_ms, race->started < count ? widen_ms : NEVER))) {
            return IO_AGAIN;
        }
    }
}

enum io race_run(struct servers *servers, size_t first, const struct connection *rival,
                 int64_t deadline_ms, struct connection *result)
{
    struct race race = {.servers = servers,
                        .first = first,
                        .attempts = calloc(servers->count, sizeof *race.attempts),
                        .watches = calloc(servers->count + 1, sizeof *race.watches),
                        .result = result};
    connection_init(result);
    result->server = &servers->list[first];
    enum io io = race.attempts && race.watches ? run(&race, rival, deadline_ms)
                                               : connection_fail_for_memory(result);
    for (size_t i = 0; i < race.started; i++)
        connection_close(&race.attempts[i]);
    free(race.attempts);
    free(race.watches);
    return io;
}
