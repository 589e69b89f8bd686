/* The options that choose and group series, which several commands share, and their query. */
#pragma once

#include "client/cli/command.h"
#include "proto/text.h"

struct selection {
    struct string_list tags, by, quantiles;
    bool fresh, merge, timeline, histogram;
    int64_t window_ms; /* negative unless given */
};

extern struct selection selection;

/* Rows for a command's table of options. */
/* clang-format off */
#define OPTION_TAG \
    {"tag", 't', "KEY=PATTERN", "only series with such a tag; repeatable", .list = &selection.tags}
#define OPTION_FRESH \
    {"fresh", 0, NULL, "include all that any node has acknowledged", .flag = &selection.fresh}
#define OPTION_WINDOW \
    {"window", 0, "DURATION", "only recent samples, such as those of the last 5m", \
     .duration_ms = &selection.window_ms}
#define OPTION_MERGE \
    {"merge", 0, NULL, "combine the series of each name", .flag = &selection.merge}
#define OPTION_BY \
    {"by", 0, "TAG,...", "combine the series that agree in these tags", .list = &selection.by}
#define OPTION_TIMELINE \
    {"timeline", 0, NULL, "also give each bucket of the history", .flag = &selection.timeline}
#define OPTION_QUANTILE \
    {"quantile", 0, "Q,...", "give these quantiles, such as 0.25,p99.9", \
     .list = &selection.quantiles}
#define OPTION_HISTOGRAM \
    {"histogram", 0, NULL, "draw the distribution of each series", .flag = &selection.histogram}
/* clang-format on */

/* Builds the request for these options and the pattern in the operands. It is valid until the
 * program ends. Returns NULL after wrong usage. */
Welford__Request *selection_query(const struct invocation *invocation, struct error *error);

/* Fills `error` to say that nothing matched, and what may be the cause. */
enum exit_status selection_not_found(const Welford__Query *query, struct error *error);

/* Returns the advice to add to a message that no series has the tag `key`. */
const char *selection_advise_on_tag(struct text key);
