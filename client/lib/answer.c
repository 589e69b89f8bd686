#include "client/lib/answer.h"

#include <math.h>
#include <stdlib.h>

#include "proto/coverage.h"
#include "proto/spread.h"
#include "proto/statistic.h"
#include "proto/text.h"

/* The coverage, the comparison and each series' statistics are one allocation each, with their
 * lists, buckets and strings stored after the structure. */
struct welford_answer {
    struct welford_coverage *coverage;
    struct welford_statistics **series;
    size_t size;
    struct welford_comparison *comparison;
    bool lacks_values; /* a 0.1.0 node compared the means, and sent no `value` */
};

static char *append(char *at, ProtobufCBinaryData bytes, char end)
{
    at = mempcpy(at, text_of_bytes(bytes).data, bytes.len);
    *at = end;
    return at + 1;
}

/* The bytes that copy_names takes for a list and its text. */
static size_t names_size(char *const *names, size_t count)
{
    size_t size = (count + 1) * sizeof(char *);
    for (size_t i = 0; i < count; i++)
        size += strlen(names[i]) + 1;
    return size;
}

/* Fills `list` and ends it in a NULL. Writes the text at `at`, and returns the text's end. */
static char *copy_names(const char **list, char *at, char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        list[i] = at;
        at = stpcpy(at, names[i]) + 1;
    }
    list[count] = NULL;
    return at;
}

static struct welford_coverage *coverage_new(const Welford__Coverage *from)
{
    struct welford_coverage *coverage =
        malloc(sizeof *coverage + from->n_gaps * sizeof(struct welford_span) +
               names_size(from->absent, from->n_absent) + names_size(from->late, from->n_late));
    if (!coverage)
        return NULL;
    struct welford_span *gaps = (void *)(coverage + 1);
    for (size_t i = 0; i < from->n_gaps; i++)
        gaps[i] = (struct welford_span){from->gaps[i]->from_unix_ms, from->gaps[i]->to_unix_ms};
    const char **absent = (void *)(gaps + from->n_gaps), **late = absent + from->n_absent + 1;
    char *at = copy_names(absent, (char *)(late + from->n_late + 1), from->absent, from->n_absent);
    copy_names(late, at, from->late, from->n_late);
    *coverage = (struct welford_coverage){
        .epoch = from->epoch,
        .age_seconds = from->age_seconds,
        .stale = from->stale,
        .nodes_reporting = from->nodes_reporting,
        .nodes_expected = from->nodes_expected,
        .from_unix_ms = from->from_unix_ms,
        .to_unix_ms = from->to_unix_ms,
        .absent = absent,
        .window_ms = from->window_ms,
        .clipped = from->clipped,
        .late = late,
        .covered = coverage_share(from),
        .asked_from_unix_ms = from->asked_from_unix_ms,
        .asked_to_unix_ms = from->asked_to_unix_ms,
        .step_ms = from->step_ms,
        .gaps = from->n_gaps > 0 ? gaps : NULL,
        .gap_count = from->n_gaps,
        .no_keeper = from->no_keeper,
    };
    return coverage;
}

/* Stands for the figures that a 0.1.0 node does not send. */
static const Welford__Figures no_figures = {
    .rate = NAN, .count_rate = NAN, .last_sum = NAN, .distinct = NAN};

static const Welford__Figures *or_none(const Welford__Figures *figures)
{
    return figures ? figures : &no_figures;
}

/* Lists whose lengths differ, which no node sends, count as empty. */
static size_t quantile_count(const Welford__Figures *figures)
{
    return figures->n_quantiles == figures->n_values ? figures->n_values : 0;
}

static size_t histogram_count(const Welford__Figures *figures)
{
    return figures->histogram ? histogram_size(figures->histogram) : 0;
}

/* Takes the next bytes of an allocation. Returns NULL for none. */
static void *take(char **space, size_t size)
{
    *space += size;
    return size > 0 ? *space - size : NULL;
}

static size_t quantiles_bytes(const Welford__Figures *figures)
{
    return quantile_count(figures) * sizeof(struct welford_quantile);
}

static struct welford_quantile *copy_quantiles(char **space, const Welford__Figures *from)
{
    struct welford_quantile *quantiles = take(space, quantiles_bytes(from));
    for (size_t i = 0; quantiles && from->quantiles && from->values && i < quantile_count(from);
         i++)
        quantiles[i] = (struct welford_quantile){from->quantiles[i], from->values[i]};
    return quantiles;
}

static size_t histogram_bytes(const Welford__Figures *figures)
{
    return histogram_count(figures) * sizeof(struct welford_histogram_bucket);
}

static struct welford_histogram_bucket *copy_histogram(char **space, const Welford__Figures *from)
{
    struct welford_histogram_bucket *buckets = take(space, histogram_bytes(from));
    const Welford__Histogram *histogram = from->histogram;
    for (size_t i = 0; buckets && i < histogram_count(from); i++)
        buckets[i] = (struct welford_histogram_bucket){histogram->lows[i], histogram->highs[i],
                                                       histogram->counts[i]};
    return buckets;
}

static struct welford_bucket *copy_bucket(char **space, const Welford__Bucket *from)
{
    const Welford__Figures *figures = or_none(from->figures);
    struct spread spread = spread_of(from->count, from->m2);
    struct welford_bucket *bucket = take(space, sizeof *bucket);
    *bucket = (struct welford_bucket){
        .from_unix_ms = from->from_unix_ms,
        .to_unix_ms = from->to_unix_ms,
        .count = from->count,
        .sum = from->figures ? from->sum : NAN,
        .mean = from->mean,
        .m2 = from->m2,
        .variance = spread.variance,
        .stddev = spread.stddev,
        .sample_variance = spread.sample_variance,
        .sample_stddev = spread.sample_stddev,
        .min = from->min,
        .max = from->max,
        .rate = figures->rate,
        .count_rate = figures->count_rate,
        .last_sum = figures->last_sum,
        .distinct = figures->distinct,
        .quantiles = copy_quantiles(space, figures),
        .quantile_count = quantile_count(figures),
        .quantiles_covered = figures_covered(figures),
        .quantiles_error = figures_error(figures),
    };
    return bucket;
}

static size_t timeline_bytes(const Welford__Statistics *series)
{
    size_t size = series->n_buckets * (sizeof(void *) + sizeof(struct welford_bucket));
    for (size_t i = 0; i < series->n_buckets; i++)
        size += quantiles_bytes(or_none(series->buckets[i]->figures));
    return size;
}

static const struct welford_bucket **copy_timeline(char **space, const Welford__Statistics *from)
{
    const struct welford_bucket **buckets = take(space, from->n_buckets * sizeof(void *));
    for (size_t i = 0; buckets && i < from->n_buckets; i++)
        buckets[i] = copy_bucket(space, from->buckets[i]);
    return buckets;
}

static struct welford_statistics *statistics_new(const welford_answer *answer,
                                                 const Welford__Statistics *from)
{
    const Welford__Figures *figures = or_none(from->figures);
    size_t tags_offset = sizeof(struct welford_statistics) + quantiles_bytes(figures) +
                         histogram_bytes(figures) + timeline_bytes(from);
    size_t size = tags_offset + (from->n_tags + 1) * sizeof(char *) + from->name.len + 1;
    for (size_t i = 0; i < from->n_tags; i++)
        size += from->tags[i]->key.len + from->tags[i]->value.len + 2;
    struct welford_statistics *statistics = malloc(size);
    if (!statistics)
        return NULL;
    const char **tags = (void *)((char *)statistics + tags_offset);
    char *name = (char *)(tags + from->n_tags + 1), *at = append(name, from->name, '\0');
    for (size_t i = 0; i < from->n_tags; i++) {
        tags[i] = at;
        at = append(append(at, from->tags[i]->key, '='), from->tags[i]->value, '\0');
    }
    tags[from->n_tags] = NULL;
    struct spread spread = spread_of(from->count, from->m2);
    char *space = (char *)(statistics + 1);
    *statistics = (struct welford_statistics){
        .name = name,
        .tags = tags,
        .count = from->count,
        .sum = from->sum,
        .mean = from->mean,
        .m2 = from->m2,
        .variance = spread.variance,
        .stddev = spread.stddev,
        .sample_variance = spread.sample_variance,
        .sample_stddev = spread.sample_stddev,
        .min = from->min,
        .max = from->max,
        .last = from->last,
        .score = answer->comparison ? from->score : NAN,
        .odd = from->odd,
        .slight = from->slight,
        .apart = from->apart,
        .value = !answer->comparison    ? NAN
                 : answer->lacks_values ? from->mean
                                        : from->value,
        .rate = figures->rate,
        .count_rate = figures->count_rate,
        .last_sum = figures->last_sum,
        .distinct = figures->distinct,
        .quantile_count = quantile_count(figures),
        .quantiles_covered = figures_covered(figures),
        .quantiles_error = figures_error(figures),
        .histogram_size = histogram_count(figures),
        .bucket_count = from->n_buckets,
    };
    statistics->quantiles = copy_quantiles(&space, figures);
    statistics->histogram = copy_histogram(&space, figures);
    statistics->buckets = copy_timeline(&space, from);
    return statistics;
}

static struct welford_comparison *comparison_new(const Welford__Comparison *from)
{
    const char *stat = *from->stat ? from->stat : STAT_MEAN;
    size_t stat_bytes = strlen(stat) + 1;
    struct welford_comparison *comparison = malloc(sizeof *comparison + stat_bytes);
    if (!comparison)
        return NULL;
    *comparison = (struct welford_comparison){
        .left_out = from->left_out,
        .too_few = from->too_few,
        .median = from->median,
        .scale = from->scale,
        .between_ss = from->between_ss,
        .within_ss = from->within_ss,
        .f = from->f,
        .min_effect = from->min_effect,
        .groups = from->groups,
        .odd_groups = from->odd_groups,
        .slight_groups = from->slight_groups,
        .apart_groups = from->apart_groups,
        .populations = from->populations,
        .difference = from->difference ? from->difference->size : NAN,
        .standard_error = from->difference ? from->difference->standard_error : NAN,
        .beyond_noise = from->difference && from->difference->beyond_noise,
        .stat = memcpy(comparison + 1, stat, stat_bytes),
        .unknown_groups = from->unknown_groups,
    };
    return comparison;
}

welford_answer *answer_new(void)
{
    return calloc(1, sizeof(welford_answer));
}

bool answer_add_page(welford_answer *answer, const Welford__Answer *page)
{
    if (!answer->coverage)
        answer->coverage = coverage_new(page->coverage);
    if (page->comparison && !answer->comparison) {
        answer->comparison = comparison_new(page->comparison);
        answer->lacks_values = !*page->comparison->stat;
        if (!answer->comparison)
            return false;
    }
    void *series = reallocarray(answer->series, answer->size + page->n_series + 1, sizeof(void *));
    if (series)
        answer->series = series;
    if (!series || !answer->coverage)
        return false;
    for (size_t i = 0; i < page->n_series; i++, answer->size++) {
        answer->series[answer->size] = statistics_new(answer, page->series[i]);
        if (!answer->series[answer->size])
            return false;
    }
    return true;
}

const struct welford_coverage *welford_answer_coverage(const welford_answer *answer)
{
    return answer ? answer->coverage : NULL;
}

const struct welford_comparison *welford_answer_comparison(const welford_answer *answer)
{
    return answer ? answer->comparison : NULL;
}

size_t welford_answer_size(const welford_answer *answer)
{
    return answer ? answer->size : 0;
}

const struct welford_statistics *welford_answer_at(const welford_answer *answer, size_t index)
{
    return index < welford_answer_size(answer) ? answer->series[index] : NULL;
}

double welford_quantile_of(const struct welford_statistics *statistics, double quantile)
{
    for (size_t i = 0; statistics && i < statistics->quantile_count; i++)
        if (statistics->quantiles[i].quantile == quantile)
            return statistics->quantiles[i].value;
    return NAN;
}

void welford_answer_free(welford_answer *answer)
{
    if (!answer)
        return;
    for (size_t i = 0; i < answer->size; i++)
        free(answer->series[i]);
    free(answer->series);
    free(answer->coverage);
    free(answer->comparison);
    free(answer);
}
