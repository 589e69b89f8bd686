/* Takes the groups of one name to a comparison. It chooses the statistic, gives a counter its
 * zeros, and makes the estimates, a bounded amount at a time.
 *
 * Call lineup_begin, lineup_add for each series, lineup_close, lineup_estimate
 * until lineup_is_estimated, and lineup_judge. A lineup that is all zero may be ended. */
#pragma once

#include "daemon/query/compare.h"
#include "daemon/query/presence.h"
#include "daemon/query/select.h"

/* What a comparison asks for. */
struct criterion {
    Welford__Compare options; /* without `stat` */
    bool has_statistic;
    struct statistic statistic;
};

bool criterion_init(struct criterion *criterion, const Welford__Compare *compare,
                    struct error *error);

/* The statistic that is compared for series of this metric_type. */
struct statistic criterion_statistic(const struct criterion *criterion, struct text type);

struct group_stay {
    uint32_t group;
    struct stay stay;
};

struct lineup {
    const struct criterion *criterion;
    const struct grouping *grouping;
    struct groups *groups; /* the caller's; their `bytes` count the lineup's memory too */
    struct arena arena;
    struct presence presence;
    VEC(struct parts) parts;      /* of each group's series */
    VEC(struct group_stay) stays; /* of the series whose totals are compared */
    bool is_closed, is_judged;

    struct text type; /* the groups' metric_type; empty if they have none, or several */
    struct statistic statistic;
    size_t seen;                    /* how many groups have series; the rest are nodes with none */
    size_t estimated;               /* how many groups have had their turn */
    VEC(struct standing) standings; /* of those that have the statistic */
    size_t unknown;
    bool has_partial_sketch;
};

/* All four must outlast the lineup. */
void lineup_begin(struct lineup *lineup, const struct criterion *criterion,
                  const struct window *window, const struct grouping *grouping,
                  struct groups *groups);

/* Whether the walk's series, which has no samples in the window, takes part as a 0. */
bool lineup_takes_idle(const struct lineup *lineup, const struct walk *walk);

/* As groups_add, for the walk's series. Sets `*buckets_read` if it reads any. */
size_t lineup_add(struct lineup *lineup, struct text key, struct group *series,
                  const struct walk *walk, size_t *buckets_read);

/* Ends the adding, and adds a 0 for each reporting node that `selector` matches and that has no
 * counter. Fails if the groups are of different types. */
bool lineup_close(struct lineup *lineup, const struct selector *selector, struct error *error);

/* Makes the next group's estimate. Returns the size of the sketch that it read. */
size_t lineup_estimate(struct lineup *lineup);

static inline bool lineup_is_estimated(const struct lineup *lineup)
{
    return lineup->estimated == lineup->groups->list.count;
}

/* Fills `comparison`, which lives in `arena`, and sorts the standings. Fails if there are groups,
 * and none has the statistic. */
bool lineup_judge(struct lineup *lineup, Welford__Comparison *comparison, struct arena *arena,
                  struct error *error);

void lineup_end(struct lineup *lineup);
