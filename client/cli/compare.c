/* welford compare */
#include <inttypes.h>
#include <math.h>

#include "client/cli/listing.h"
#include "client/cli/output.h"
#include "client/cli/selection.h"

#define BAR_CELLS 8 /* a side, each one unit of score */
#define BAR_SIZE ((2 * BAR_CELLS + 1) * sizeof "█")
#define MAX_ODD_NAMED 5

static const char *direction;

static const struct option options[] = {
    OPTION_BY,
    {"direction", 0, "SIDE", "which side is unusual: high, low or both (both)",
     .string = &direction},
    OPTION_TAG,
    OPTION_FRESH,
    OPTION_WINDOW,
    OPTION_TIMELINE,
    {0},
};

struct report {
    struct listing listing; /* first, so that its address is the report's */
    Welford__Comparison comparison;
    size_t odd_count;
    char odd[MAX_ODD_NAMED][160];
};

/* The values of the tags in --by, in that order. */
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

/* As a share of the median, where that says anything. */
static const char *describe_distance(double mean, double median, char out[FIGURE_SIZE])
{
    double percent = 100 * (mean - median) / fabs(median);
    return isfinite(percent) ? signed_figure(percent, "%", out) : "-";
}

static void add_group(struct report *report, const Welford__Statistics *group)
{
    char label[LABEL_SIZE], bar[BAR_SIZE];
    const Welford__Comparison *comparison = &report->comparison;
    double stddev = field_value(group, FIELD_STDDEV);
    double spread = comparison->scale > 0 ? fmax(stddev, comparison->scale) : stddev;
    const char *mean = figure_within(group->mean, spread, FIGURE);
    label_group(report->listing.query, group, label);
    TABLE_ROW(report->listing.table, label, field_figure(group, FIELD_COUNT, FIGURE), mean,
              figure_plain(stddev, FIGURE),
              describe_distance(group->mean, comparison->median, FIGURE),
              signed_figure(group->score, "", FIGURE), group->odd ? "ODD" : "",
              draw_bar(group->score, bar));
    if (group->odd && report->odd_count++ < MAX_ODD_NAMED)
        snprintf(report->odd[report->odd_count - 1], sizeof *report->odd, "%s (%s)",
                 TEXT_EXCERPT(text_of(label)), group->score > 0 ? "high" : "low");
}

static void print_page(struct listing *listing, const Welford__Answer *page)
{
    struct report *report = (struct report *)listing;
    if (page->comparison)
        report->comparison = *page->comparison;
    if (listing->series_count == 0 && page->n_series > 0) {
        table_start(listing->table, stdout, "lrrrrrll");
        TABLE_ROW(listing->table, "GROUP", "COUNT", "MEAN", "STDDEV", "VS MEDIAN", "SCORE", "",
                  "    LOW │ HIGH");
    }
    for (size_t i = 0; i < page->n_series && output_is_open(); i++)
        add_group(report, page->series[i]);
}

static void print_analysis(const Welford__Comparison *comparison)
{
    printf("\nThe median of the means is %s. A unit of score is %s.\n",
           figure_within(comparison->median, comparison->scale, FIGURE),
           figure_plain(comparison->scale, FIGURE));
    printf("ANOVA: sums of squares %s between groups and %s within; F %s.\n",
           figure_plain(comparison->between_ss, FIGURE),
           figure_plain(comparison->within_ss, FIGURE),
           isnan(comparison->f) ? "is not defined" : figure_plain(comparison->f, FIGURE));
    if (comparison->left_out > 0)
        printf("LEFT OUT: %" PRIu64 " series without a tag of --by.\n", comparison->left_out);
}

/* It comes last, where it stays on the screen under any number of groups. */
static void print_verdict(const struct report *report, Welford__Compare__Direction side)
{
    static const char *const sides[] = {"", " as high", " as low"};
    uint64_t groups = report->comparison.groups;
    if (report->comparison.too_few) {
        printf("Too few groups to judge: %" PRIu64 ", and it takes 3.\n", groups);
        return;
    }
    if (report->odd_count == 0) {
        printf("None of the %" PRIu64 " groups stands out%s.\n", groups, sides[side]);
        return;
    }
    printf("%zu of %" PRIu64 " groups stand%s out", report->odd_count, groups,
           report->odd_count == 1 ? "s" : "");
    for (size_t i = 0; i < report->odd_count && i < MAX_ODD_NAMED; i++)
        printf("%s %s", i == 0 ? ":" : ",", report->odd[i]);
    if (report->odd_count > MAX_ODD_NAMED)
        printf(" and %zu more", report->odd_count - MAX_ODD_NAMED);
    puts(".");
}

static enum exit_status run(const struct invocation *invocation, struct error *error)
{
    static Welford__Compare compare = WELFORD__COMPARE__INIT;
    if (invocation->operands.count == 0)
        return usage_error(error, "name the series to compare");
    if (selection.by.count == 0)
        return usage_error(error, "say which tag makes the groups, as in --by node");
    if (selection.timeline && !invocation->json)
        return usage_error(error, "compare gives a timeline only with --json; query prints one");
    if (direction && strcmp(direction, "high") == 0)
        compare.direction = WELFORD__COMPARE__DIRECTION__HIGH;
    else if (direction && strcmp(direction, "low") == 0)
        compare.direction = WELFORD__COMPARE__DIRECTION__LOW;
    else if (direction && strcmp(direction, "both") != 0)
        return usage_error(error, "--direction is high, low or both");
    Welford__Request *request = selection_query(invocation, error);
    if (!request)
        return EXIT_USAGE;
    request->query->compare = &compare;

    struct report report = {.listing.print = print_page};
    enum exit_status status = listing_ask(&report.listing, invocation, request, error);
    if (status == EXIT_DONE && !invocation->json) {
        print_analysis(&report.comparison);
        print_verdict(&report, compare.direction);
    }
    return status;
}

const struct command compare_command = {
    .name = "compare",
    .summary = "find the group that stands out, such as a slow node",
    .usage = "Usage: welford compare NAME --by TAG,... [--direction high|low|both]\n\n"
             "Groups the series of NAME by tags, and lists the groups, the most unusual first.\n"
             "A score is a mean's distance from the median of the means, in robust standard\n"
             "deviations. ODD marks a group that stands out.\n",
    .examples = "  welford compare step.seconds --by node --window 5m --direction high\n"
                "  welford compare loss --by rack --json | jq '.series[] | select(.odd).tags'\n",
    .options = options,
    .max_operands = 1,
    .run = run,
};
