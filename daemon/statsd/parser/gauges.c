#include "daemon/statsd/parser/gauges.h"

#include <math.h>

/* What a gauge's reading would be without one worker's lines, from its seal `sequence` on. */
struct fallback {
    unsigned worker;
    uint64_t sequence;
    struct gauge_reading reading;
    struct fallback *next; /* a newer one */
};

/* A gauge's struct key follows it in memory. The gauges that are not saved are the last in
 * `by_use`. */
struct gauge {
    struct gauge_reading reading;
    bool is_saved;
    struct fallback *fallbacks;
    TAILQ_ENTRY(gauge) link;
};

static const struct key *key_of(const struct gauge *gauge)
{
    return (const struct key *)(const void *)(gauge + 1);
}

void statsd_gauges_init(struct statsd_gauges *gauges)
{
    *gauges = (struct statsd_gauges){0};
    TAILQ_INIT(&gauges->by_use);
}

static void mark_used(struct statsd_gauges *gauges, struct gauge *gauge)
{
    gauge->is_saved = false;
    TAILQ_REMOVE(&gauges->by_use, gauge, link);
    TAILQ_INSERT_TAIL(&gauges->by_use, gauge, link);
}

struct gauge_reading *statsd_gauges_find(struct statsd_gauges *gauges, struct text key)
{
    const struct index_entry *found = index_find_entry(&gauges->index, key, index_hash(key));
    if (!found)
        return NULL;
    struct gauge *gauge = (struct gauge *)(void *)found->key - 1;
    mark_used(gauges, gauge);
    return &gauge->reading;
}

static void drop_fallback(struct statsd_gauges *gauges, struct fallback **link)
{
    struct fallback *dropped = *link;
    *link = dropped->next;
    gauges->fallback_count--;
    free(dropped);
}

static void keep_at_most(struct statsd_gauges *gauges, size_t max_cost)
{
    for (struct gauge *oldest = TAILQ_FIRST(&gauges->by_use), *next; gauges->cost > max_cost;
         oldest = next) {
        next = TAILQ_NEXT(oldest, link);
        TAILQ_REMOVE(&gauges->by_use, oldest, link);
        gauges->cost -= key_cost(key_of(oldest));
        index_remove(&gauges->index, key_of(oldest));
        while (oldest->fallbacks)
            drop_fallback(gauges, &oldest->fallbacks);
        free(oldest);
    }
}

void statsd_gauges_add(struct statsd_gauges *gauges, struct text key, struct gauge_reading reading,
                       size_t max_cost)
{
    struct gauge *gauge = must_alloc(sizeof *gauge + key_bytes(key));
    *gauge = (struct gauge){.reading = reading};
    index_insert(&gauges->index, key_place(gauge + 1, key, 0), index_hash(key));
    TAILQ_INSERT_TAIL(&gauges->by_use, gauge, link);
    gauges->cost += key_cost(key_of(gauge));
    keep_at_most(gauges, max_cost);
}

void statsd_gauges_free(struct statsd_gauges *gauges)
{
    keep_at_most(gauges, 0);
    index_free(&gauges->index);
    vec_free(&gauges->seal_counts);
}

/* ---- Fallbacks ---- */

void statsd_gauges_note_move(struct statsd_gauges *gauges, struct text key,
                             const struct gauge_move *move)
{
    struct gauge *gauge = (struct gauge *)(void *)statsd_gauges_find(gauges, key);
    if (!gauge || !gauges->is_stored)
        return;
    bool needs_one = move->is_repeatable;
    struct fallback **link = &gauge->fallbacks;
    for (; *link; link = &(*link)->next) {
        struct fallback *each = *link;
        if (each->worker == move->worker) {
            needs_one &= each->sequence != move->sequence;
            continue;
        }
        each->reading.value =
            isnan(move->change) ? gauge->reading.value : each->reading.value + move->change;
        if (gauge->reading.signs != move->before.signs)
            each->reading.signs = gauge->reading.signs;
    }
    if (needs_one) {
        *link = must_alloc(sizeof **link);
        **link = (struct fallback){move->worker, move->sequence, move->before, NULL};
        gauges->fallback_count++;
    }
}

void statsd_gauges_note_seal(struct statsd_gauges *gauges, const struct seal *seal)
{
    while (gauges->seal_counts.count <= seal->worker)
        vec_push(&gauges->seal_counts, 0);
    gauges->seal_counts.at[seal->worker] = seal->sequence + 1;
}

static void drop_needless_fallbacks(struct statsd_gauges *gauges, struct gauge *gauge)
{
    for (struct fallback **link = &gauge->fallbacks; *link;) {
        unsigned worker = (*link)->worker;
        if (worker < gauges->seal_counts.count &&
            (*link)->sequence < gauges->seal_counts.at[worker])
            drop_fallback(gauges, link);
        else
            link = &(*link)->next;
    }
}

/* Each worker's oldest fallback takes away that worker's moves. */
static struct gauge_reading reading_to_save(const struct gauge *gauge)
{
    if (!gauge->fallbacks)
        return gauge->reading;
    struct gauge_reading reading = gauge->fallbacks->reading;
    for (const struct fallback *each = gauge->fallbacks->next; each; each = each->next) {
        const struct fallback *oldest = gauge->fallbacks;
        while (oldest->worker != each->worker)
            oldest = oldest->next;
        if (oldest == each)
            reading.value += each->reading.value - gauge->reading.value;
    }
    return reading;
}

/* ---- Saving ---- */

/* Encodes one piece of gauges from `gauge` on, and returns the first gauge that did not fit, or
 * NULL. */
static struct gauge *save_some(struct statsd_gauges *gauges, struct gauge *gauge,
                               struct pieces *out)
{
    VEC(char) keys = {0};
    VEC(double) values = {0};
    VEC(int64_t) times_us = {0}, dates_us = {0};
    VEC(Piece__Readings__Signs) signs = {0};
    for (; gauge && keys.count < PIECE_TARGET_BYTES / 2; gauge = TAILQ_NEXT(gauge, link)) {
        vec_append(&keys, key_of(gauge)->data, key_of(gauge)->size + (size_t)1);
        drop_needless_fallbacks(gauges, gauge);
        struct gauge_reading reading = reading_to_save(gauge);
        vec_push(&values, reading.value);
        vec_push(&times_us, reading.time_us);
        vec_push(&dates_us, reading.dated_us);
        vec_push(&signs, reading.signs);
        gauge->is_saved = true;
    }
    Piece__Readings readings = PIECE__READINGS__INIT;
    readings.keys = (ProtobufCBinaryData){keys.count, (uint8_t *)keys.at};
    readings.n_values = readings.n_times_us = readings.n_dates_us = readings.n_signs = values.count;
    readings.values = values.at;
    readings.times_us = times_us.at;
    readings.dates_us = dates_us.at;
    readings.signs = signs.at;
    vec_push(out, piece_pack(PIECE_READINGS, &readings));
    vec_free(&keys);
    vec_free(&values);
    vec_free(&times_us);
    vec_free(&dates_us);
    vec_free(&signs);
    return gauge;
}

/* The first gauge in `by_use` that is not saved, or NULL if all are. */
static struct gauge *first_unsaved(struct statsd_gauges *gauges)
{
    struct gauge *first = NULL;
    for (struct gauge *gauge = TAILQ_LAST(&gauges->by_use, gauge_list); gauge && !gauge->is_saved;
         gauge = TAILQ_PREV(gauge, gauge_list, link))
        first = gauge;
    return first;
}

void statsd_gauges_save(struct statsd_gauges *gauges, bool all, struct pieces *out)
{
    struct gauge *first = all ? TAILQ_FIRST(&gauges->by_use) : first_unsaved(gauges);
    for (struct gauge *next = first; next;)
        next = save_some(gauges, next, out);
    /* A gauge whose fallback was saved must be saved again, with the seal that it waits for. */
    for (struct gauge *gauge = first, *next; gauge && gauge->is_saved && gauges->fallback_count > 0;
         gauge = next) {
        next = TAILQ_NEXT(gauge, link);
        if (gauge->fallbacks)
            mark_used(gauges, gauge);
    }
}

void statsd_gauges_restore(struct statsd_gauges *gauges, const struct piece *piece)
{
    Piece__Readings *readings = piece_unpack(piece);
    const char *keys = (const char *)readings->keys.data;
    for (size_t i = 0; i < readings->n_values; i++) {
        struct text key = keys_next(&keys);
        struct gauge_reading saved = {readings->values[i], readings->times_us[i],
                                      readings->dates_us[i], .signs = readings->signs[i]};
        struct gauge_reading *reading = statsd_gauges_find(gauges, key);
        if (reading)
            *reading = saved;
        else
            statsd_gauges_add(gauges, key, saved, SIZE_MAX);
        TAILQ_LAST(&gauges->by_use, gauge_list)->is_saved = true;
    }
    message_free(readings);
}
