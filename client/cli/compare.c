/* welford compare */
#include <inttypes.h>
#include <math.h>

#include "client/cli/listing.h"
#include "client/cli/output.h"
#include "client/cli/selection.h"
#include "proto/effect.h"

#define BAR_CELLS 8 /* on each side of the axis; a cell is one unit of score */
#define BAR_SIZE ((2 * BAR_CELLS + 1) * sizeof "█")
#define MAX_ODD_NAMED 5

static const char *direction, *min_effect, *top;

static const struct option options[] = {
    OPTION_BY,
    {"direction", 0, "SIDE", "which side is unusual: high, low or both (both)",
     .string = &direction},
    {"min-effect", 0, "PERCENT", "a group nearer the median than this is not odd (1%)",
     .string = &min_effect},
    {"top", 0, "N", "list only the first N groups", .string = &top},
    OPTION_TAG,
    OPTION_FRESH,
    OPTION_WINDOW,
    OPTION_TIMELINE,
    {0},
};

struct report {
    struct listing listing; /* first, so that its address is the report's */
    Welford__Comparison comparison;
    Welford__Difference difference; /* a copy, since the original is freed with its page */
    size_t named;
    char odd[MAX_ODD_NAMED][160];
    char first[160]; /* the first group listed, and whether it is above the median */
    bool first_is_high;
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

/* Writes the mean's distance from the median as a percentage of the median, or "-" if that is not
 * finite. */
static const char *describe_distance(double mean, double median, char out[FIGURE_SIZE])
{
    double percent = 100 * (mean - median) / fabs(median);
    return isfinite(percent) ? signed_figure(percent, "%", out) : "-";
}

static const char *mark(const Welford__Statistics *group)
{
    return group->odd ? "ODD" : group->slight ? "slight" : group->apart ? "apart" : "";
}

static void add_group(struct report *report, const Welford__Statistics *group)
{
    char label[LABEL_SIZE], bar[BAR_SIZE];
    const Welford__Comparison *comparison = &report->comparison;
    double stddev = statistic_of(group, STATISTIC(STDDEV));
    double spread = comparison->scale > 0 ? fmax(stddev, comparison->scale) : stddev;
    const char *mean = figure_within(group->mean, spread, FIGURE);
    label_group(report->listing.query, group, label);
    TABLE_ROW(report->listing.table, label, field_figure(group, STATISTIC(COUNT), FIGURE), mean,
              figure_plain(stddev, FIGURE),
              describe_distance(group->mean, comparison->median, FIGURE),
              signed_figure(group->score, "", FIGURE), mark(group), draw_bar(group->score, bar));
    if (!*report->first) {
        snprintf(report->first, sizeof report->first, "%s", TEXT_EXCERPT(text_of(label)));
        report->first_is_high = group->score > 0;
    }
    if (group->odd && report->named < MAX_ODD_NAMED)
        snprintf(report->odd[report->named++], sizeof *report->odd, "%s (%s)",
                 TEXT_EXCERPT(text_of(label)), group->score > 0 ? "high" : "low");
}

static void print_page(struct listing *listing, const Welford__Answer *page)
{
    struct report *report = (struct report *)listing;
    if (page->comparison)
        report->comparison = *page->comparison;
    if (page->comparison && page->comparison->difference)
        report->difference = *page->comparison->difference;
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

/* Prints how two groups differ. The percentage is of the other group's mean, and is left out if it
 * is too large to mean anything. */
static void print_difference(const struct report *report)
{
    const Welford__Difference *difference = &report->difference;
    if (difference->size == 0) {
        puts("The two groups have the same mean.");
        return;
    }
    double other =
        report->comparison.median + (report->first_is_high ? -0.5 : 0.5) * difference->size;
    double percent = 100 * difference->size / fabs(other);
    printf("%s is %s than the other group by %s", report->first,
           report->first_is_high ? "higher" : "lower", figure_plain(difference->size, FIGURE));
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
        printf("%s of the %" PRIu64 " groups stands out%s.\n",
               report->comparison.populations > 1 ? "Beyond that, none" : "None", groups,
               sides[side]);
        return;
    }
    printf("%" PRIu64 " of %" PRIu64 " groups stand%s out", odd, groups, odd == 1 ? "s" : "");
    for (size_t i = 0; i < report->named; i++)
        printf("%s %s", i == 0 ? ":" : ",", report->odd[i]);
    if (odd > report->named)
        printf(" and %" PRIu64 " more", odd - report->named);
    puts(".");
}

static bool read_options(Welford__Compare *compare, struct error *error)
{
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

static enum exit_status run(const struct invocation *invocation, struct error *error)
{
    static Welford__Compare compare = WELFORD__COMPARE__INIT;
    if (invocation->operands.count == 0)
        return usage_error(error, "name the series to compare");
    if (selection.by.count == 0)
        return usage_error(error, "say which tag makes the groups, as in --by node");
    if (selection.timeline && !invocation->json)
        return usage_error(error, "compare gives a timeline only with --json; query prints one");
    if (!read_options(&compare, error))
        return EXIT_USAGE;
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
             "deviations. ODD marks a group that stands out, \"slight\" one that differs by less\n"
             "than --min-effect, and \"apart\" the groups of another population.\n",
    .examples = "  welford compare step.seconds --by node --window 5m --direction high\n"
                "  welford compare loss --by rack --json | jq '.series[] | select(.odd).tags'\n",
    .options = options,
    .max_operands = 1,
    .run = run,
};
