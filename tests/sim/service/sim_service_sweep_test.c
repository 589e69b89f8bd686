/* The job ends after each event of a timeline in turn, in each way that it can end. Then some hosts
 * go on without the others, and in the end every batch must be counted once. */
#include "tests/sim/service/timeline.h"

enum ending {
    ALL_RELAYS_END,
    EACH_RELAY_IN_ITS_TIME,
    ONE_NODE_DIES,
    ALL_NODES_DIE,
    ENDINGS,
};

/* A timeline leads up to the job that is swept, which is over after `epochs` of its epochs. */
struct sweep {
    const char *hosts;
    struct launch *(*begin)(struct service *);
    size_t epochs;
};

static void end_job(struct launch *launch, enum ending ending)
{
    struct world *world = launch->service->world;
    int victim = (int)pick(world, (size_t)launch->size);
    for (int rank = 0; rank < launch->size; rank++) {
        if (ending == ALL_NODES_DIE || (ending == ONE_NODE_DIES && rank == victim))
            process_kill(launch->seats[rank].site);
        else if (ending != ONE_NODE_DIES)
            relay_end(&launch->seats[rank], ending == ALL_RELAYS_END ? 0 : 30 * MS);
    }
}

/* The hosts split in two at random, and each part tries a job. */
static void go_on_in_two_parts(struct service *service)
{
    char parts[2][MAX_SITES + 1] = {""};
    FOR_SITES (site, service) {
        char *part = parts[pick(service->world, 2)];
        part[strlen(part)] = site->host->name[0];
    }
    for (size_t i = 0; i < LENGTH(parts); i++) {
        if (!parts[i][0])
            continue;
        launcher_run(service, parts[i], USUALLY);
        push_on(service, parts[i]);
    }
    run_for(service->world, 4 * service->world->setup.interval_us);
}

/* Returns false once `steps` is past the end of the timeline. */
static bool end_after(const struct sweep *sweep, uint64_t seed, size_t steps, enum ending ending)
{
    struct world *world = timeline_world(seed);
    world->setup.interval_us = 30 * MS;
    world->setup.history = (struct tiers){2, {2, 3}, {20, 100}};
    struct service *service = service_new(world, sweep->hosts);
    struct launch *launch = sweep->begin(service);
    size_t last = size_max(launch->epochs.count, 1) + sweep->epochs;
    for (size_t step = 0; step < steps; step++)
        world_step(world, INT64_MAX);
    bool is_within = launch->epochs.count < last;

    /* What follows differs from one step to the next. */
    world->random += steps * ENDINGS + ending;
    trace(world, "the job ends after %zu steps, in the way %d", steps, ending);
    end_job(launch, ending);
    run_for(world, 40 * MS);
    go_on_in_two_parts(service);
    end_exact(service);
    return is_within;
}

static void run_sweep(struct sweep sweep)
{
    FOR_SEEDS (seed, 2) {
        for (enum ending ending = 0; ending < ENDINGS; ending++) {
            size_t steps = 0;
            while (end_after(&sweep, seed, steps, ending))
                steps++;
            assert_true(steps > 50);
        }
    }
}

static struct launch *begin_founding(struct service *service)
{
    struct launch *launch = launcher_launch(service, "acd", USUALLY);
    push_on(service, "acd");
    return launch;
}

TEST(the_founding_of_a_cluster)
{
    run_sweep((struct sweep){"abcd", begin_founding, .epochs = 2});
}

/* While a and d are away, series are deleted and others take their ids. Both have samples waiting
 * under the old ids. */
static struct launch *begin_reload(struct service *service)
{
    serve(service, "abcd");
    push_and_trim(service, "ad");
    serve(service, "bc");
    push_and_wait(service, "ad");
    process_delete(site_of(service, 'b')->process, ALL_SHARED);
    run_until(service->world, SEEN(service, DELETE_CONFIRMED) == 1);
    push_and_wait(service, "bcc");
    struct launch *launch = launcher_launch(service, "adcb", USUALLY);
    push_on(service, "abcd");
    return launch;
}

TEST(a_join_with_a_reload)
{
    run_sweep((struct sweep){"abcd", begin_reload, .epochs = 3});
}

static struct launch *begin_growth(struct service *service)
{
    serve(service, "ab");
    push_and_trim(service, "ab");
    struct launch *launch = launcher_launch(service, "abc", USUALLY);
    push_on(service, "abc");
    return launch;
}

TEST(growth_from_one_voter_to_three)
{
    run_sweep((struct sweep){"abc", begin_growth, .epochs = 3});
}

static struct launch *begin_replacement(struct service *service)
{
    serve(service, "abcd");
    serve(service, "ab");
    push_and_trim(service, "ab");
    struct launch *launch =
        launcher_launch(service, "abd", (struct launch_options){.replace_voter = 'b'});
    push_on(service, "abcd");
    return launch;
}

TEST(the_replacement_of_a_voter)
{
    run_sweep((struct sweep){"abcd", begin_replacement, .epochs = 3});
}

static struct launch *begin_deletes(struct service *service)
{
    struct launch *launch = serve(service, "abcd");
    push_and_wait(service, "abcd");
    process_delete(site_of(service, 'd')->process, 0);
    process_delete(site_of(service, 'a')->process, ALL_SHARED);
    push_on(service, "abcd");
    rank_ask_fresh(rank_at(service, 'c'));
    return launch;
}

TEST(rounds_with_deletes)
{
    run_sweep((struct sweep){"abcd", begin_deletes, .epochs = 5});
}

int main(int argc, char **argv)
{
    (void)argc;
    const struct CMUnitTest tests[] = {
        SIM_TEST(the_founding_of_a_cluster),
        SIM_TEST(a_join_with_a_reload),
        SIM_TEST(growth_from_one_voter_to_three),
        SIM_TEST(the_replacement_of_a_voter),
        SIM_TEST(rounds_with_deletes),
    };
    return SIM_RUN(tests, argv);
}
