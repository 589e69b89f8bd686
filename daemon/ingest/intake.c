#include "daemon/ingest/intake.h"

#include <assert.h>

#include "daemon/ingest/request.h"
#include "proto/key.h"

/* Keys that connections have defined and that have no place in the cluster yet. */
#define UNADMITTED_MAX_BYTES (512u << 20)
#define SLOT_OVERHEAD_BYTES 128
#define LOOKAHEAD 32
#define SCATTER_GROUP 4096
#define CACHED_SLOTS 4096 /* up to here, prefetching costs more than it saves */

/* A fold's spare word. From SPILLED on, it also gives the place of the slot's combined moments. */
enum {
    UNCHECKED, /* no samples, and the next must be admitted */
    UNCHANGED,
    CHANGED,
    SPILLED
};

static bool has_id(const struct slot *slot)
{
    return slot->id < SLOT_CONFIRMED;
}

static const struct key *own_key(struct text key, uint32_t slot)
{
    return key_place(must_alloc(key_bytes(key)), key, slot);
}

static void forget_key(struct intake *intake, struct slot *slot)
{
    index_remove(&intake->index, slot->key);
    if (!has_id(slot))
        free((void *)slot->key);
    slot->key = NULL;
}

static bool is_used(const struct intake *intake, uint32_t slot)
{
    return intake->slots.at[slot].holders > 0 || intake->folds[slot].spare >= CHANGED;
}

/* The one freed first, so that a connection's slots come in the order of the last one's. */
static uint32_t take_listed(struct intake *intake)
{
    uint32_t slot = intake->free_slots.at[intake->free_slots_taken++];
    if (2 * intake->free_slots_taken >= intake->free_slots.count) {
        vec_remove(&intake->free_slots, 0, intake->free_slots_taken);
        intake->free_slots_taken = 0;
    }
    intake->slots.at[slot].is_listed = false;
    return slot;
}

static uint32_t new_slot(struct intake *intake)
{
    while (intake->free_slots.count > 0) {
        uint32_t slot = take_listed(intake);
        if (is_used(intake, slot))
            continue;
        if (intake->slots.at[slot].key)
            forget_key(intake, &intake->slots.at[slot]);
        return slot;
    }
    size_t count = intake->slots.count, capacity = intake->slots.capacity;
    vec_push(&intake->slots, (struct slot){0});
    if (intake->slots.capacity != capacity) {
        struct scalar_fold *folds = must_alloc_aligned(intake->slots.capacity * sizeof *folds);
        if (count > 0)
            memcpy(folds, intake->folds, count * sizeof *folds);
        free(intake->folds);
        intake->folds = folds;
    }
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
        if (intake->unadmitted_bytes > UNADMITTED_MAX_BYTES &&
            !snapshot_find(intake->snapshot, key))
            return error_set(error, REASON(SERIES_LIMIT),
                             "%s: connections hold over 512 MiB of series that have no samples",
                             KEY_EXCERPT(key));
        *slot = new_slot(intake);
        struct slot *made = &intake->slots.at[*slot];
        *made = (struct slot){own_key(key, *slot), .id = SLOT_UNADMITTED};
        intake->folds[*slot] = (struct scalar_fold){.spare = UNCHECKED};
        index_insert(&intake->index, made->key, hash);
        intake->unadmitted_bytes += slot_bytes(made);
    }
    intake->slots.at[*slot].holders++;
    return true;
}

/* A slot with an id keeps its series until it is needed for another: senders often come back. */
static void free_if_unused(struct intake *intake, uint32_t slot)
{
    struct slot *held = &intake->slots.at[slot];
    if (is_used(intake, slot))
        return;
    if (held->id == SLOT_UNADMITTED)
        intake->unadmitted_bytes -= slot_bytes(held);
    if (!has_id(held))
        forget_key(intake, held);
    if (!held->is_listed)
        vec_push(&intake->free_slots, slot);
    held->is_listed = true;
}

void intake_release(struct intake *intake, uint32_t slot)
{
    intake->slots.at[slot].holders--;
    free_if_unused(intake, slot);
}

bool intake_has_place(const struct intake *intake, uint32_t slot)
{
    const struct slot *held = &intake->slots.at[slot];
    return held->id != SLOT_UNADMITTED || snapshot_find(intake->snapshot, key_view(held->key));
}

static void refuse(struct intake *intake, uint32_t slot, struct error *error, size_t count)
{
    if (!intake->refusals || intake->refusals->reasons[error->reason].count == 0)
        error_prefix(error, "%s", KEY_EXCERPT(intake_key(intake, slot)));
    tally_add(&intake->refusals, error, count);
}

static bool is_at_cap(const struct intake *intake)
{
    const struct snapshot *snapshot = intake->snapshot;
    return snapshot->series_count + intake->unconfirmed.count >= snapshot->max_series;
}

static bool admit(struct intake *intake, uint32_t slot, size_t samples)
{
    struct slot *held = &intake->slots.at[slot];
    if (held->id == SLOT_UNCONFIRMED)
        return true;
    const struct key *known = snapshot_find(intake->snapshot, key_view(held->key));
    if (!known && is_at_cap(intake)) {
        struct error error;
        error_format(&error, REASON(SERIES_LIMIT),
                     "a new series, and the cluster is at its --max-series of %zu",
                     intake->snapshot->max_series);
        refuse(intake, slot, &error, samples);
        return false;
    }
    if (held->id == SLOT_UNADMITTED)
        intake->unadmitted_bytes -= slot_bytes(held);
    if (known) {
        index_replace(&intake->index, held->key, known);
        free((void *)held->key);
        held->key = known;
        held->id = known->id;
    } else {
        held->holders++;
        held->id = SLOT_UNCONFIRMED;
        vec_push(&intake->unconfirmed, (struct admission){slot, intake->sequence});
    }
    return true;
}

/* Puts the slot in the next seal, or refuses the samples. */
static bool touch(struct intake *intake, uint32_t slot, size_t samples)
{
    uint32_t state = intake->folds[slot].spare;
    if (state >= CHANGED)
        return true;
    if (state == UNCHECKED && !admit(intake, slot, samples))
        return false;
    intake->folds[slot].spare = CHANGED;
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

void intake_add_adjacent(struct intake *intake, uint32_t first_slot, const uint32_t *ids,
                         const double *values, size_t count)
{
    struct scalar_fold *folds = intake->folds + first_slot;
    size_t prefetched = intake->slots.count > CACHED_SLOTS ? count : 0, slow = 0;
    for (size_t i = 0; i < count; i++) {
        if (i + LOOKAHEAD < prefetched)
            __builtin_prefetch(&folds[id_at(ids, i + LOOKAHEAD)]);
        uint32_t id = id_at(ids, i);
        double value = f64_at(values, i);
        if (intake_can_step(&folds[id], value)) {
            scalar_fold_step(&folds[id], value);
        } else {
            intake_add_slowly(intake, first_slot + id, value);
            slow++;
        }
    }
    intake->counts.scalar_samples += count - slow;
}

/* The slots are looked up in a pass of their own, where the cache misses overlap. */
void intake_add_scattered(struct intake *intake, const uint32_t *slots, const uint32_t *ids,
                          const double *values, size_t count)
{
    uint32_t group[SCATTER_GROUP];
    for (size_t done = 0; done < count; done += SCATTER_GROUP) {
        size_t take = size_min(count - done, SCATTER_GROUP);
        for (size_t i = 0; i < take; i++)
            group[i] = slots[id_at(ids, done + i)];
        intake_add_adjacent(intake, 0, group, values + done, take);
    }
}

/* Slots were made in the order of their series' ids, more or less. So in their order the seal, and
 * all that is done with it later, goes through memory front to back. */
static void order_changed(struct intake *intake)
{
    if (intake->changed.count < intake->slots.count / 8)
        return;
    size_t count = 0;
    for (uint32_t slot = 0; slot < intake->slots.count; slot++)
        if (intake->folds[slot].spare >= CHANGED)
            intake->changed.at[count++] = slot;
}

static void seal_slot(struct intake *intake, uint32_t slot, struct changes *changes)
{
    const struct slot *held = &intake->slots.at[slot];
    struct moments *moments = has_id(held) ? changes_add_id(changes, intake->snapshot, held->id)
                                           : changes_add_key(changes, key_view(held->key));
    struct scalar_fold *fold = &intake->folds[slot];
    *moments = fold->spare >= SPILLED ? intake->spilled.at[fold->spare - SPILLED] : MOMENTS_EMPTY;
    scalar_fold_finish(fold, moments);
    fold->spare = has_id(held) ? UNCHANGED : UNCHECKED;
    free_if_unused(intake, slot);
}

struct seal *intake_seal_marks(struct intake *intake)
{
    struct seal *seal = must_zalloc(sizeof *seal);
    seal->sequence = intake->sequence++;
    if (intake->marks.count > 0)
        vec_append(&seal->marks, intake->marks.at, intake->marks.count);
    intake->marks.count = 0;
    return seal;
}

struct seal *intake_seal(struct intake *intake)
{
    struct seal *seal = intake_seal_marks(intake);
    order_changed(intake);
    const uint32_t *changed = intake->changed.at;
    for (size_t i = 0; i < intake->changed.count; i++) {
        if (i + LOOKAHEAD < intake->changed.count) {
            __builtin_prefetch(&intake->folds[changed[i + LOOKAHEAD]]);
            __builtin_prefetch(&intake->slots.at[changed[i + LOOKAHEAD]]);
        }
        seal_slot(intake, changed[i], &seal->changes);
    }
    intake->changed.count = 0;
    vec_free(&intake->spilled);
    return seal;
}

/* A removed series goes by its key again, and needs a new place. */
static void follow_removals(struct intake *intake, const struct snapshot *snapshot)
{
    for (uint32_t slot = 0; slot < intake->slots.count; slot++) {
        struct slot *held = &intake->slots.at[slot];
        if (!held->key || !has_id(held) || snapshot_series(snapshot, held->id)->key == held->key)
            continue;
        const struct key *own = own_key(key_view(held->key), slot);
        index_replace(&intake->index, held->key, own);
        held->key = own;
        held->id = SLOT_UNADMITTED;
        intake->unadmitted_bytes += slot_bytes(held);
        if (intake->folds[slot].spare == UNCHANGED)
            intake->folds[slot].spare = UNCHECKED;
        free_if_unused(intake, slot);
    }
}

void intake_set_snapshot(struct intake *intake, struct snapshot *snapshot, uint64_t sequence)
{
    if (intake->snapshot && intake->snapshot->removals != snapshot->removals)
        follow_removals(intake, snapshot);
    intake->snapshot = snapshot;
    size_t confirmed = 0;
    while (confirmed < intake->unconfirmed.count &&
           intake->unconfirmed.at[confirmed].sequence < sequence) {
        uint32_t slot = intake->unconfirmed.at[confirmed++].slot;
        intake->slots.at[slot].id = SLOT_CONFIRMED;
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
        if (!has_id(&intake->slots.at[i]))
            free((void *)intake->slots.at[i].key);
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
