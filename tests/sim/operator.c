#include "tests/sim/operator.h"

#include "tests/sim/ledger.h"

static bool has_keeper_of_last_settlement(const struct world *world)
{
    unsigned last = 0, last_with_state = 0;
    FOR_DISKS (disk, world) {
        last = disk->settled_job > last ? disk->settled_job : last;
        last_with_state = disk->roster && disk->settled_job > last_with_state ? disk->settled_job
                                                                              : last_with_state;
    }
    return last_with_state == last;
}

static void move_old_copy_aside(struct world *world)
{
    size_t size = strcspn(world->job.note, " ");
    for (size_t i = 0; i < world->hosts.count; i++) {
        for (int place = 0; place < HOST_MAX_RANKS; place++) {
            const struct disk *disk = world->hosts.at[i]->disks[place];
            if (!disk || !text_equal(text_of(disk->node), (struct text){world->job.note, size}))
                continue;
            check(ledger_was_restored(world, disk->id), "with no copy: %s", world->job.note);
            host_wipe(world, world->hosts.at[i], place);
        }
    }
}

static void move_foreign_stores_aside(struct world *world)
{
    uint64_t cluster = 0;
    FOR_DISKS (disk, world)
        cluster = cluster ? cluster : disk_cluster(disk);
    for (size_t i = 0; i < world->hosts.count; i++) {
        for (int place = 0; place < HOST_MAX_RANKS; place++) {
            const struct disk *disk = world->hosts.at[i]->disks[place];
            if (disk && disk->plan && disk_cluster(disk) != cluster)
                host_wipe(world, world->hosts.at[i], place);
        }
    }
}

enum start_flags operator_remedy(struct world *world)
{
    const char *note = world->job.note;
    bool is_rewound = ledger_is_rewound(world);
    if (strstr(note, "start once with --take-over to go on")) {
        REACH(world, REFUSED_NO_ROOT);
        check(!world->job.flags, "in spite of --take-over: %s", note);
        return TAKE_OVER;
    }
    if (strstr(note, "no keeper's store")) {
        REACH(world, REFUSED_NO_KEEPER);
        check(is_rewound || !has_keeper_of_last_settlement(world), "with a keeper: %s", note);
        return ACCEPT_LOSS;
    }
    if (strstr(note, "an old copy")) {
        REACH(world, REFUSED_OLD_COPY);
        move_old_copy_aside(world);
        return world->job.flags;
    }
    check(is_rewound, "with nothing gone back: %s", note);
    if (strstr(note, "another cluster's")) {
        REACH(world, REFUSED_FOREIGN);
        move_foreign_stores_aside(world);
        return 0;
    }
    if (strstr(note, "in two parts")) {
        REACH(world, REFUSED_TWO_PARTS);
        return ACCEPT_LOSS;
    }
    assert_contains(note, "Bring back a keeper with newer state");
    REACH(world, REFUSED_GAP);
    return ACCEPT_LOSS;
}

void operator_insist(struct world *world, const char *layout)
{
    enum start_flags flags = 0;
    for (int tries = 0; !job_start(world, layout, flags); tries++) {
        check(tries < 20, "no remedy helps: %s", world->job.note);
        flags = operator_remedy(world);
    }
}
