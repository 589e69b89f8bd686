#include "daemon/intake/line_points.h"

#include "daemon/intake/feed_retries.h"

/* It is flattened so that the hashes stay in registers. */
__attribute__((flatten)) void line_points_add(struct line_points *queue,
                                              const struct point_line *line,
                                              const struct point_field *fields, size_t count)
{
    struct series_hash series = series_hash_add((struct series_hash){0}, 1, line->series);
    vec_reserve(&queue->points, queue->points.count + count);
    for (size_t i = 0; i < count; i++) {
        struct queued_point *point = &queue->points.at[queue->points.count++];
        point->hash = fields[i].name.size ? series_hash_add(series, 2, fields[i].name) : series;
        point->field = fields[i];
    }
    struct queued_line *queued = &queue->lines[queue->line_count++];
    queued->series = line->series;
    queued->origin = POINT_AT(line->unix_seconds);
    queued->end = queue->points.count;
    queued->is_checked = queue->is_retried && !isnan(line->unix_seconds);
    if (queued->is_checked)
        queued->hash = feed_hash(line->values, 0) + series.low;
    if (queue->points.count >= LINE_POINTS_QUEUED)
        line_points_flush(queue);
}

/* A new series is admitted before its sample comes. So a flood of refused series does not fill the
 * cache, and a line of which nothing can count is not remembered as counted. */
static bool hold_new(struct line_points *queue, struct text series, struct queued_point *point)
{
    struct feed *feed = queue->feed;
    struct error error;
    if (!queue->hold(feed, series, point->field.name, &point->series, &error)) {
        tally_add(&feed->intake->refusals, &error, 1);
        return false;
    }
    if (value_is_valid(point->field.value) && !intake_admit(feed->intake, point->series.slot, 1)) {
        feed_release(feed, point->series);
        return false;
    }
    if (!series_cache_keep(&queue->cache, feed, point->hash, point->series))
        vec_push(&queue->uncached, point->series);
    return true;
}

/* Gives each point its series, and lists the hashes of the lines that may be repeats. */
static struct dated_hashes find_series(struct line_points *queue, uint64_t *hashes)
{
    struct dated_hashes checked = {hashes, 0, INFINITY, -INFINITY, 0};
    for (size_t i = 0, at = 0; i < queue->line_count; i++) {
        struct queued_line *queued = &queue->lines[i];
        bool has_series = false;
        for (; at < queued->end; at++) {
            struct queued_point *point = &queue->points.at[at];
            if (series_cache_find(&queue->cache, point->hash, &point->series) ||
                hold_new(queue, queued->series, point))
                has_series = true;
            else
                point->series.slot = NO_ID;
        }
        queued->is_checked &= has_series;
        if (queued->is_checked) {
            double time = queued->origin.unix_seconds;
            hashes[checked.count++] = queued->hash;
            checked.earliest = time < checked.earliest ? time : checked.earliest;
            checked.latest = time > checked.latest ? time : checked.latest;
        }
    }
    return checked;
}

static void prefetch_folds(const struct line_points *queue)
{
    for (size_t i = 0, at = 0; i < queue->line_count; i++) {
        bool is_dated = !isnan(queue->lines[i].origin.unix_seconds);
        for (; at < queue->lines[i].end; at++)
            if (queue->points.at[at].series.slot != NO_ID)
                intake_prefetch(queue->feed->intake, queue->points.at[at].series.slot, is_dated);
    }
}

static struct point_mark mark_of(const struct queued_line *line, size_t at, int32_t before)
{
    uint64_t place = line->end - at;
    return (struct point_mark){
        feed_hash((struct text){(const char *)&place, sizeof place}, line->hash),
        line->origin.unix_seconds, before};
}

/* Whether a point whose series was refused still counts from an earlier try, as it does if the
 * series has expired since. The series is held again for its key, which the deletes must match. */
static bool still_counts(struct line_points *queue, struct text written,
                         const struct queued_point *point, struct point_mark mark)
{
    struct feed_series series;
    struct error error;
    if (mark.before == NOT_COUNTED ||
        !queue->hold(queue->feed, written, point->field.name, &series, &error))
        return false;
    bool lacks = feed_lacks(queue->feed, series, mark);
    feed_release(queue->feed, series);
    return !lacks;
}

/* A line is remembered as a whole, so each of its points that is refused needs a note. */
static void add_line(struct line_points *queue, const struct queued_line *line, size_t from,
                     int32_t before)
{
    struct feed *feed = queue->feed;
    bool is_repeat = true;
    for (size_t at = from; at < line->end; at++) {
        const struct queued_point *point = &queue->points.at[at];
        if (point->series.slot == NO_ID) {
            if (line->is_checked &&
                !still_counts(queue, line->series, point, mark_of(line, at, before)))
                feed_note_refusal(feed, mark_of(line, at, before));
        } else if (before == NOT_COUNTED ||
                   feed_lacks(feed, point->series, mark_of(line, at, before))) {
            uint64_t refused = tally_total(feed->intake->refusals);
            feed_add(feed, point->series, point->field.value, line->origin);
            if (line->is_checked && tally_total(feed->intake->refusals) != refused)
                feed_note_refusal(feed, mark_of(line, at, before));
            is_repeat = false;
        }
    }
    if (is_repeat && before != NOT_COUNTED)
        feed_count_repeat(feed);
}

/* Each step that misses the CPU's cache has a short loop of its own, in which the misses overlap.
 */
__attribute__((noinline)) void line_points_flush(struct line_points *queue)
{
    uint64_t hashes[LINE_POINTS_QUEUED];
    int32_t before[LINE_POINTS_QUEUED];
    for (size_t i = 0; i < queue->points.count; i++)
        series_cache_prefetch(&queue->cache, queue->points.at[i].hash);
    struct dated_hashes checked = find_series(queue, hashes);
    prefetch_folds(queue);
    if (checked.count > 0)
        feed_find_repeats(queue->feed, checked, before);
    for (size_t i = 0, at = 0, next = 0; i < queue->line_count; at = queue->lines[i++].end)
        add_line(queue, &queue->lines[i], at,
                 queue->lines[i].is_checked ? before[next++] : NOT_COUNTED);
    for (size_t i = 0; i < queue->uncached.count; i++)
        feed_release(queue->feed, queue->uncached.at[i]);
    queue->line_count = queue->points.count = queue->uncached.count = 0;
}

void line_points_free(struct line_points *queue)
{
    series_cache_free(&queue->cache, queue->feed);
    vec_free(&queue->points);
    vec_free(&queue->uncached);
}

bool line_check_no_lone_cr(struct text line, struct error *error)
{
    line = text_trim(line.data, line.data + line.size, " \t\r");
    return !memchr(line.data, '\r', line.size) || memchr(line.data, '\n', line.size) ||
           error_set(error, REASON(MALFORMED_LINE),
                     "it has a CR with no LF: end lines in LF or CRLF");
}
