#include "tests/sim/archive/reference.h"

#include "proto/key.h"

/* ---- Series ---- */

const char *series_name(enum series_type type)
{
    return (const char *[]){"seconds", "users", "stamp"}[type];
}

void series_key(unsigned series, struct key_buffer *key)
{
    char host = (char)('0' + series % SERIES_HOSTS), rack = (char)('0' + series % SERIES_HOSTS / 2);
    enum series_type type = type_of(series);
    struct tag tags[] = {
        {text_of("host"), {&host, 1}},
        {text_of("rack"), {&rack, 1}},
        {text_of(METRIC_TYPE_TAG), text_of(type == SERIES_SET ? METRIC_SET : METRIC_GAUGE)}};
    assert_true(key_build(key, text_of(series_name(type)), tags, type == SERIES_TIMING ? 2 : 3,
                          &(struct error){0}));
}

series_set series_with(struct text name, Welford__Tag *const *tags, size_t count)
{
    series_set found = 0;
    for (unsigned series = 0; series < SERIES_COUNT; series++) {
        bool matches = text_equal(name, text_of("*")) ||
                       text_equal(name, text_of(series_name(type_of(series))));
        for (size_t i = 0; i < count; i++) {
            unsigned value = (unsigned)(tags[i]->value.data[0] - '0');
            if (text_equal(text_of_bytes(tags[i]->key), text_of("host")))
                matches &= value == series % SERIES_HOSTS;
            if (text_equal(text_of_bytes(tags[i]->key), text_of("rack")))
                matches &= value == series % SERIES_HOSTS / 2;
        }
        found |= (series_set)matches << series;
    }
    return found;
}

/* ---- Samples ---- */

static size_t place_of(struct reference *reference, uint64_t store)
{
    for (size_t i = 0; i < reference->stores.count; i++)
        if (reference->stores.at[i] == store)
            return i;
    vec_push(&reference->stores, store);
    return reference->stores.count - 1;
}

static size_t seek_us(const struct reference *reference, unsigned series, int64_t time_us)
{
    size_t low = 0, high = reference->samples[series].count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (reference->samples[series].at[middle]->time_us < time_us)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

size_t reference_seek(const struct reference *reference, unsigned series, int64_t time_ms)
{
    return seek_us(reference, series, time_ms * 1000);
}

void reference_add(struct reference *reference, const struct rank *rank,
                   const struct intake *intake, struct sample sample)
{
    sample.store = place_of(reference, rank->store.disks[0]->id);
    sample.intake = intake;
    sample.sequence = intake->sequence;
    struct sample *kept = arena_copy(&reference->arena, &sample, sizeof sample);
    size_t place = seek_us(reference, sample.series, sample.time_us);
    vec_insert(&reference->samples[sample.series], place, kept);
    vec_push(&reference->uncommitted, kept);
}

void reference_committed(struct reference *reference, const struct rank *rank,
                         const struct seal *seal)
{
    for (size_t i = reference->uncommitted.count; !changes_are_empty(&seal->changes) && i-- > 0;) {
        struct sample *sample = reference->uncommitted.at[i];
        if (sample->intake != &rank->workers[seal->worker].intake ||
            sample->sequence > seal->sequence)
            continue;
        sample->delta = rank->store.disks[0]->last;
        vec_remove(&reference->uncommitted, i, 1);
    }
}

void reference_ended(struct reference *reference, const struct rank *rank)
{
    size_t store = place_of(reference, rank->store.disks[0]->id);
    for (size_t i = reference->uncommitted.count; i-- > 0;)
        if (reference->uncommitted.at[i]->store == store)
            vec_remove(&reference->uncommitted, i, 1);
}

/* ---- States ---- */

const struct state *reference_find(const struct reference *reference, uint64_t epoch)
{
    for (size_t i = reference->states.count; i-- > 0;)
        if (reference->states.at[i].epoch == epoch)
            return &reference->states.at[i];
    return NULL;
}

const struct state *reference_resolve(const struct reference *reference, struct state_id id)
{
    for (size_t i = reference->states.count; i-- > 0;)
        if (reference->states.at[i].job == id.job && reference->states.at[i].epoch <= id.epoch)
            return &reference->states.at[i];
    for (size_t i = reference->bases.count; i-- > 0;)
        if (reference->bases.at[i].job == id.job)
            return reference_resolve(reference, reference->bases.at[i].from);
    return NULL;
}

static const struct marks *read_marks(struct reference *reference, const Piece__Watermarks *from)
{
    for (size_t i = 0; i < from->n_stores; i++)
        place_of(reference, from->stores[i]);
    size_t size = sizeof(struct marks) + reference->stores.count * sizeof(uint64_t);
    struct marks *marks = memset(arena_alloc(&reference->arena, size), 0, size);
    marks->count = reference->stores.count;
    for (size_t i = 0; i < from->n_stores; i++)
        marks->deltas[place_of(reference, from->stores[i])] = from->deltas[i];
    return marks;
}

const struct state *reference_add_state(struct reference *reference,
                                        const struct snapshot *snapshot, series_set deleted)
{
    const struct grid *grid = &snapshot->history.grid;
    Piece__Roster *roster = piece_unpack(snapshot->roster);
    struct state_id id = {(unsigned)roster->job, snapshot->epoch};
    const struct state *before = reference_resolve(reference, id);
    struct state state = before ? *before : (struct state){.reach_ms = INT64_MIN};
    state.job = id.job;
    state.epoch = id.epoch;
    state.catalog_epoch = snapshot->retired.catalog_epoch;
    state.clock_ms = snapshot->clock_ms;
    state.origin_unix_ms = snapshot->unix_ms - snapshot->clock_ms;
    state.began_ms = grid->began_ms;
    state.history_from_ms = grid->from_ms;
    int64_t archive_ms = roster->settings->archive_ms;
    state.reach_ms =
        int64_max(state.reach_ms, archive_ms ? state.clock_ms - archive_ms : grid->from_ms);
    state.counted = read_marks(reference, roster->watermarks);
    message_free(roster);

    for (unsigned series = 0; series < SERIES_COUNT; series++) {
        struct key_buffer key;
        series_key(series, &key);
        if (!snapshot_find(snapshot, key_text(&key)))
            state.expired[series] = state.counted;
        /* With no archive, what has expired is gone for good. */
        if (deleted >> series & 1 || archive_ms == 0)
            state.deleted[series] = deleted >> series & 1 ? state.counted : state.expired[series];
    }
    vec_push(&reference->states, state);
    return &reference->states.at[reference->states.count - 1];
}

void reference_free(struct reference *reference)
{
    for (unsigned series = 0; series < SERIES_COUNT; series++)
        vec_free(&reference->samples[series]);
    vec_free(&reference->uncommitted);
    vec_free(&reference->stores);
    vec_free(&reference->states);
    vec_free(&reference->bases);
    arena_free(&reference->arena);
}
