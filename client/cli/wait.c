/* welford wait */
#include <math.h>

#include "client/cli/condition.h"
#include "client/cli/field.h"
#include "client/cli/follow.h"
#include "client/cli/output.h"
#include "client/cli/selection.h"
#include "proto/coverage.h"
#include "proto/duration.h"

static const char *until, *min_series;
static int64_t timeout_ms = -1;

static const struct option options[] = {
    {"until", 0, "CONDITION", "such as 'p99 < 0.2 and count >= 10'", .string = &until},
    {"min-series", 0, "N", "at least this many series must match (1)", .string = &min_series},
    OPTION_TAG,
    OPTION_WINDOW,
    OPTION_FROM,
    OPTION_MERGE,
    OPTION_BY,
    {"timeout", 0, "DURATION", "give up after this long, with status 3 (never)",
     .duration_ms = &timeout_ms},
    {0},
};

/* How one answer stands against the condition. */
struct verdict {
    uint64_t epoch;
    bool stale, has_epoch, no_keeper;
    size_t series_count, unmet_count;
    char first_unmet[384];
    size_t late_count;
    char first_late[96];
};

struct waiting {
    struct condition condition;
    struct quantiles quantiles;
    size_t min_series;
    struct verdict open, last;
    bool answered, lost;
    bool has_warned[CONDITION_MAX_CLAUSES]; /* that a series lacks the clause's statistic */
};

#define LABEL_EXCERPT(series) TEXT_EXCERPT(text_of(field_label(series, (char[LABEL_SIZE]){0})))
#define NAME_OF(statistic) statistic_name(statistic, (char[STATISTIC_NAME_SIZE]){0})

/* The wait goes on, since the figure may yet come, or the series may go. */
static void warn_of_missing(struct waiting *waiting, const Welford__Statistics *series)
{
    for (size_t i = 0; i < waiting->condition.count; i++) {
        struct statistic statistic = waiting->condition.clauses[i].statistic;
        if (waiting->has_warned[i] || !isnan(condition_value(series, statistic)))
            continue;
        waiting->has_warned[i] = true;
        output_warn("%s has no %s: %s; still waiting", LABEL_EXCERPT(series), NAME_OF(statistic),
                    field_why_missing(series, statistic));
    }
}

static void judge_series(struct waiting *waiting, const Welford__Statistics *series)
{
    struct verdict *verdict = &waiting->open;
    const struct clause *clause = condition_unmet(&waiting->condition, series);
    verdict->series_count++;
    if (!clause)
        return;
    warn_of_missing(waiting, series);
    if (verdict->unmet_count++ > 0)
        return;
    double value = condition_value(series, clause->statistic);
    if (isnan(value))
        snprintf(verdict->first_unmet, sizeof verdict->first_unmet, "%s, whose %s is undefined: %s",
                 LABEL_EXCERPT(series), NAME_OF(clause->statistic),
                 field_why_missing(series, clause->statistic));
    else
        snprintf(verdict->first_unmet, sizeof verdict->first_unmet,
                 "%s, whose %s is %s and not %s %s", LABEL_EXCERPT(series),
                 NAME_OF(clause->statistic), number_format(value, FIGURE), clause->relation->sign,
                 number_format(clause->bound, FIGURE));
}

static void begin_verdict(struct verdict *verdict, const Welford__Coverage *coverage)
{
    *verdict = (struct verdict){
        coverage->epoch, .stale = coverage->stale, .no_keeper = coverage->no_keeper,
        .has_epoch = coverage_has_epoch(coverage), .late_count = coverage->n_late};
    if (coverage->n_late > 0)
        text_escape(text_of(coverage->late[0]), verdict->first_late, sizeof verdict->first_late);
}

/* A late node does not hold up the wait, or one bad disk would stop every script of the cluster.
 * The user is told instead. */
static void warn_of_late(const struct verdict *verdict)
{
    if (verdict->late_count == 1)
        output_warn("%s is late, so its newest samples were not judged", verdict->first_late);
    else if (verdict->late_count > 1)
        output_warn("%s and %zu more are late, so their newest samples were not judged",
                    verdict->first_late, verdict->late_count - 1);
}

static bool take_page(const Welford__Answer *page, void *context)
{
    struct waiting *waiting = context;
    if (page->coverage)
        begin_verdict(&waiting->open, page->coverage);
    for (size_t i = 0; i < page->n_series; i++)
        judge_series(waiting, page->series[i]);
    if (page->more)
        return true;
    waiting->last = waiting->open;
    waiting->answered = true;
    waiting->lost = false;
    return waiting->last.stale || waiting->last.no_keeper || waiting->last.unmet_count > 0 ||
           waiting->last.series_count < waiting->min_series;
}

static void note_break(const struct error *cause, bool is_new_outage, void *context)
{
    struct waiting *waiting = context;
    waiting->lost |= is_new_outage;
    if (is_new_outage)
        output_warn("%s; trying again", cause->text);
}

/* On entry, `error` holds the last attempt's error. */
static void explain_timeout(const struct waiting *waiting, const Welford__Query *query,
                            struct error *error)
{
    const struct verdict *last = &waiting->last;
    if (!waiting->answered)
        error_prefix(error, "no fresh answer came");
    else if (!last->has_epoch)
        error_format(error, REASON(TIMED_OUT), NO_JOB_YET);
    else if (last->no_keeper)
        error_format(error, REASON(TIMED_OUT), "no keeper is in reach for the older samples");
    else if (last->unmet_count > 0)
        error_format(error, REASON(TIMED_OUT), "it is unmet for %zu of %zu series, such as %s",
                     last->unmet_count, last->series_count, last->first_unmet);
    else if (last->series_count == 0)
        selection_not_found(query, error);
    else if (last->series_count < waiting->min_series)
        error_format(error, REASON(TIMED_OUT), "it holds for %zu series, and --min-series is %zu",
                     last->series_count, waiting->min_series);
    else
        error_format(error, REASON(TIMED_OUT), "it holds, but newer samples may be missing");
    if (waiting->answered && (waiting->lost || last->stale))
        error_prefix(error, waiting->lost ? "the node is lost, and in its last answer"
                                          : "the answer is stale");
    error_prefix(error, "gave up after %s",
                 duration_format(timeout_ms, (char[DURATION_TEXT_SIZE]){0}));
    error->reason = REASON(TIMED_OUT);
}

static bool read_options(struct waiting *waiting, struct error *error)
{
    uint64_t least = 1;
    if (!until)
        return error_set(error, REASON(BAD_REQUEST),
                         "say what to wait for, as in --until 'last < 1e-6'");
    if (timeout_ms == 0)
        return error_set(error, REASON(BAD_REQUEST), "--timeout must be above 0");
    if (min_series && !number_parse_whole(min_series, strlen(min_series), 1, UINT32_MAX, &least))
        return error_set(error, REASON(BAD_REQUEST), "--min-series is a whole number from 1 up");
    waiting->min_series = (size_t)least;
    return condition_parse(until, &waiting->condition, error) || error_wrap(error, "--until");
}

static enum exit_status run(const struct invocation *invocation, struct error *error)
{
    if (invocation->operands.count == 0 || !*invocation->operands.items[0])
        return usage_error(error, "name the series to wait for");
    struct waiting waiting = {0};
    Welford__Request *request = selection_query(invocation, error);
    if (!request || !read_options(&waiting, error))
        return EXIT_USAGE;
    request->query->fresh = true;
    condition_prepare_query(&waiting.condition, &waiting.quantiles, request->query);

    struct follower follower = {take_page, note_break, &waiting, .waits_for_node = true,
                                timeout_ms < 0 ? FOLLOW_FOREVER : clock_now_ms() + timeout_ms};
    enum exit_status status = follow(invocation, request, &follower, error);
    if (status == EXIT_NO_ANSWER)
        explain_timeout(&waiting, request->query, error);
    warn_of_late(&waiting.last);
    if (invocation->json && waiting.answered) {
        json_put_count(output_json(), "epoch", waiting.last.epoch);
        json_put_count(output_json(), "matched", waiting.last.series_count);
        json_put_count(output_json(), "unmet", waiting.last.unmet_count);
    } else if (status == EXIT_DONE) {
        printf("The condition holds for %zu series in epoch %s.\n", waiting.last.series_count,
               figure_epoch(waiting.last.epoch, FIGURE));
    }
    return status;
}

const struct command wait_command = {
    .name = "wait",
    .summary = "block until a condition holds for every matching series",
    .usage = "Usage: welford wait NAME --until CONDITION [--min-series N] [--window DURATION]\n"
             "                         [--timeout DURATION]\n\n"
             "Returns once the condition holds for every series that matches, in one epoch\n"
             "that is not stale. A condition is a statistic, one of < <= > >= == != and a\n"
             "number; join several with \"and\". The statistics are count, sum, mean, variance,\n"
             "stddev, sample_variance, sample_stddev, m2, min, max, last, rate, count_rate,\n"
             "last_sum, distinct, and percentiles such as p50 and p99.9.\n",
    .examples = "  welford wait residual --until 'last < 1e-6' --min-series 64 --timeout 1h\n"
                "  welford wait step.seconds --merge --window 1m --until 'p99 < 0.2'\n"
                "  welford wait loss --merge --window 1m --until 'stddev < 0.01 and count > 99'\n",
    .options = options,
    .max_operands = 1,
    .run = run,
};
