/* Checks an answer against the reference:
 *
 *   - Its span holds the one that was asked, and is wider only by the buckets of that age.
 *   - It is clipped, or has a gap, only for a cause in the settings or the schedule.
 *   - Each series, and each bucket of a timeline, has exactly the samples in its stated span.
 *   - Nodes that state the same epoch and span give the same bits. */
#include <inttypes.h>
#include <stdio.h>

#include "tests/sim/archive/saga.h"

#define QUANTILE_ERROR 0.006
#define MANY_GAPS 50
#define BIN_EDGE_SLACK 1e-6

struct trial {
    struct saga *saga;
    const Welford__Query *query;
    const struct reply *reply;
    const struct state *state;
    struct time_span asked, stated; /* on the cluster's clock */
    struct spans gaps;
    bool has_expired; /* it must have the series that have expired */
    char what[256];
};

static int64_t clock_of(const struct trial *trial, int64_t unix_ms)
{
    return unix_ms - trial->state->origin_unix_ms;
}

static double minutes_ago(const struct trial *trial, int64_t time_ms)
{
    return ((double)trial->state->clock_ms - (double)time_ms) / MINUTE_MS;
}

/* ---- Spans ---- */

/* The bucket that the archive may have for a time of that age. */
static struct time_span widest_bucket(const struct trial *trial, int64_t time_ms)
{
    int64_t width_ms = trial->state->clock_ms - time_ms > 2 * DAY_MS ? HOUR_MS : 5 * MINUTE_MS;
    int64_t from_ms = time_ms - (time_ms + trial->state->origin_unix_ms) % width_ms;
    return (struct time_span){from_ms - trial->saga->slack_ms,
                              from_ms + width_ms + trial->saga->slack_ms};
}

static struct time_span asked_span(const struct trial *trial)
{
    const Welford__Query *query = trial->query;
    int64_t now_ms = trial->state->clock_ms;
    int64_t to_ms =
        query->to_unix_ms ? int64_min(clock_of(trial, query->to_unix_ms), now_ms) : now_ms;
    return (struct time_span){query->from_unix_ms ? clock_of(trial, query->from_unix_ms)
                              : query->window_ms  ? to_ms - query->window_ms
                                                  : INT64_MIN,
                              to_ms};
}

/* Returns where the samples begin that the answer must have. Before the cluster began, it need
 * state only the time from its first sample on. */
static int64_t check_span(const struct trial *trial)
{
    struct saga *saga = trial->saga;
    const struct state *state = trial->state;
    const Welford__Coverage *coverage = trial->reply->coverage;
    struct time_span asked = trial->asked, stated = trial->stated;
    check(stated.from_ms <= stated.to_ms && stated.to_ms <= state->clock_ms &&
              stated.to_ms >= asked.to_ms,
          "%s ends at the wrong time", trial->what);
    check(coverage->clipped || asked.from_ms == INT64_MIN || stated.from_ms <= asked.from_ms,
          "%s is clipped, and does not say so", trial->what);
    check(!coverage->clipped || coverage->no_keeper || stated.from_ms > asked.from_ms,
          "%s says that it is clipped", trial->what);
    if (stated.from_ms < stated.to_ms)
        check(stated.to_ms <= widest_bucket(trial, asked.to_ms - 1).to_ms &&
                  (asked.from_ms == INT64_MIN ||
                   stated.from_ms >= widest_bucket(trial, asked.from_ms).from_ms),
              "%s is too wide", trial->what);
    if (coverage->no_keeper) {
        check(trial->reply->may_lack_keeper && coverage->clipped, "%s finds no keeper",
              trial->what);
        MET(saga, NO_KEEPER)++;
        return stated.from_ms;
    }
    int64_t reach_ms = state->reach_ms + saga->slack_ms;
    if (saga->room_from_ms > 0)
        reach_ms = int64_max(reach_ms, widest_bucket(trial, saga->room_from_ms).to_ms);
    /* A span within the history begins after the buckets that a take-over has lost. */
    for (size_t i = 0; i < saga->lost.count && asked.from_ms >= state->history_from_ms; i++)
        reach_ms = int64_max(reach_ms, saga->lost.at[i].to_ms);
    int64_t from_ms = int64_max(asked.from_ms, reach_ms);
    check(stated.from_ms <= int64_max(from_ms, state->began_ms), "%s is clipped with no cause",
          trial->what);
    MET(saga, BEFORE_ARCHIVE) += asked.from_ms < reach_ms && reach_ms > state->began_ms;
    MET(saga, BEFORE_BEGINNING) += stated.from_ms < int64_min(state->began_ms, stated.to_ms);
    MET(saga, COARSE_SPAN) += asked.from_ms > stated.from_ms + 5 * MINUTE_MS;
    MET(saga, FINE_SPAN) += stated.from_ms < asked.from_ms &&
                            asked.from_ms < state->history_from_ms &&
                            state->clock_ms - asked.from_ms < 2 * DAY_MS;
    return from_ms < asked.to_ms ? int64_min(from_ms, stated.from_ms) : stated.from_ms;
}

static void check_gaps(struct trial *trial)
{
    const struct saga *saga = trial->saga;
    const Welford__Coverage *coverage = trial->reply->coverage;
    struct spans lost = {0};
    for (size_t i = 0; i < saga->lost.count; i++)
        vec_push(&lost, saga->lost.at[i]);
    vec_push(&lost, (struct time_span){INT64_MIN, saga->room_from_ms});
    spans_join(&lost, true);
    /* The catalog joins its oldest gaps once it has a hundred. */
    if (lost.count > MANY_GAPS)
        lost.at[1].to_ms = lost.at[lost.count - 1].to_ms;
    spans_join(&lost, true);
    for (size_t i = 0; i < coverage->n_gaps; i++) {
        struct time_span gap = {clock_of(trial, coverage->gaps[i]->from_unix_ms),
                                clock_of(trial, coverage->gaps[i]->to_unix_ms)};
        size_t at = spans_find(&lost, gap.from_ms);
        check(trial->reply->may_lack_files ||
                  (at < lost.count && lost.at[at].from_ms <= gap.from_ms &&
                   gap.to_ms <= lost.at[at].to_ms),
              "%s has a gap with no cause, from %.3f to %.3f", trial->what,
              minutes_ago(trial, gap.from_ms), minutes_ago(trial, gap.to_ms));
        vec_push(&trial->gaps, gap);
    }
    vec_free(&lost);
    MET(trial->saga, WITH_GAP) += coverage->n_gaps > 0;
}

/* ---- Samples ---- */

/* The exact statistics of some samples of one type. */
struct exact {
    enum series_type type;
    int64_t count, sum, squares, in_gaps;
    int min, max;
    uint64_t members;
    VEC(int) values;
    int64_t last_us;
    VEC(double) lasts; /* samples of the same microsecond have no order */
};

static double offset_of(enum series_type type)
{
    return type == SERIES_GAUGE ? GAUGE_OFFSET : 0;
}

static void add_sample(struct exact *exact, const struct sample *sample)
{
    int value = exact->type == SERIES_SET ? 1 : sample->value;
    exact->min = exact->count == 0 || value < exact->min ? value : exact->min;
    exact->max = value > exact->max ? value : exact->max;
    exact->count++;
    exact->sum += value;
    exact->squares += (int64_t)value * value;
    if (exact->type == SERIES_SET)
        exact->members |= UINT64_C(1) << sample->value;
    if (exact->type == SERIES_TIMING)
        vec_push(&exact->values, value);
    if (exact->count == 1 || sample->time_us > exact->last_us) {
        exact->last_us = sample->time_us;
        exact->lasts.count = 0;
    }
    if (sample->time_us == exact->last_us)
        vec_push(&exact->lasts, offset_of(exact->type) + value);
}

static void add_series(const struct trial *trial, struct exact *exact, unsigned series,
                       struct time_span span)
{
    struct saga *saga = trial->saga;
    const struct reference *reference = &saga->reference;
    const struct state *state = trial->state;
    bool is_deleted = false, is_expired = false, is_late = false;
    int64_t count = exact->count;
    /* The epoch's own millisecond is in a span that ends with it. */
    size_t end = reference_seek(reference, series, span.to_ms + (span.to_ms == state->clock_ms));
    for (size_t i = reference_seek(reference, series, span.from_ms); i < end; i++) {
        const struct sample *sample = reference->samples[series].at[i];
        if (marks_have(state->deleted[series], sample)) {
            is_deleted = true;
        } else if (marks_have(state->counted, sample)) {
            bool has_expired = marks_have(state->expired[series], sample);
            is_expired |= has_expired;
            if (has_expired && !trial->has_expired)
                continue;
            is_late |= sample->is_late;
            add_sample(exact, sample);
            size_t gap = spans_find(&trial->gaps, sample->time_us / 1000);
            exact->in_gaps +=
                gap < trial->gaps.count && trial->gaps.at[gap].from_ms <= sample->time_us / 1000;
        }
    }
    MET(saga, WITHOUT_DELETED) += is_deleted;
    MET(saga, BACK_AFTER_DELETE) += is_deleted && exact->count > count;
    MET(saga, WITH_LATE) += is_late;
    saga->met[trial->has_expired ? MET_WITH_EXPIRED : MET_WITHOUT_EXPIRED] += is_expired;
}

static int ascending(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

static struct exact exact_of(const struct trial *trial, series_set set, struct time_span span)
{
    struct exact exact = {.type = type_of((unsigned)__builtin_ctz(set))};
    for (unsigned series = 0; series < SERIES_COUNT && span.from_ms < span.to_ms; series++)
        if (set >> series & 1)
            add_series(trial, &exact, series, span);
    if (exact.values.count > 1)
        qsort(exact.values.at, exact.values.count, sizeof(int), ascending);
    return exact;
}

static void exact_free(struct exact *exact)
{
    vec_free(&exact->values);
    vec_free(&exact->lasts);
}

static bool has_sketch_of(const Welford__Figures *figures, const struct exact *exact)
{
    if (exact->type == SERIES_SET)
        return figures->distinct == __builtin_popcountll(exact->members);
    if (exact->type == SERIES_GAUGE)
        return figures->n_values == 0 && isnan(figures->distinct);
    const int *values = exact->values.at;
    bool is_right = figures->n_values > 0 && figures->quantiles_covered == 1;
    for (size_t i = 0; i < figures->n_values; i++) {
        int value = values[(size_t)ceil(figures->quantiles[i] * (double)exact->count) - 1];
        is_right &= fabs(figures->values[i] - value) <= QUANTILE_ERROR * value;
    }
    const Welford__Histogram *bins = figures->histogram;
    for (size_t i = 0, first = 0; is_right && bins && i < bins->n_counts; i++) {
        size_t end = first + (size_t)bins->counts[i];
        is_right = end > first && end <= exact->values.count &&
                   values[first] >= bins->lows[i] * (1 - BIN_EDGE_SLACK) &&
                   values[end - 1] <= bins->highs[i] * (1 + BIN_EDGE_SLACK);
        first = end;
    }
    return is_right;
}

/* Returns whether it has all the samples, as it must unless some are in a gap. */
static bool check_figures(const struct trial *trial, const Welford__Bucket *got,
                          const struct exact *exact)
{
    char what[400];
    double count = (double)exact->count, offset = offset_of(exact->type);
    bool is_counted = got->count <= count && got->count >= count - (double)exact->in_gaps;
    if (is_counted && (got->count < count || count == 0))
        return false;
    double mean = offset + (double)exact->sum / count;
    double m2 = (double)(exact->count * exact->squares - exact->sum * exact->sum) / count;
    bool has_moments = is_counted && fabs(got->mean - mean) <= 1e-15 * mean &&
                       fabs(got->m2 - m2) <= 1e-13 * m2 && got->min == offset + exact->min &&
                       got->max == offset + exact->max;
    if (has_moments && has_sketch_of(got->figures, exact))
        return true;
    snprintf(what, sizeof what, "%s: %s from %.3f to %.3f", trial->what, series_name(exact->type),
             minutes_ago(trial, clock_of(trial, got->from_unix_ms)),
             minutes_ago(trial, clock_of(trial, got->to_unix_ms)));
    check(is_counted, "%s has %g samples, not %g", what, got->count, count);
    check(has_moments, "%s has mean %.17g and M2 %.17g, not %.17g and %.17g, or other extremes",
          what, got->mean, got->m2, mean, m2);
    fail_msg("%s has the sketch of other samples", what);
    return false;
}

static void check_timeline(const struct trial *trial, const Welford__Statistics *got,
                           series_set set)
{
    int64_t step_ms = trial->query->step_ms, end_ms = trial->stated.from_ms;
    double count = 0;
    for (size_t i = 0; i < got->n_buckets; i++) {
        const Welford__Bucket *bucket = got->buckets[i];
        struct time_span span = {clock_of(trial, bucket->from_unix_ms),
                                 clock_of(trial, bucket->to_unix_ms)};
        struct time_span widest = widest_bucket(trial, span.from_ms);
        check(span.from_ms >= end_ms && span.to_ms <= trial->stated.to_ms &&
                  span.to_ms <=
                      widest.to_ms + (step_ms ? step_ms + widest.to_ms - widest.from_ms : 0),
              "%s has a bucket from %.3f to %.3f", trial->what, minutes_ago(trial, span.from_ms),
              minutes_ago(trial, span.to_ms));
        end_ms = span.to_ms;
        struct exact exact = exact_of(trial, set, span);
        MET(trial->saga, TIMELINE_BUCKET) += check_figures(trial, bucket, &exact);
        exact_free(&exact);
        count += bucket->count;
    }
    check(count == got->count, "%s has a timeline of %g samples, not %g", trial->what, count,
          got->count);
}

static void check_group(const struct trial *trial, const Welford__Statistics *got, series_set set,
                        int64_t from_ms)
{
    Welford__Bucket whole = WELFORD__BUCKET__INIT;
    whole.from_unix_ms = from_ms + trial->state->origin_unix_ms;
    whole.to_unix_ms = trial->reply->coverage->to_unix_ms;
    whole.count = got->count;
    whole.mean = got->mean;
    whole.m2 = got->m2;
    whole.min = got->min;
    whole.max = got->max;
    whole.figures = got->figures;
    struct exact exact = exact_of(trial, set, (struct time_span){from_ms, trial->stated.to_ms});
    if (check_figures(trial, &whole, &exact)) {
        bool has_last = false;
        for (size_t i = 0; i < exact.lasts.count; i++)
            has_last |= got->last == exact.lasts.at[i];
        check(has_last, "%s has the wrong last sample of %s", trial->what, series_name(exact.type));
        MET(trial->saga, MERGED_GROUP) += __builtin_popcount(set) > 1;
    }
    exact_free(&exact);
    if (trial->query->timeline)
        check_timeline(trial, got, set);
}

static void check_groups(const struct trial *trial, series_set left, int64_t from_ms)
{
    for (size_t i = 0; i < trial->reply->series.count; i++) {
        const Welford__Statistics *got = trial->reply->series.at[i];
        series_set set = left & series_with(text_of_bytes(got->name), got->tags, got->n_tags);
        check(set != 0, "%s has a series twice, or one that was not asked for", trial->what);
        left &= ~set;
        check_group(trial, got, set, from_ms);
    }
    for (unsigned series = 0; series < SERIES_COUNT; series++)
        if (left >> series & 1)
            check_group(trial, &(Welford__Statistics)WELFORD__STATISTICS__INIT, 1u << series,
                        from_ms);
}

/* ---- Answers ---- */

static uint64_t bits_of(const struct reply *reply)
{
    uint64_t bits = 0;
    for (size_t i = 0; i < reply->series.count; i++) {
        uint8_t *packed = must_alloc(welford__statistics__get_packed_size(reply->series.at[i]));
        bits = XXH3_64bits_withSeed(packed, welford__statistics__pack(reply->series.at[i], packed),
                                    bits);
        free(packed);
    }
    return bits;
}

/* Returns whether another node has given this answer, which is then checked already. */
static bool is_seconded(const struct trial *trial, struct poll *poll)
{
    const Welford__Coverage *coverage = trial->reply->coverage;
    if (coverage->n_gaps > 0)
        return false;
    struct opinion own = {coverage->epoch, bits_of(trial->reply), coverage->from_unix_ms,
                          coverage->to_unix_ms, trial->has_expired};
    for (size_t i = 0; i < poll->opinions.count; i++) {
        const struct opinion *other = &poll->opinions.at[i];
        if (other->epoch != own.epoch || other->from_unix_ms != own.from_unix_ms ||
            other->to_unix_ms != own.to_unix_ms || other->has_expired != own.has_expired)
            continue;
        check(other->bits == own.bits, "%s has other bits than another node's", trial->what);
        MET(trial->saga, SAME_BITS)++;
        return true;
    }
    vec_push(&poll->opinions, own);
    return false;
}

void judge(struct saga *saga, struct poll *poll, const struct reply *reply)
{
    const Welford__Coverage *coverage = reply->coverage;
    const Welford__Query *query = poll->query;
    const char *name = reply->rank->store.disks[0]->node;
    if (coverage->epoch == 0) {
        check(reply->series.count == 0 && coverage->stale, "%s answers with no state", name);
        return;
    }
    struct trial trial = {saga, query, reply,
                          .state = reference_find(&saga->reference, coverage->epoch)};
    check(trial.state, "%s answers from an epoch that no root has made", name);
    trial.asked = asked_span(&trial);
    trial.stated = (struct time_span){clock_of(&trial, coverage->from_unix_ms),
                                      clock_of(&trial, coverage->to_unix_ms)};
    trial.has_expired =
        query->from_unix_ms || query->to_unix_ms ||
        (trial.asked.from_ms < trial.state->history_from_ms && !coverage->no_keeper);
    snprintf(trial.what, sizeof trial.what,
             "the answer of %s in the epoch %#" PRIx64 " (%s from %.3f to %.3f minutes ago, step "
             "%" PRId64 ", stated from %.3f to %.3f)",
             name, coverage->epoch, query->window_ms ? "a window" : "a span",
             minutes_ago(&trial, trial.asked.from_ms), minutes_ago(&trial, trial.asked.to_ms),
             query->step_ms / MINUTE_MS, minutes_ago(&trial, trial.stated.from_ms),
             minutes_ago(&trial, trial.stated.to_ms));
    trace(saga->world, "%s has %zu series", trial.what, reply->series.count);
    MET(saga, ANSWER)++;
    int64_t from_ms = check_span(&trial);
    check_gaps(&trial);
    if (!is_seconded(&trial, poll))
        check_groups(&trial, poll->selected, from_ms);
    vec_free(&trial.gaps);
}
