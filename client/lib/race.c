#include "client/lib/race.h"

#include <stdlib.h>

#include "client/lib/clock.h"

static void lose(struct race *race, struct connection *attempt)
{
    connection_close(attempt);
    if (race->result.failure != WELFORD_REFUSED)
        race->result = *attempt;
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
            race->result = *attempt;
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

bool race_sleep(struct race *race, const struct connection *rival, int64_t until_ms)
{
    int64_t deadline_ms = earlier(until_ms, race->deadline_ms);
    if (race->started < race->servers->count)
        deadline_ms = earlier(deadline_ms, race->widen_ms);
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

static enum io run(struct race *race)
{
    size_t count = race->servers->count;
    for (;;) {
        enum io io = advance(race);
        if (io == IO_DONE || (io == IO_FAILED && race->started == count))
            return io;
        if (io == IO_FAILED) {
            start_next(race);
        } else if (clock_now_ms() >= race->deadline_ms) {
            return time_out(race);
        } else if (race->started < count && clock_now_ms() >= race->widen_ms) {
            for (size_t more = race->started; more > 0 && race->started < count; more--)
                start_next(race);
            race->widen_ms = clock_now_ms() + race->turn_ms;
        } else {
            return IO_AGAIN;
        }
    }
}

void race_start(struct race *race, struct servers *servers, size_t first, int64_t deadline_ms)
{
    int64_t now_ms = clock_now_ms();
    /* A short timeout is shared out, so that every server gets its turn. */
    int64_t turn_ms = earlier((deadline_ms - now_ms) / (int64_t)servers->count, NEXT_SERVER_MS);
    *race = (struct race){.servers = servers,
                          .first = first,
                          .attempts = calloc(servers->count, sizeof *race->attempts),
                          .watches = calloc(servers->count + 1, sizeof *race->watches),
                          .deadline_ms = deadline_ms,
                          .turn_ms = turn_ms,
                          .widen_ms = now_ms + turn_ms};
    connection_init(&race->result);
    race->result.server = &servers->list[first];
}

enum io race_step(struct race *race, struct connection *result)
{
    enum io io =
        race->attempts && race->watches ? run(race) : connection_fail_for_memory(&race->result);
    if (io != IO_AGAIN) {
        *result = race->result;
        race_end(race);
    }
    return io;
}

void race_end(struct race *race)
{
    for (size_t i = 0; i < race->started; i++)
        connection_close(&race->attempts[i]);
    free(race->attempts);
    free(race->watches);
    *race = (struct race){0};
}
