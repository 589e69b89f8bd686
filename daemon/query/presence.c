#include "daemon/query/presence.h"

#include "daemon/query/coverage.h"
#include "proto/key.h"

/* A rare counter begins with its first increment, long after its program did. Were its share next
 * to 0, its few errors would excuse any number on another host. */
#define MIN_SHARE_SINCE_FIRST (1.0 / 32)

static int by_name(const void *a, const void *b)
{
    const struct node_presence *first = a, *second = b;
    return text_compare(first->name, second->name);
}

struct presence presence_read(const struct window *window, struct arena *arena)
{
    const Piece__Roster *roster = coverage_read_roster(window->snapshot, arena);
    struct presence presence = {window, ARENA_ARRAY(arena, struct node_presence, roster->n_members),
                                roster->n_members, .end_ms = INT64_MIN};
    for (size_t i = 0; i < roster->n_members; i++) {
        const Piece__Member *member = roster->members[i];
        presence.nodes[i] = (struct node_presence){text_of(member->name), member,
                                                   member->present && !member_is_late(member) &&
                                                       i + 1 != window->snapshot->awaited};
    }
    qsort(presence.nodes, presence.count, sizeof *presence.nodes, by_name);
    return presence;
}

const struct node_presence *presence_find(const struct presence *presence, struct text key)
{
    struct node_presence wanted = {0};
    if (!key_find_tag(key, NODE_TAG, &wanted.name))
        return NULL;
    return bsearch(&wanted, presence->nodes, presence->count, sizeof wanted, by_name);
}

/* A summary has no time, and so may be from the window's end. */
struct stay presence_add(struct presence *presence, const struct walk *walk,
                         const struct moments *moments)
{
    struct text key = key_view(walk->key);
    struct stay stay = {walk_tenure(walk), INT64_MIN,
                        key_find_tag(key, NODE_TAG, &(struct text){0}),
                        presence_find(presence, key)};
    if (!moments_are_empty(moments))
        stay.end_ms =
            isnan(moments->last) ? INT64_MAX : span_of_us((int64_t)moments->last_us).to_ms;
    presence->end_ms = int64_max(presence->end_ms, stay.end_ms);
    presence->names_nodes |= stay.node != NULL;
    return stay;
}

/* Nothing is known of the nodes before the cluster began, so none counts as away then. */
static double taking_ms(const struct presence *presence, const struct stay *stay,
                        struct time_span span)
{
    int64_t known_ms = stay->node ? presence->window->snapshot->history.grid.began_ms : INT64_MAX;
    double unknown_ms = (double)int64_max(int64_min(span.to_ms, known_ms) - span.from_ms, 0);
    span.from_ms = int64_max(span.from_ms, known_ms);
    return unknown_ms + (stay->node ? coverage_taking_ms(stay->node->member, span) : 0);
}

double presence_share(const struct presence *presence, const struct stay *stay)
{
    struct time_span all = window_span(presence->window);
    if (presence->end_ms > all.from_ms)
        all.to_ms = int64_min(all.to_ms, presence->end_ms);
    double all_ms = (double)(all.to_ms - all.from_ms);
    if (all_ms == 0)
        return 1;
    /* A node that has been forgotten has left, at some time after its last sample. */
    struct time_span own = all;
    if (stay->has_node_tag && !stay->node && presence->names_nodes)
        own.to_ms = int64_max(own.from_ms, int64_min(own.to_ms, stay->end_ms));
    double share = taking_ms(presence, stay, own) / all_ms;
    /* A series with no sample before the window began within the first bucket that has any. It is
     * known to have been there from that bucket's end. */
    own.from_ms = int64_max(own.from_ms, int64_min(own.to_ms, stay->tenure.since_ms));
    if (!stay->tenure.is_older)
        share = fmax(taking_ms(presence, stay, own) / all_ms, share * MIN_SHARE_SINCE_FIRST);
    /* A series with samples was there for a moment, whatever is known of its node. */
    return stay->end_ms > INT64_MIN ? fmax(share, 1 / all_ms) : share;
}
