#include "daemon/intake/feed.h"

#include "proto/key.h"

#define TOTALS_BYTES_A_SERIES 256 /* of --max-series */
#define TOTALS_MIN_BYTES (1u << 20)
#define REPEATS_AT_ONCE 256

uint64_t feed_secret[3];

static void lock(struct feed_memory *memory)
{
    if (memory->lock)
        memory->lock(memory);
}

static void unlock(struct feed_memory *memory)
{
    if (memory->unlock)
        memory->unlock(memory);
}

static double unix_seconds_of(const struct intake *intake, int64_t time_us)
{
    return (double)intake->snapshot->history.grid.origin_unix_ms / 1e3 + (double)time_us / 1e6;
}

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

/* Replaces a total's amount with its gain. Returns false if it gives no sample. */
static bool take_gain(struct feed *feed, uint32_t slot, struct amount *amount,
                      struct point_origin origin)
{
    struct intake *intake = feed->intake;
    struct feed_memory *memory = feed->memory;
    const struct {
        uint64_t instance;
        double start;
    } identity = {origin.instance, fmax(origin.start_unix_seconds, 0)};
    int64_t deleted_ms = intake->snapshot->deleted_ms;
    const struct total_point point = {
        feed->sender ^ origin.process,
        feed_hash((struct text){(const char *)&identity, sizeof identity}, 0),
        intake_key(intake, slot),
        origin.unix_seconds,
        origin.start_unix_seconds,
        unix_seconds_of(intake, intake->now_us),
        deleted_ms && !intake_has_place(intake, slot)
            ? unix_seconds_of(intake, 1000 * (deleted_ms + 1))
            : 0,
    };
    struct totals *moved = memory->is_stored ? feed_marks_totals(&intake->feed_marks) : NULL;
    size_t max_bytes =
        size_max(intake->snapshot->max_series * TOTALS_BYTES_A_SERIES, TOTALS_MIN_BYTES);
    lock(memory);
    enum total_outcome outcome = totals_step(&memory->totals, &point, amount, max_bytes, moved);
    memory->baselines += outcome == TOTAL_BASELINE;
    memory->repeated += outcome == TOTAL_REPEATED;
    unlock(memory);
    feed->repeated += outcome == TOTAL_REPEATED;
    feed->without_sample += outcome == TOTAL_BASELINE || outcome == TOTAL_REPEATED;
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

/* What was deleted may be sent anew. Another worker's snapshot can be older. */
static void note_delete(struct feed_memory *memory, int64_t deleted_ms)
{
    if (deleted_ms > memory->deleted_ms) {
        memory->deleted_ms = deleted_ms;
        repeats_free(&memory->repeats);
    }
}

void feed_find_repeats(struct feed *feed, struct dated_hashes hashes, bool *is_repeat)
{
    struct feed_memory *memory = feed->memory;
    struct intake *intake = feed->intake;
    size_t found = 0;
    lock(memory);
    note_delete(memory, intake->snapshot->deleted_ms);
    struct hashes *noted =
        memory->is_stored ? feed_marks_points(&intake->feed_marks, memory->deleted_ms) : NULL;
    for (size_t done = 0; done < hashes.count; done += REPEATS_AT_ONCE) {
        uint64_t of_sender[REPEATS_AT_ONCE];
        struct dated_hashes some = {of_sender, size_min(hashes.count - done, REPEATS_AT_ONCE),
                                    hashes.earliest, hashes.latest};
        for (size_t i = 0; i < some.count; i++)
            of_sender[i] = hashes.at[done + i] ^ feed->sender;
        found += repeats_find(&memory->repeats, some, (uint32_t)feed->delivery,
                              intake->now_us / 1000, is_repeat + done, noted);
    }
    memory->repeated += found;
    unlock(memory);
    feed->repeated += found;
    feed->without_sample += found;
}

void feed_expire(struct feed *feed, int64_t now_us)
{
    lock(feed->memory);
    totals_expire(&feed->memory->totals, unix_seconds_of(feed->intake, now_us));
    repeats_expire(&feed->memory->repeats, now_us / 1000);
    unlock(feed->memory);
}

/* ---- The memory on disk ---- */

struct piece *feed_memory_opening(const struct feed_memory *memory)
{
    Piece__Feed opening = PIECE__FEED__INIT;
    opening.secret = feed_secret;
    opening.n_secret = LENGTH(feed_secret);
    opening.began_unix_seconds = memory->totals.began_unix_seconds;
    return piece_pack(PIECE_FEED, &opening);
}

/* No delivery of this process has the number 0. */
static void restore_points(struct feed_memory *memory, const Piece__Points *points)
{
    note_delete(memory, points->deleted_ms);
    if (points->deleted_ms < memory->deleted_ms)
        return;
    bool *is_repeat = must_alloc(points->n_hashes * sizeof *is_repeat);
    struct dated_hashes hashes = {points->hashes, points->n_hashes, -INFINITY, INFINITY};
    repeats_find(&memory->repeats, hashes, 0, REPEATS_NO_TIME, is_repeat, NULL);
    free(is_repeat);
}

void feed_memory_restore(struct feed_memory *memory, const struct piece *piece)
{
    if (piece->kind == PIECE_TOTALS) {
        totals_decode(&memory->totals, piece);
        return;
    }
    void *message = piece_unpack(piece);
    if (piece->kind == PIECE_POINTS) {
        restore_points(memory, message);
    } else {
        const Piece__Feed *opening = message;
        memcpy(feed_secret, opening->secret, sizeof feed_secret);
        memory->totals.began_unix_seconds = opening->began_unix_seconds;
    }
    message_free(message);
}

void feed_memory_free(struct feed_memory *memory)
{
    totals_free(&memory->totals);
    repeats_free(&memory->repeats);
}
