/* The options that choose and group series, which several commands share, and their query. */
#pragma once

#include "client/cli/command.h"
#include "proto/text.h"

struct selection {
    struct string_list tags, by, quantiles;
    const char *from, *to;
    bool fresh, merge, timeline, histogram, csv;
    int64_t window_ms, step_ms; /* negative unless given */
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
#define OPTION_FROM \
    {"from", 0, "TIME", "only samples from then on, such as 14:00 or '3h ago'", \
     .string = &selection.from}
#define OPTION_TO \
    {"to", 0, "TIME", "only samples before then", .string = &selection.to}
#define OPTION_MERGE \
    {"merge", 0, NULL, "combine the series of each name", .flag = &selection.merge}
#define OPTION_BY \
    {"by", 0, "TAG,...", "combine the series that agree in these tags", .list = &selection.by}
#define OPTION_TIMELINE \
    {"timeline", 0, NULL, "also give each bucket of the history", .flag = &selection.timeline}
#define OPTION_STEP \
    {"step", 0, "DURATION", "a timeline with buckets of this width, such as 1h", \
     .duration_ms = &selection.step_ms}
#define OPTION_CSV \
    {"csv", 0, NULL, "print CSV, for a spreadsheet", .flag = &selection.csv}
#define OPTION_QUANTILE \
    {"quantile", 0, "Q,...", "give these quantiles, such as 0.25,p99.9", \
     .list = &selection.quantiles}
#define OPTION_HISTOGRAM \
    {"histogram", 0, NULL, "draw the distribution of each series", .flag = &selection.histogram}
/* clang-format on */

/* A paragraph for the help of a command that takes --from and --to. */
#define USAGE_OF_TIME                                                                              \
    "A TIME is 14:00, 'yesterday 02:00', today, '2027-01-02 02:00', '3h ago', now or\n"            \
    "RFC 3339. With no zone it is local, as TZ says. A span is widened to whole\n"                 \
    "buckets, and the answer states it. --window with --to ends the window then.\n"

/* Builds the request for these options and the pattern in the operands. It is valid until the
 * program ends. Returns NULL after wrong usage. */
Welford__Request *selection_query(const struct invocation *invocation, struct error *error);

/* Fails if the page is from a node that ignored the query's span or step. */
bool selection_check_page(const Welford__Query *query, const Welford__Answer *page,
                          struct error *error);

/* Fills `error` to say that nothing matched, and what may be the cause. */
enum exit_status selection_not_found(const Welford__Query *query, struct error *error);

/* Returns the advice to add to a message that no series has the tag `key`. */
const char *selection_advise_on_tag(struct text key);
