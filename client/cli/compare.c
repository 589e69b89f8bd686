/* welford compare */
#include <ctype.h>
#include <inttypes.h>
#include <math.h>

#include "client/cli/listing.h"
#include "client/cli/output.h"
#include "client/cli/selection.h"
#include "proto/effect.h"

#define BAR_CELLS 8 /* on each side of the axis; a cell is one unit of score */
#define BAR_SIZE ((2 * BAR_CELLS + 1) * sizeof "█")
#define BAR_HEADING "    LOW │ HIGH"
#define MAX_ODD_NAMED 5

static const char *stat, *direction, *min_effect, *top;

static const struct option options[] = {
    OPTION_BY,
    {"stat", 0, "NAME", "what to compare, such as mean, p50, p99, rate or last", .string = &stat},
    {"direction", 0, "SIDE", "which side is unusual: high, low or both (both)",
     .string = &direction},
    {"min-effect", 0, "PERCENT", "a group nearer the median than this is not odd (1%)",
     .string = &min_effect},
    {"top", 0, "N", "list only the first N groups", .string = &top},
    OPTION_TAG,
    OPTION_FRESH,
    OPTION_WINDOW,
    OPTION_FROM,
    OPTION_TO,
    OPTION_TIMELINE,
    OPTION_STEP,
    OPTION_CSV,
    {0},
};

struct report {
    struct listing listing; /* first, so that its address is the report's */
    Welford__Comparison comparison;
    Welford__Difference difference; /* a copy, since the original is freed with its page */
    struct statistic statistic;
    char name[STATISTIC_NAME_SIZE]; /* of the statistic */
    size_t named;
    char odd[MAX_ODD_NAMED][160];
    char first[160]; /* the first group listed, and whether it is above the median */
    bool first_is_high;
    double most_error; /* of the groups' quantiles */
};

/* Labels a group with its values of the tags in --by, in that order. */
static const char *label_group(const Welford__Query *query, const Welford__Statistics *group,
                               char out[LABEL_SIZE])
{
    size_t used = 0;
    *out = '\0';
    for (size_t by = 0; by < query->n_by; by++) {
        for (size_t i = 0; i < group->n_tags && used < LABEL_SIZE; i++) {
            struct text value = text_of_bytes(group->tags[i]->value);
            if (text_equal(text_of_bytes(group->tags[i]->key), text_of_bytes(query->by[by])))
                used += (size_t)snprintf(out + used, LABEL_SIZE - used, "%s%.*s", by ? "," : "",
                                         (int)value.size, value.data);
        }
    }
    return out;
}

static const char *draw_bar(double score, char out[BAR_SIZE])
{
    long cells = lround(fmax(-BAR_CELLS, fmin(score, BAR_CELLS)));
    char *end = out;
    for (long at = -BAR_CELLS; at <= 0 || at <= cells; at++)
        end = stpcpy(end, at == 0 ? "│" : at > 0 || at >= cells ? "█" : " ");
    return out;
}

static const char *signed_figure(double value, const char *unit, char out[FIGURE_SIZE])
{
    bool plain = value == 0 || (fabs(value) >= 1e-9 && fabs(value) < 1e6);
    snprintf(out, FIGURE_SIZE, plain ? "%+.1f%s" : "%+.2g%s", value, unit);
    return out;
}

/* Writes the value's distance from the median as a percentage of the median, or "-" if that is not
 * finite. */
static const char *describe_distance(double value, double median, char out[FIGURE_SIZE])
{
    double percent = 100 * (value - median) / fabs(median);
    return isfinite(percent) ? signed_figure(percent, "%", out) : "-";
}

static const char *mark(const Welford__Statistics *group)
{
    return group->odd ? "ODD" : group->slight ? "slight" : group->apart ? "apart" : "";
}

static bool compares_means(const struct report *report)
{
    return report->statistic.kind == STATISTIC_MEAN;
}

/* A value gets enough digits to show a unit of score, but a quantile has no more than it knows. */
static const char *figure_value(const struct report *report, double value, char out[FIGURE_SIZE])
{
    double scale = report->comparison.scale;
    return report->statistic.kind == STATISTIC_QUANTILE ? figure_estimate(value, out)
           : scale > 0 || compares_means(report)        ? figure_within(value, scale, out)
                                                        : figure_plain(value, out);
}

/* The column before the value has the count, unless that is the value. */
static bool compares_counts(const struct report *report)
{
    return report->statistic.kind == STATISTIC_COUNT;
}

/* Only a mean has its stddev beside it. */
static void start_table(const struct report *report)
{
    struct table *table = report->listing.table;
    char heading[STATISTIC_NAME_SIZE] = "";
    for (size_t i = 0; report->name[i]; i++)
        heading[i] = (char)toupper(report->name[i]);
    table_start(table, stdout, compares_means(report) ? "lrrrrrll" : "lrrrrll");
    if (compares_means(report))
        TABLE_ROW(table, "GROUP", "COUNT", heading, "STDDEV", "VS MEDIAN", "SCORE", "",
                  BAR_HEADING);
    else
        TABLE_ROW(table, "GROUP", compares_counts(report) ? "SUM" : "COUNT", heading, "VS MEDIAN",
                  "SCORE", "", BAR_HEADING);
}

static void add_group(struct report *report, const Welford__Statistics *group)
{
    char label[LABEL_SIZE], bar[BAR_SIZE];
    const Welford__Comparison *comparison = &report->comparison;
    struct table *table = report->listing.table;
    /* A 0.1.0 node sends no `value`. */
    double value = compares_means(report) ? group->mean : group->value, scale = comparison->scale;
    const char *size =
        field_figure(group, compares_counts(report) ? STATISTIC(SUM) : STATISTIC(COUNT), FIGURE);
    const char *distance = describe_distance(value, comparison->median, FIGURE);
    const char *score = signed_figure(group->score, "", FIGURE);
    label_group(report->listing.query, group, label);
    draw_bar(group->score, bar);
    if (compares_means(report)) {
        double stddev = statistic_of(group, STATISTIC(STDDEV));
        TABLE_ROW(table, label, size,
                  figure_within(value, scale > 0 ? fmax(stddev, scale) : stddev, FIGURE),
                  figure_plain(stddev, FIGURE), distance, score, mark(group), bar);
    } else {
        TABLE_ROW(table, label, size, figure_value(report, value, FIGURE), distance, score,
                  mark(group), bar);
    }
    report->most_error = fmax(report->most_error, figures_error(group->figures));
    if (!*report->first) {
        snprintf(report->first, sizeof report->first, "%s", TEXT_EXCERPT(text_of(label)));
        report->first_is_high = group->score > 0;
    }
    if (group->odd && report->named < MAX_ODD_NAMED)
        snprintf(report->odd[report->named++], sizeof *report->odd, "%s (%s)",
                 TEXT_EXCERPT(text_of(label)), group->score > 0 ? "high" : "low");
}

/* Copies what is needed after the first page is freed. A 0.1.0 node names no statistic. */
static void take_comparison(struct report *report, const Welford__Comparison *comparison)
{
    report->comparison = *comparison;
    if (comparison->difference)
        report->difference = *comparison->difference;
    if (!statistic_parse(text_of(comparison->stat), &report->statistic, &(struct error){0}))
        report->statistic = STATISTIC(MEAN);
    statistic_name(report->statistic, report->name);
}

static void print_page(struct listing *listing, const Welford__Answer *page)
{
    struct report *report = (struct report *)listing;
    if (page->comparison)
        take_comparison(report, page->comparison);
    if (listing->series_count == 0 && page->n_series > 0)
        start_table(report);
    for (size_t i = 0; i < page->n_series && output_is_open(); i++)
        add_group(report, page->series[i]);
}

static void print_analysis(const struct report *report)
{
    const Welford__Comparison *comparison = &report->comparison;
    printf(
        "\nThe median of the %s%s is %s. A unit of score is %s.\n",
        compares_means(report) ? "means" : "groups' ", compares_means(report) ? "" : report->name,
        figure_value(report, comparison->median, FIGURE), figure_plain(comparison->scale, FIGURE));
    if (compares_means(report) && isnan(comparison->within_ss))
        puts("No stddev or ANOVA: a sender's histogram has no variance. With no min and max "
             "either,\n"
             "a group stands out only if its samples fill six buckets of the history or more.");
    else if (compares_means(report))
        printf("ANOVA: sums of squares %s between groups and %s within; F %s.\n",
               figure_plain(comparison->between_ss, FIGURE),
               figure_plain(comparison->within_ss, FIGURE),
               isnan(comparison->f) ? "is not defined" : figure_plain(comparison->f, FIGURE));
    if (report->statistic.kind == STATISTIC_QUANTILE && report->most_error > QUANTILES_USUAL_ERROR)
        field_note_error(stdout, report->most_error);
    listing_left_out(stdout, comparison, report->name);
}

/* Returns words such as " in p99" for a sentence of the verdict. Means need none. */
static const char *in_statistic(const struct report *report)
{
    static char words[sizeof " in " + STATISTIC_NAME_SIZE];
    snprintf(words, sizeof words, " in %s", report->name);
    return compares_means(report) ? "" : words;
}

/* Prints how two groups differ. The percentage is of the other group's mean, and is left out if it
 * is too large to mean anything. */
static void print_difference(const struct report *report)
{
    const Welford__Difference *difference = &report->difference;
    if (difference->size == 0) {
        printf("The two groups have the same %s.\n", report->name);
        return;
    }
    double other =
        report->comparison.median + (report->first_is_high ? -0.5 : 0.5) * difference->size;
    double percent = 100 * difference->size / fabs(other);
    printf("%s is %s%s than the other group by %s", report->first,
           report->first_is_high ? "higher" : "lower", in_statistic(report),
           figure_plain(difference->size, FIGURE));
    if (percent < 1e6)
        printf(percent < 100 ? " (%.2g%%)" : " (%.0f%%)", percent);
    puts(isnan(difference->standard_error) ? ", with too few samples to tell noise."
         : difference->beyond_noise        ? ", which is beyond noise."
                                           : ", which is within noise.");
}

/* Prints the differences that make no group odd: separate populations, and slight groups. */
static void print_excused(const Welford__Comparison *comparison)
{
    if (comparison->populations > 1)
        printf("%s populations: %" PRIu64 " of %" PRIu64 " groups stand apart from the rest.\n",
               comparison->populations == 2 ? "Two" : "Three", comparison->apart_groups,
               comparison->groups);
    if (comparison->slight_groups > 0)
        printf("%" PRIu64 " of %" PRIu64
               " groups differ%s by less than the minimum effect of %s%%.\n",
               comparison->slight_groups, comparison->groups,
               comparison->slight_groups == 1 ? "s" : "",
               figure_plain(100 * comparison->min_effect, FIGURE));
}

/* The verdict comes last, where it stays on the screen under any number of groups. */
static void print_verdict(const struct report *report, Welford__Compare__Direction side)
{
    static const char *const sides[] = {"", " as high", " as low"};
    uint64_t groups = report->comparison.groups, odd = report->comparison.odd_groups;
    if (report->comparison.too_few) {
        printf("Too few groups to call one odd: %" PRIu64 ", and it takes 3.\n", groups);
        if (groups == 2)
            print_difference(report);
        return;
    }
    print_excused(&report->comparison);
    if (odd == 0) {
        printf("%s of the %" PRIu64 " groups stands out%s%s.\n",
               report->comparison.populations > 1 ? "Beyond that, none" : "None", groups,
               sides[side], in_statistic(report));
        return;
    }
    printf("%" PRIu64 " of %" PRIu64 " groups stand%s out%s", odd, groups, odd == 1 ? "s" : "",
           in_statistic(report));
    for (size_t i = 0; i < report->named; i++)
        printf("%s %s", i == 0 ? ":" : ",", report->odd[i]);
    if (odd > report->named)
        printf(" and %" PRIu64 " more", odd - report->named);
    puts(".");
}

static bool read_options(Welford__Compare *compare, struct error *error)
{
    if (stat && !statistic_parse(text_of(stat), &(struct statistic){0}, error))
        return error_wrap(error, "--stat");
    if (stat)
        compare->stat = text_to_bytes(text_of(stat));
    if (direction && strcmp(direction, "high") == 0)
        compare->direction = WELFORD__COMPARE__DIRECTION__HIGH;
    else if (direction && strcmp(direction, "low") == 0)
        compare->direction = WELFORD__COMPARE__DIRECTION__LOW;
    else if (direction && strcmp(direction, "both") != 0)
        return error_set(error, REASON(BAD_REQUEST), "--direction is high, low or both");
    if (min_effect && !effect_parse(text_of(min_effect), compare, error))
        return error_wrap(error, "--min-effect");
    if (top && !number_parse_whole(top, strlen(top), 1, UINT32_MAX, &compare->top))
        return error_set(error, REASON(BAD_REQUEST), "--top is a whole number from 1 up");
    return true;
}

static bool note_statistic(const Welford__Reply *reply, void *context)
{
    bool *names_statistic = context;
    if (reply->body_case == WELFORD__REPLY__BODY_ANSWER && reply->answer->comparison)
        *names_statistic = *reply->answer->comparison->stat != '\0';
    return true;
}

/* A 0.1.0 node ignores the statistic, and compares means. A comparison of no series shows that
 * before any of the answer is printed. */
static enum exit_status check_node(const struct invocation *invocation,
                                   const Welford__Request *request, struct error *error)
{
    Welford__Tag no_type = WELFORD__TAG__INIT, *tags[] = {&no_type};
    no_type.key = text_to_bytes(text_of(METRIC_TYPE_TAG));
    no_type.value = text_to_bytes(text_of("no such type"));
    Welford__Request probe = *request;
    Welford__Query query = *request->query;
    probe.query = &query;
    query.tags = tags;
    query.n_tags = 1;
    query.fresh = false;
    query.from_unix_ms = query.to_unix_ms = query.step_ms = query.window_ms = 0;
    bool names_statistic = false;
    enum exit_status status =
        command_ask(invocation, &probe, note_statistic, &names_statistic, error);
    if (status != EXIT_DONE || names_statistic)
        return status;
    error_format(error, REASON(UNSUPPORTED),
                 "the node runs Welford 0.1.0, which compares only means: upgrade it to compare %s",
                 stat);
    return EXIT_REFUSED;
}

static enum exit_status run(const struct invocation *invocation, struct error *error)
{
    static Welford__Compare compare = WELFORD__COMPARE__INIT;
    if (invocation->operands.count == 0)
        return usage_error(error, "name the series to compare");
    if (selection.by.count == 0)
        return usage_error(error, "say which tag makes the groups, as in --by node");
    bool is_for_people = !invocation->json && !selection.csv;
    if ((selection.timeline || selection.step_ms >= 0) && is_for_people)
        return usage_error(error,
                           "compare gives a timeline only with --json or --csv; query prints one");
    if (!read_options(&compare, error))
        return EXIT_USAGE;
    Welford__Request *request = selection_query(invocation, error);
    if (!request)
        return EXIT_USAGE;
    request->query->compare = &compare;
    request->query->skip_sketches = is_for_people; /* the table shows only what is compared */

    struct report report = {.listing.print = print_page};
    enum exit_status status =
        stat && strcmp(stat, "mean") != 0 ? check_node(invocation, request, error) : EXIT_DONE;
    if (status == EXIT_DONE)
        status = listing_ask(&report.listing, invocation, request, error);
    if (status == EXIT_DONE && is_for_people) {
        print_analysis(&report);
        print_verdict(&report, compare.direction);
    }
    return status;
}

const struct command compare_command = {
    .name = "compare",
    .summary = "find the group that stands out, such as a slow node",
    .usage = "Usage: welford compare NAME --by TAG,... [--stat NAME] [--direction SIDE]\n"
             "                       [--window DURATION | --from TIME] [--to TIME] [--csv]\n\n"
             "Groups the series of NAME by tags, and lists the groups, the most unusual first.\n"
             "It compares a counter's rate, a set's distinct count, and otherwise the mean.\n"
             "--stat takes those, a percentile such as p99, count, count_rate, sum, min, max,\n"
             "last and last_sum. A score is a group's distance from the median, in robust\n"
             "standard deviations. ODD marks a group that stands out, \"slight\" one that\n"
             "differs by less than --min-effect, and \"apart\" the groups of another\n"
             "population.\n\n" USAGE_OF_TIME,
    .examples = "  welford compare step.seconds --by node --window 5m --direction high\n"
                "  welford compare step.seconds --by node --window 5m --stat p99\n"
                "  welford compare step.seconds --by node --from 'yesterday 02:00' --to 03:00\n"
                "  welford compare loss --by rack --json | jq '.series[] | select(.odd).tags'\n",
    .options = options,
    .max_operands = 1,
    .run = run,
};
