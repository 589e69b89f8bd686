#include "daemon/tree/voters.h"

static void add(struct voters *voters, char *name, uint64_t store)
{
    Piece__Voter *voter = &voters->at[voters->count++];
    piece__voter__init(voter);
    voter->name = name;
    voter->store = store;
}

static void add_member(struct voters *voters, const Piece__Member *member)
{
    add(voters, member->name, member->durable ? member->store : 0);
}

struct voters voters_of(Piece__Voter *const *list, size_t count)
{
    struct voters voters = {0};
    for (size_t i = 0; i < size_min(count, MAX_VOTERS); i++)
        add(&voters, list[i]->name, list[i]->store);
    return voters;
}

struct voters voters_of_settlement(const Piece__Settlement *settlement)
{
    struct voters voters = voters_of(settlement->voters, settlement->n_voters);
    if (voters.count == 0)
        add(&voters, settlement->root_node, settlement->root_store);
    return voters;
}

const Piece__Voter *voters_find(const struct voters *voters, const char *name)
{
    for (size_t i = 0; i < voters->count; i++)
        if (strcmp(voters->at[i].name, name) == 0)
            return &voters->at[i];
    return NULL;
}

bool voters_equal(const struct voters *a, const struct voters *b)
{
    for (size_t i = 0; i < a->count; i++) {
        const Piece__Voter *other = voters_find(b, a->at[i].name);
        if (!other || other->store != a->at[i].store)
            return false;
    }
    return a->count == b->count;
}

/* In a cluster with disks, only a node with a sound one may become a voter. */
static bool is_fit(const struct roster *roster, const Piece__Member *member)
{
    return member->present && !member_is_late(member) &&
           member->durable == roster->members.at[0]->durable;
}

/* The root's host has launched this job, whatever it says of itself. */
static bool is_candidate(const struct roster *roster, size_t place, const char *replaced)
{
    const Piece__Member *member = roster->members.at[place];
    return is_fit(roster, member) && (place == 0 || member->health->can_launch) &&
           strcmp(member->name, replaced) != 0;
}

/* Adds candidates, by rank, until there are `count` voters. */
static struct voters fill(struct voters voters, size_t count, const struct roster *roster,
                          const char *replaced)
{
    for (size_t i = 0; i < roster->members.count && voters.count < count; i++)
        if (is_candidate(roster, i, replaced) && !voters_find(&voters, roster->members.at[i]->name))
            add_member(&voters, roster->members.at[i]);
    return voters;
}

/* The voters that stay: all but the one that is replaced, and those that were forgotten. A host
 * that is back with a new store takes its own old place. */
static struct voters keep(const struct roster *roster, const struct voters *current,
                          const char *replaced)
{
    struct voters kept = {0};
    for (size_t i = 0; i < current->count; i++) {
        const Piece__Voter *voter = &current->at[i];
        ptrdiff_t place = roster_find(roster, text_of(voter->name));
        if (place < 0 || strcmp(voter->name, replaced) == 0)
            continue;
        if (is_fit(roster, roster->members.at[place]))
            add_member(&kept, roster->members.at[place]);
        else
            add(&kept, voter->name, voter->store);
    }
    return kept;
}

struct voters voters_choose(const struct roster *roster, const struct voters *current,
                            const char *replaced)
{
    struct voters kept = keep(roster, current, replaced);
    struct voters filled = fill(kept, MAX_VOTERS, roster, replaced);
    if (filled.count == MAX_VOTERS)
        return filled;
    if (kept.count == current->count && kept.count > 0)
        return kept;
    /* Three voters, of which one is gone, bear as much as one voter. So they shrink only with the
     * cluster. */
    if (current->count == MAX_VOTERS && roster->members.count >= MAX_VOTERS)
        return *current;
    struct voters one = fill((struct voters){0}, 1, roster, replaced);
    return one.count > 0 ? one : *current;
}

bool voters_would_change(const struct roster *roster)
{
    struct voters current = voters_of(roster->rest->voters, roster->rest->n_voters);
    struct voters chosen = voters_choose(roster, &current, "");
    return !voters_equal(&current, &chosen);
}
