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

static double share_of(const struct window *window, double ms)
{
    int64_t span_ms = window_length_ms(window);
    return span_ms > 0 ? fmin(ms / (double)span_ms, 1) : 1;
}

struct presence presence_read(const struct window *window, struct arena *arena)
{
    const Piece__Roster *roster = coverage_read_roster(window->snapshot, arena);
    struct presence presence = {window, ARENA_ARRAY(arena, struct node_presence, roster->n_members),
                                roster->n_members};
    struct time_span span = window_span(window);
    for (size_t i = 0; i < roster->n_members; i++) {
        const Piece__Member *member = roster->members[i];
        presence.nodes[i] = (struct node_presence){
            text_of(member->name), share_of(window, coverage_taking_ms(member, span)),
            member->present && !member_is_late(member) && i + 1 != window->snapshot->awaited};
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

/* A series with no sample before the window began within the first bucket that has any. It is known
 * to have been there from that bucket's end. */
static double share_since_first(const struct window *window, struct tenure tenure)
{
    if (tenure.is_older)
        return 1;
    int64_t end_ms = window_span(window).to_ms;
    return fmax(share_of(window, (double)(end_ms - int64_min(tenure.since_ms, end_ms))),
                MIN_SHARE_SINCE_FIRST);
}

double presence_of_series(const struct presence *presence, const struct walk *walk)
{
    const struct window *window = presence->window;
    struct tenure tenure = walk_tenure(walk);
    double share = share_since_first(window, tenure);
    const struct node_presence *node = presence_find(presence, key_view(walk->key));
    if (node)
        share = fmin(share, node->share);
    /* A series with samples was there for a moment, whatever is known of its node. */
    return tenure.since_ms < INT64_MAX || window->whole ? fmax(share, share_of(window, 1)) : share;
}
