#include "daemon/intake/feed_retries.h"

#include "daemon/query/select.h"

#define REPEATS_AT_ONCE 256

static bool has_deleted(const struct past_delete *past, struct text key)
{
    struct arena arena = {0};
    struct selector selector =
        selector_of_past_delete((struct text){past->request, past->size}, &arena);
    bool matches = selector_matches(&selector, key);
    arena_free(&arena);
    return matches;
}

uint32_t feed_find_delete(const struct intake *intake, uint32_t slot, uint32_t after_number,
                          double after_unix_seconds)
{
    const struct deletes *deletes = &intake->snapshot->deletes;
    for (uint32_t number = deletes->count; number > after_number; number--) {
        const struct past_delete *past = deletes_read(deletes, number);
        if (!past || intake_unix_seconds(intake, 1000 * past->clock_ms) < after_unix_seconds)
            break;
        if (has_deleted(past, intake_key(intake, slot)))
            return number;
    }
    return 0;
}

static bool is_missing(const struct feed *feed, struct feed_series series, int32_t delete_count)
{
    return delete_count == NOT_COUNTED ||
           feed_find_delete(feed->intake, series.slot, (uint32_t)delete_count, -INFINITY) > 0;
}

static void mark_notes(struct feed *feed, const uint64_t *notes, size_t count)
{
    struct intake *intake = feed->intake;
    if (feed->memory->is_stored && count > 0)
        feed_marks_add_points(&intake->feed_marks, notes, count, intake->snapshot->deletes.count);
}

/* Changes to the repeats go between these two. */
static size_t begin_notes(struct feed *feed)
{
    feed->sealed_count -= size_min(repeat_notes_bound(&feed->unsettled), feed->sealed_count);
    vec_reserve(&feed->unsettled, feed->unsettled.count + 1);
    feed_memory_lock(feed->memory);
    return feed->unsettled.count;
}

static void end_notes(struct feed *feed, size_t first)
{
    feed_memory_unlock(feed->memory);
    mark_notes(feed, feed->unsettled.at + first, feed->unsettled.count - first);
}

void feed_find_repeats(struct feed *feed, struct dated_hashes hashes, int32_t *before)
{
    struct feed_memory *memory = feed->memory;
    struct intake *intake = feed->intake;
    size_t first = begin_notes(feed);
    for (size_t done = 0; done < hashes.count; done += REPEATS_AT_ONCE) {
        uint64_t of_sender[REPEATS_AT_ONCE];
        struct dated_hashes some = {of_sender, size_min(hashes.count - done, REPEATS_AT_ONCE),
                                    hashes.earliest, hashes.latest,
                                    (int32_t)intake->snapshot->deletes.count};
        for (size_t i = 0; i < some.count; i++)
            of_sender[i] = hashes.at[done + i] ^ feed->sender;
        repeats_count(&memory->repeats, some, (uint32_t)feed->delivery, intake->now_us / 1000,
                      before + done, &feed->unsettled);
    }
    end_notes(feed, first);
}

static int32_t find_repeat(struct feed *feed, uint64_t hash, double unix_seconds)
{
    int32_t before;
    feed_find_repeats(feed, (struct dated_hashes){&hash, 1, unix_seconds, unix_seconds, 0},
                      &before);
    return before;
}

/* A point is remembered apart from its line once it has been refused. */
bool feed_lacks(struct feed *feed, struct feed_series series, struct point_mark mark)
{
    feed_memory_lock(feed->memory);
    bool is_apart = repeats_has(&feed->memory->repeats, mark.hash ^ feed->sender);
    feed_memory_unlock(feed->memory);
    return is_missing(feed, series,
                      is_apart ? find_repeat(feed, mark.hash, mark.unix_seconds) : mark.before);
}

void feed_note_refusal(struct feed *feed, struct point_mark mark)
{
    size_t first = begin_notes(feed);
    repeats_refuse(&feed->memory->repeats, mark.hash ^ feed->sender, mark.unix_seconds,
                   feed->intake->now_us / 1000, &feed->unsettled);
    end_notes(feed, first);
}

void feed_count_repeat(struct feed *feed)
{
    feed_memory_lock(feed->memory);
    feed->memory->repeated++;
    feed_memory_unlock(feed->memory);
    feed->repeated++;
    feed->without_sample++;
}

bool feed_admit_once(struct feed *feed, struct feed_series series, uint64_t hash,
                     double unix_seconds)
{
    if (!intake_admit(feed->intake, series.slot, 1))
        return false;
    if (is_missing(feed, series, find_repeat(feed, hash, unix_seconds)))
        return true;
    feed_count_repeat(feed);
    return false;
}

void feed_begin_round(struct feed *feed)
{
    feed->sealed_count = feed->unsettled.count;
}

static void outlive_deletes(struct feed *feed, uint32_t delete_count)
{
    feed_memory_lock(feed->memory);
    for (size_t i = 0; i < feed->unsettled.count; i++)
        if (repeats_outlive(&feed->memory->repeats, feed->unsettled.at[i], (int32_t)delete_count))
            mark_notes(feed, &feed->unsettled.at[i], 1);
    feed_memory_unlock(feed->memory);
}

/* After a gap in the epochs, the deletes may be from while this node was away. */
void feed_end_round(struct feed *feed)
{
    const struct snapshot *snapshot = feed->intake->snapshot;
    if (snapshot->epoch == feed->epoch + 1) {
        vec_remove(&feed->unsettled, 0, feed->sealed_count);
        feed->sealed_count = 0;
    }
    if (snapshot->deletes.count > feed->delete_count)
        outlive_deletes(feed, snapshot->deletes.count);
    if (feed->unsettled.count == 0)
        vec_free(&feed->unsettled);
    feed->epoch = snapshot->epoch;
    feed->delete_count = snapshot->deletes.count;
}
