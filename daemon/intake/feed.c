#include "daemon/intake/feed.h"

#include "daemon/intake/feed_retries.h"
#include "proto/key.h"

#define TOTALS_BYTES_A_SERIES 256 /* of --max-series */
#define TOTALS_MIN_BYTES (1u << 20)

void feed_begin(struct feed *feed, const char *sender, uint64_t delivery)
{
    const char *colon = strrchr(sender, ':');
    bool has_port = colon && colon[1 + strspn(colon + 1, "0123456789")] == '\0';
    size_t size = has_port ? (size_t)(colon - sender) : strlen(sender);
    feed->sender = feed_hash((struct text){sender, size}, 0);
    feed->delivery = delivery;
}

/* ---- Series ---- */

/* A sender's own tag of that name gives way, since a rate means something else for a counter. */
static size_t set_type(struct tag *tags, size_t count, const char *type)
{
    size_t at = 0;
    while (at < count && !text_equal(tags[at].key, text_of(METRIC_TYPE_TAG)))
        at++;
    tags[at] = (struct tag){text_of(METRIC_TYPE_TAG), text_of(type)};
    return size_max(count, at + 1);
}

bool feed_hold(struct feed *feed, struct text name, struct tag *tags, size_t tag_count,
               enum point_kind kind, struct feed_series *series, struct error *error)
{
    bool is_cumulative = kind == POINT_UNTYPED &&
                         pattern_any_matches(feed->cumulative, feed->cumulative_count, name);
    series->kind = is_cumulative ? POINT_TOTAL : kind;
    if (series->kind == POINT_GAUGE)
        tag_count = set_type(tags, tag_count, METRIC_GAUGE);
    else if (series->kind == POINT_INCREMENT || series->kind == POINT_TOTAL)
        tag_count = set_type(tags, tag_count, METRIC_COUNTER);
    struct key_buffer key;
    return key_build(&key, name, tags, tag_count, error) &&
           intake_hold(feed->intake, key_text(&key), &series->slot, error);
}

/* ---- Points ---- */

static bool check_time(struct point_origin origin, struct error *error)
{
    return !(origin.unix_seconds < 0) ||
           error_set(error, REASON(BAD_REQUEST), "the timestamp is before 1970");
}

static bool check_total(double value, struct error *error)
{
    return value_check(value, error) &&
           (value >= 0 ||
            error_set(error, REASON(BAD_REQUEST), "a running total cannot be %g", value));
}

static bool check_histogram(const struct point_histogram *histogram, struct error *error)
{
    if (!(histogram->count >= 0 && histogram->count <= WEIGHT_MAX))
        return error_set(error, REASON(BAD_SUMMARY),
                         "a histogram's count must be from 0 to 1e15, not %g", histogram->count);
    if (histogram->count == 0)
        return true;
    if (!value_check(histogram->sum / histogram->count, error))
        return error_wrap(error, "a histogram's mean");
    if ((!isnan(histogram->min) && !value_check(histogram->min, error)) ||
        (!isnan(histogram->max) && !value_check(histogram->max, error)))
        return error_wrap(error, "a histogram's min or max");
    return !(histogram->min > histogram->max) ||
           error_set(error, REASON(BAD_SUMMARY), "a histogram's min, %g, is above its max, %g",
                     histogram->min, histogram->max);
}

static enum total_outcome step(struct feed *feed, const struct total_point *point,
                               struct amount *amount)
{
    struct intake *intake = feed->intake;
    struct feed_memory *memory = feed->memory;
    struct totals *moved = memory->is_stored ? feed_marks_totals(&intake->feed_marks) : NULL;
    size_t max_bytes =
        size_max(intake->snapshot->max_series * TOTALS_BYTES_A_SERIES, TOTALS_MIN_BYTES);
    feed_memory_lock(memory);
    enum total_outcome outcome = totals_step(&memory->totals, point, amount, max_bytes, moved);
    memory->baselines += outcome == TOTAL_BASELINE;
    feed_memory_unlock(memory);
    return outcome;
}

/* Replaces a total's amount with its gain. Returns false if it gives no sample. The series is
 * admitted first, so that a point that is refused moves no total and can be sent again. */
static bool take_gain(struct feed *feed, uint32_t slot, struct amount *amount,
                      struct point_origin origin)
{
    struct intake *intake = feed->intake;
    if (!intake_admit(intake, slot, 1))
        return false;
    const struct {
        uint64_t instance;
        double start;
    } identity = {origin.instance, fmax(origin.start_unix_seconds, 0)};
    struct total_point point = {
        .sender = feed->sender ^ origin.process,
        .instance = feed_hash((struct text){(const char *)&identity, sizeof identity}, 0),
        .key = intake_key(intake, slot),
        .unix_seconds = origin.unix_seconds,
        .start_unix_seconds = origin.start_unix_seconds,
        .now_unix_seconds = intake_unix_seconds(intake, intake->now_us),
    };
    enum total_outcome outcome = step(feed, &point, amount);
    /* Only a repeat needs the search of the deletes. */
    uint32_t delete_number =
        outcome == TOTAL_REPEATED
            ? feed_find_delete(intake, slot, 0, origin.unix_seconds - TOTALS_MAX_AHEAD_SECONDS)
            : 0;
    if (delete_number) {
        int64_t deleted_ms = deletes_read(&intake->snapshot->deletes, delete_number)->clock_ms;
        point.deleted_unix_seconds = intake_unix_seconds(intake, 1000 * (deleted_ms + 1));
        outcome = step(feed, &point, amount);
    }
    if (outcome == TOTAL_REPEATED)
        feed_count_repeat(feed);
    feed->without_sample += outcome == TOTAL_BASELINE;
    if (outcome == TOTAL_NO_ROOM) {
        struct error error = {REASON(SERIES_LIMIT),
                              "this node follows as many running totals as --max-series allows"};
        intake_refuse(intake, slot, &error, 1);
    }
    return outcome == TOTAL_GAINED;
}

void feed_add(struct feed *feed, struct feed_series series, double value,
              struct point_origin origin)
{
    struct intake *intake = feed->intake;
    struct error error;
    if (!check_time(origin, &error) ||
        (series.kind == POINT_TOTAL && !check_total(value, &error))) {
        intake_refuse(intake, series.slot, &error, 1);
        return;
    }
    if (series.kind == POINT_TOTAL) {
        struct amount amount = {.value = value};
        if (!take_gain(feed, series.slot, &amount, origin))
            return;
        value = amount.value;
    }
    intake_add_dated(intake, series.slot, value, 1, intake_time_of(intake, origin.unix_seconds, 1));
}

static struct amount amount_of(struct point_histogram histogram)
{
    bool has_min = !isnan(histogram.min), has_max = !isnan(histogram.max);
    if (histogram.bins)
        histogram_fit(histogram.bins);
    return (struct amount){
        .value = histogram.count,
        .is_histogram = true,
        .sum = histogram.count > 0 ? histogram.sum : 0,
        .extremes = {has_min ? histogram.min : -VALUE_MAX, has_max ? histogram.max : VALUE_MAX,
                     !has_min, !has_max},
        .bins = histogram.bins,
    };
}

void feed_add_histogram(struct feed *feed, struct feed_series series,
                        struct point_histogram histogram, struct point_origin origin)
{
    struct intake *intake = feed->intake;
    struct error error;
    if (!check_time(origin, &error) || !check_histogram(&histogram, &error)) {
        intake_refuse(intake, series.slot, &error, 1);
        return;
    }
    struct amount amount = amount_of(histogram);
    if (series.kind == POINT_HISTOGRAM_TOTAL && !take_gain(feed, series.slot, &amount, origin))
        return;
    if (amount.value == 0) {
        feed->without_sample++;
        return;
    }
    if (!value_check(amount.sum / amount.value, &error)) {
        intake_refuse(intake, series.slot, &error, 1);
        return;
    }
    char bytes[SKETCH_MAX_BYTES];
    bool has_bins = amount.bins && amount.bins->count > 0;
    intake_add_moments(intake, series.slot,
                       moments_of_histogram(amount.value, amount.sum, amount.extremes),
                       has_bins ? histogram_write(amount.bins, bytes) : NO_SKETCH,
                       intake_time_of(intake, origin.unix_seconds, 1));
}

void feed_add_sum(struct feed *feed, struct feed_series series, double sum, double count,
                  struct point_origin origin)
{
    struct error error;
    struct point_histogram histogram = {count, sum, NAN, NAN, NULL};
    struct amount amount = amount_of(histogram);
    series.kind = POINT_INCREMENT;
    if (!check_time(origin, &error) || !check_histogram(&histogram, &error))
        intake_refuse(feed->intake, series.slot, &error, 1);
    else if (take_gain(feed, series.slot, &amount, origin))
        feed_add(feed, series, amount.value > 0 ? amount.sum : 0, origin);
}

void feed_expire(struct feed *feed, int64_t now_us)
{
    feed_memory_lock(feed->memory);
    totals_expire(&feed->memory->totals, intake_unix_seconds(feed->intake, now_us));
    repeats_expire(&feed->memory->repeats, now_us / 1000);
    feed_memory_unlock(feed->memory);
}

void feed_free(struct feed *feed)
{
    vec_free(&feed->unsettled);
}
