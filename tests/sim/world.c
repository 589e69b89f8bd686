#include "tests/sim/world.h"

#include <stdio.h>

#include "tests/sim/chronicle.h"
#include "tests/sim/client.h"
#include "tests/sim/ledger.h"
#include "tests/sim/rank.h"

struct world *world_new(uint64_t seed)
{
    seed_begin(seed);
    struct world *world = must_zalloc(sizeof *world);
    world->setup = (struct world_setup){.interval_us = 100 * MS,
                                        .stall_timeout_us = 4 * SECOND,
                                        .network_us = 10 * MS,
                                        .disk_us = 10 * MS,
                                        .wall_skew_us = SECOND,
                                        .history_bytes = SIZE_MAX,
                                        .log_bytes = 1024,
                                        .patience_us = 500 * MS,
                                        .merge_after_us = 50 * MS,
                                        .series = 3,
                                        .batch_samples = 48,
                                        .receipts = true};
    world->random = seed;
    world->tracing = getenv("WELFORD_TRACE") != NULL;
    world->wall_offset_ms = INT64_C(1800000000000);
    world->ledger = ledger_new();
    world->chronicle = chronicle_new();
    for (size_t i = 0; i < sizeof index_secret; i++)
        index_secret[i] = (uint8_t)random_next(&world->random);
    return world;
}

void world_free(struct world *world)
{
    job_kill(world);
    for (size_t i = 0; i < world->hosts.count; i++) {
        for (int place = 0; place < HOST_MAX_RANKS; place++)
            disk_free(world->hosts.at[i]->disks[place]);
        free(world->hosts.at[i]);
    }
    for (size_t i = 0; i < world->clients.count; i++)
        client_free(world->clients.at[i]);
    vec_free(&world->hosts);
    vec_free(&world->clients);
    ledger_free(world->ledger);
    chronicle_free(world->chronicle);
    free(world);
    seed_end();
}

void world_print(const struct world *world, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%10.6f  ", (double)now_us(world) / SECOND);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
}

struct host *world_host(struct world *world, size_t number)
{
    while (world->hosts.count <= number) {
        struct host *host = must_zalloc(sizeof *host);
        if (world->hosts.count < 26)
            host->name[0] = (char)('a' + world->hosts.count);
        else
            snprintf(host->name, sizeof host->name, "h%zu", world->hosts.count);
        vec_push(&world->hosts, host);
    }
    return world->hosts.at[number];
}

int64_t world_delay(struct world *world, int64_t most_us)
{
    return pick(world, (size_t)(one_in(world, 8) ? most_us : most_us / 10) + 1);
}

void world_after(struct world *world, int64_t delay_us, struct event event)
{
    events_add(&world->events, now_us(world) + delay_us, event);
}

void world_clear(struct world *world)
{
    events_clear(&world->events);
    for (size_t i = 0; i < world->connections.count; i++)
        connection_free(world->connections.at[i]);
    vec_free(&world->connections);
}

bool world_step(struct world *world, int64_t until_us)
{
    struct event event;
    if (!events_take(&world->events, until_us, &event))
        return false;
    if (event.rank && event.rank->state == RANK_STOPPED) {
        vec_push(&event.rank->waiting, event);
        return true;
    }
    if (!event.rank || event.rank->state == RANK_RUNNING)
        event.run(world, &event);
    piece_release(event.piece);
    return true;
}

void run_for(struct world *world, int64_t duration_us)
{
    int64_t until_us = now_us(world) + duration_us;
    while (world_step(world, until_us))
        continue;
    world->events.now_us = until_us;
}
