#include "daemon/ingest/intake.h"

#include <assert.h>

#include "daemon/ingest/request.h"
#include "proto/key.h"

/* Keys that connections have defined and that have no place in the cluster yet. */
#define UNADMITTED_MAX_BYTES (512u << 20)
#define SLOT_OVERHEAD_BYTES 128
#define LOOKAHEAD 16
#define CACHED_SLOTS 4096 /* up to here, prefetching costs more than it saves */

/* A fold's spare word. From SPILLED on, it also gives the place of the slot's combined moments. */
enum {
    UNCHANGED,
    CHANGED,
    SPILLED
};

static uint32_t new_slot(struct intake *intake)
{
    if (intake->free_slots.count > 0)
        return intake->free_slots.at[--intake->free_slots.count];
    size_t count = intake->slots.count, capacity = intake->slots.capacity;
    vec_push(&intake->slots, (struct slot){0});
    if (intake->slots.capacity != capacity) {
        struct scalar_fold *folds = must_alloc_aligned(intake->slots.capacity * sizeof *folds);
        if (count > 0)
            memcpy(folds, intake->folds, count * sizeof *folds);
        free(intake->folds);
        intake->folds = folds;
    }
    intake->folds[count] = (struct scalar_fold){0};
    return (uint32_t)count;
}

static size_t slot_bytes(const struct slot *slot)
{
    return (size_t)slot->key->size + SLOT_OVERHEAD_BYTES;
}

bool intake_hold(struct intake *intake, struct text key, uint32_t *slot, struct error *error)
{
    struct key_buffer tagged;
    if (!node_tag_apply(&intake->node_tag, &key, &tagged, error))
        return false;
    uint32_t hash = index_hash(key);
    *slot = index_find(&intake->index, key, hash);
    if (*slot == NO_ID) {
        if (intake->unadmitted_bytes > UNADMITTED_MAX_BYTES && !snapshot_has(intake->snapshot, key))
            return error_set(error, REASON(SERIES_LIMIT),
                             "%s: connections hold over 512 MiB of series that have no samples",
                             KEY_EXCERPT(key));
        *slot = new_slot(intake);
        struct slot *made = &intake->slots.at[*slot];
        *made = (struct slot){.key = key_place(must_alloc(key_bytes(key)), key, *slot)};
        index_insert(&intake->index, made->key, hash);
        intake->unadmitted_bytes += slot_bytes(made);
    }
    intake->slots.at[*slot].holders++;
    return true;
}

void intake_release(struct intake *intake, uint32_t slot)
{
    struct slot *held = &intake->slots.at[slot];
    if (--held->holders > 0)
        return;
    if (!held->admitted)
        intake->unadmitted_bytes -= slot_bytes(held);
    index_remove(&intake->index, held->key);
    free(held->key);
    held->key = NULL;
    vec_push(&intake->free_slots, slot);
}

static void refuse(struct intake *intake, uint32_t slot, struct error *error, size_t count)
{
    if (!intake->refusals || intake->refusals->reasons[error->reason].count == 0)
        error_prefix(error, "%s", KEY_EXCERPT(key_view(intake->slots.at[slot].key)));
    tally_add(&intake->refusals, error, count);
}

static bool is_at_cap(const struct intake *intake)
{
    const struct snapshot *snapshot = intake->snapshot;
    return snapshot->series_count + intake->unconfirmed.count >= snapshot->max_series;
}

/* A series that was removed since it was admitted needs a place again. */
static bool is_admitted(const struct intake *intake, const struct slot *slot)
{
    return slot->admitted &&
           (slot->removals == (uint16_t)intake->snapshot->removals || slot->unconfirmed);
}

static bool admit(struct intake *intake, uint32_t slot, size_t samples)
{
    struct slot *held = &intake->slots.at[slot];
    const struct snapshot *snapshot = intake->snapshot;
    if (!snapshot_has(snapshot, key_view(held->key))) {
        if (is_at_cap(intake)) {
            struct error error;
            error_format(&error, REASON(SERIES_LIMIT),
                         "a new series, and the cluster is at its --max-series of %zu",
                         snapshot->max_series);
            refuse(intake, slot, &error, samples);
            return false;
        }
        held->holders++;
        held->unconfirmed = true;
        vec_push(&intake->unconfirmed, (struct admission){slot, intake->sequence});
    }
    if (!held->admitted)
        intake->unadmitted_bytes -= slot_bytes(held);
    held->admitted = true;
    held->removals = (uint16_t)snapshot->removals;
    return true;
}

/* Puts the slot in the next seal, or refuses the samples. */
static bool touch(struct intake *intake, uint32_t slot, size_t samples)
{
    if (intake->folds[slot].spare != UNCHANGED)
        return true;
    if (!is_admitted(intake, &intake->slots.at[slot]) && !admit(intake, slot, samples))
        return false;
    intake->folds[slot].spare = CHANGED;
    intake->slots.at[slot].holders++;
    vec_push(&intake->changed, slot);
    return true;
}

/* The slot's combined moments, with its scalar fold emptied into them to keep the order. */
static struct moments *spill(struct intake *intake, uint32_t slot)
{
    struct scalar_fold *fold = &intake->folds[slot];
    if (fold->spare == CHANGED) {
        fold->spare = SPILLED + (uint32_t)intake->spilled.count;
        vec_push(&intake->spilled, MOMENTS_EMPTY);
    }
    struct moments *moments = &intake->spilled.at[fold->spare - SPILLED];
    scalar_fold_finish(fold, moments);
    return moments;
}

static bool check_value(struct intake *intake, uint32_t slot, double value)
{
    struct error error;
    if (value_is_valid(value) || value_check(value, &error))
        return true;
    refuse(intake, slot, &error, 1);
    return false;
}

void intake_add_slowly(struct intake *intake, uint32_t slot, double value)
{
    if (!check_value(intake, slot, value) || !touch(intake, slot, 1))
        return;
    if (intake->folds[slot].steps > 0)
        spill(intake, slot);
    scalar_fold_start(&intake->folds[slot], value);
    intake->counts.scalar_samples++;
}

void intake_add_weighted(struct intake *intake, uint32_t slot, double value, double weight)
{
    if (weight == 1) {
        intake_add(intake, slot, value);
    } else if (check_value(intake, slot, value) && touch(intake, slot, 1)) {
        struct moments sample = moments_of_sample(value, weight);
        moments_combine(spill(intake, slot), &sample);
        intake->counts.scalar_samples++;
    }
}

void intake_add_folded(struct intake *intake, uint32_t slot, struct moments *folded, size_t count,
                       double weight)
{
    if (!touch(intake, slot, count))
        return;
    if (weight != 1)
        moments_weigh(folded, weight);
    moments_combine(spill(intake, slot), folded);
    intake->counts.simd_samples += count;
}

void intake_add_run(struct intake *intake, uint32_t slot, const Welford__Run *run)
{
    double weight = run->weighted_case ? run->weight : 1;
    struct error error;
    if (!weight_check(weight, &error)) {
        refuse(intake, slot, &error, run->n_f64 + run->n_f32);
        return;
    }
    /* A run with a bad value goes one by one, so that the rest of it counts. */
    struct moments folded = MOMENTS_EMPTY;
    if (run->n_f64 >= FOLD_MIN_RUN && intake->fold->f64(run->f64, run->n_f64, &folded))
        intake_add_folded(intake, slot, &folded, run->n_f64, weight);
    else
        for (size_t i = 0; i < run->n_f64; i++)
            intake_add_weighted(intake, slot, f64_at(run->f64, i), weight);

    folded = MOMENTS_EMPTY;
    if (run->n_f32 >= FOLD_MIN_RUN && intake->fold->f32(run->f32, run->n_f32, &folded))
        intake_add_folded(intake, slot, &folded, run->n_f32, weight);
    else
        for (size_t i = 0; i < run->n_f32; i++)
            intake_add_weighted(intake, slot, f32_at(run->f32, i), weight);
}

void intake_add_summary(struct intake *intake, uint32_t slot, const Welford__Summary *summary)
{
    struct error error;
    if (!summary_check(summary, &error)) {
        refuse(intake, slot, &error, 1);
    } else if (touch(intake, slot, 1)) {
        struct moments moments =
            moments_of_summary(summary->count, summary->mean, summary->m2,
                               summary->has_min_case ? summary->min : INFINITY,
                               summary->has_max_case ? summary->max : -INFINITY);
        moments_combine(spill(intake, slot), &moments);
        intake->counts.summaries++;
    }
}

void intake_add_scattered(struct intake *intake, const uint32_t *slots, const uint32_t *ids,
                          const double *values, size_t count)
{
    struct scalar_fold *folds = intake->folds;
    size_t prefetched = intake->slots.count > CACHED_SLOTS ? count : 0, slow = 0;
    for (size_t i = 0; i < count; i++) {
        if (i + 2 * (size_t)LOOKAHEAD < prefetched) {
            __builtin_prefetch(&slots[id_at(ids, i + 2 * (size_t)LOOKAHEAD)]);
            __builtin_prefetch(&folds[slots[id_at(ids, i + LOOKAHEAD)]]);
        }
        uint32_t slot = slots[id_at(ids, i)];
        double value = f64_at(values, i);
        if (intake_can_step(&folds[slot], value)) {
            scalar_fold_step(&folds[slot], value);
        } else {
            intake_add_slowly(intake, slot, value);
            slow++;
        }
    }
    intake->counts.scalar_samples += count - slow;
}

/* Slots were made in the order of their series' ids, more or less. So in their order the seal, and
 * all that is done with it later, goes through memory front to back. */
static void order_changed(struct intake *intake)
{
    if (intake->changed.count < intake->slots.count / 8)
        return;
    size_t count = 0;
    for (uint32_t slot = 0; slot < intake->slots.count; slot++)
        if (intake->folds[slot].spare != UNCHANGED)
            intake->changed.at[count++] = slot;
}

struct seal *intake_seal(struct intake *intake)
{
    struct seal *seal = must_zalloc(sizeof *seal);
    seal->sequence = intake->sequence++;
    order_changed(intake);
    const uint32_t *changed = intake->changed.at;
    size_t count = intake->changed.count;
    vec_reserve(&seal->moments, count);
    for (size_t i = 0; i < count; i++) {
        if (i + LOOKAHEAD < count) {
            __builtin_prefetch(&intake->folds[changed[i + LOOKAHEAD]]);
            __builtin_prefetch(&intake->slots.at[changed[i + LOOKAHEAD]]);
            __builtin_prefetch(intake->slots.at[changed[i + LOOKAHEAD / 2]].key);
        }
        struct scalar_fold *fold = &intake->folds[changed[i]];
        struct moments *moments = &seal->moments.at[seal->moments.count++];
        *moments =
            fold->spare >= SPILLED ? intake->spilled.at[fold->spare - SPILLED] : MOMENTS_EMPTY;
        scalar_fold_finish(fold, moments);
        fold->spare = UNCHANGED;
        const struct key *key = intake->slots.at[changed[i]].key;
        vec_append(&seal->keys, key->data, key->size + (size_t)1);
        intake_release(intake, changed[i]);
    }
    if (intake->marks.count > 0)
        vec_append(&seal->marks, intake->marks.at, intake->marks.count);
    intake->changed.count = intake->marks.count = 0;
    vec_free(&intake->spilled);
    return seal;
}

void intake_set_snapshot(struct intake *intake, const struct snapshot *snapshot, uint64_t sequence)
{
    intake->snapshot = snapshot;
    size_t confirmed = 0;
    while (confirmed < intake->unconfirmed.count &&
           intake->unconfirmed.at[confirmed].sequence < sequence) {
        uint32_t slot = intake->unconfirmed.at[confirmed++].slot;
        intake->slots.at[slot].unconfirmed = false;
        intake_release(intake, slot);
    }
    vec_remove(&intake->unconfirmed, 0, confirmed);
    if (intake->unconfirmed.count == 0)
        vec_free(&intake->unconfirmed);
}

void intake_free(struct intake *intake)
{
    assert(intake->marks.count == 0);
    for (size_t i = 0; i < intake->slots.count; i++)
        free(intake->slots.at[i].key);
    index_free(&intake->index);
    free(intake->folds);
    vec_free(&intake->slots);
    vec_free(&intake->free_slots);
    vec_free(&intake->unconfirmed);
    vec_free(&intake->changed);
    vec_free(&intake->spilled);
    vec_free(&intake->marks);
    tally_free(intake->refusals);
}
