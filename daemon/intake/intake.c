#include "daemon/intake/intake.h"

#include <assert.h>

#include "daemon/intake/column.h"
#include "proto/key.h"

/* Keys that connections have defined and that have no place in the cluster yet. */
#define UNADMITTED_MAX_BYTES (512u << 20)
#define SLOT_OVERHEAD_BYTES 128
#define LOOKAHEAD 32
#define MAX_AHEAD_US 60e6 /* a sender's clock that is further ahead is wrong, not just early */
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

/* Gives the slot's series a place in the cluster, or refuses the samples. */
static bool admit(struct intake *intake, uint32_t slot, size_t samples)
{
    struct slot *held = &intake->slots.at[slot];
    if (intake->folds[slot].spare != UNCHECKED || held->id == SLOT_UNCONFIRMED)
        return true;
    const struct key *known = snapshot_find(intake->snapshot, key_view(held->key));
    struct error error;
    if (!known && !quota_admit(&intake->quota, intake->snapshot,
                               (struct admission){held->key, intake->sequence}, &error)) {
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
        intake->folds[slot].spare = UNCHANGED;
    } else {
        held->holders++;
        held->id = SLOT_UNCONFIRMED;
    }
    return true;
}

/* Puts the slot in the next seal, or refuses the samples. */
static bool touch(struct intake *intake, uint32_t slot, size_t samples)
{
    if (intake->folds[slot].spare >= CHANGED)
        return true;
    if (!admit(intake, slot, samples))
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
    scalar_fold_finish(fold, intake->from_us, moments);
    return moments;
}

static void add_moments(struct intake *intake, uint32_t slot, struct moments *moments)
{
    moments->last_us = (double)intake->now_us;
    moments_combine(spill(intake, slot), moments);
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
    if (scalar_fold_steps(&intake->folds[slot]) > 0)
        spill(intake, slot);
    scalar_fold_start(&intake->folds[slot], value, intake->tick);
    intake->counts.scalar_samples++;
}

void intake_add_weighted(struct intake *intake, uint32_t slot, double value, double weight)
{
    if (weight == 1) {
        intake_add(intake, slot, value);
    } else if (check_value(intake, slot, value) && touch(intake, slot, 1)) {
        struct moments sample = moments_of_sample(value, weight);
        add_moments(intake, slot, &sample);
        intake->counts.scalar_samples++;
    }
}

void intake_add_dated(struct intake *intake, uint32_t slot, double value, double weight,
                      int64_t time_us)
{
    if (time_us >= intake->now_us) {
        intake_add_weighted(intake, slot, value, weight);
    } else if (check_value(intake, slot, value) && admit(intake, slot, 1)) {
        struct moments sample = moments_of_sample(value, weight);
        sample.last_us = (double)time_us;
        struct delta *delta =
            backlog_delta(&intake->backlog, &intake->snapshot->history.grid, span_of_us(time_us));
        moments_combine(delta_find_key(delta, intake_key(intake, slot)), &sample);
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
    add_moments(intake, slot, folded);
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
        add_moments(intake, slot, &moments);
        intake->counts.summaries++;
    }
}

void intake_add_adjacent(struct intake *intake, uint32_t first_slot, const uint32_t *ids,
                         const double *values, size_t count)
{
    struct scalar_fold *folds = intake->folds + first_slot;
    size_t prefetched = intake->slots.count > CACHED_SLOTS ? count : 0, slow = 0;
    uint32_t tick = intake->tick;
    for (size_t i = 0; i < count; i++) {
        if (i + LOOKAHEAD < prefetched)
            __builtin_prefetch(&folds[id_at(ids, i + LOOKAHEAD)]);
        uint32_t id = id_at(ids, i);
        double value = f64_at(values, i);
        if (intake_can_step(&folds[id], value)) {
            scalar_fold_step(&folds[id], value, tick);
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

static struct time_span span_of_folds(const struct intake *intake)
{
    return span_union(span_of_us(intake->from_us), span_of_us(intake->now_us));
}

/* Moves the slot's samples to `moments`. The slot may then be free. */
static void take_samples(struct intake *intake, uint32_t slot, struct moments *moments)
{
    struct scalar_fold *fold = &intake->folds[slot];
    *moments = fold->spare >= SPILLED ? intake->spilled.at[fold->spare - SPILLED] : MOMENTS_EMPTY;
    scalar_fold_finish(fold, intake->from_us, moments);
    fold->spare = has_id(&intake->slots.at[slot]) ? UNCHANGED : UNCHECKED;
    free_if_unused(intake, slot);
}

static void move_folds_to_backlog(struct intake *intake)
{
    struct delta *delta =
        backlog_delta(&intake->backlog, &intake->snapshot->history.grid, span_of_folds(intake));
    for (size_t i = 0; i < intake->changed.count; i++) {
        uint32_t slot = intake->changed.at[i];
        struct moments *waiting = delta_find_key(delta, intake_key(intake, slot)), moments;
        take_samples(intake, slot, &moments);
        moments_combine(waiting, &moments);
    }
    vec_free(&intake->changed);
    vec_free(&intake->spilled);
}

void intake_set_time(struct intake *intake, int64_t time_us)
{
    time_us = int64_max(time_us, intake->now_us);
    if (intake_is_at_edge(intake, time_us))
        move_folds_to_backlog(intake);
    if (intake->changed.count == 0) {
        int64_t time_ms = span_of_us(time_us).from_ms;
        int64_t edge_ms = grid_cell(&intake->snapshot->history.grid, time_ms).to_ms;
        intake->from_us = time_us;
        intake->until_us = 1000 * int64_min(edge_ms, time_ms + FOLD_MAX_TICK / 1000);
    }
    intake->now_us = time_us;
    intake->tick = (uint32_t)(time_us - intake->from_us);
}

int64_t intake_time_of(struct intake *intake, double unix_seconds, size_t samples)
{
    double origin_us = (double)intake->snapshot->history.grid.origin_unix_ms * 1e3;
    double time_us = unix_seconds * 1e6 - origin_us, now_us = (double)intake->now_us;
    if (time_us > now_us + MAX_AHEAD_US)
        intake->counts.future_timestamps += samples;
    return time_us < now_us ? (int64_t)time_us : INTAKE_NOW;
}

struct seal *intake_seal_marks(struct intake *intake)
{
    struct seal *seal = must_zalloc(sizeof *seal);
    seal->sequence = intake->sequence++;
    if (intake->marks.count > 0)
        vec_append(&seal->marks, intake->marks.at, intake->marks.count);
    if (intake->receipts.count > 0)
        vec_append(&seal->receipts, intake->receipts.at, intake->receipts.count);
    intake->marks.count = 0;
    vec_free(&intake->receipts);
    return seal;
}

struct seal *intake_seal(struct intake *intake)
{
    struct seal *seal = intake_seal_marks(intake);
    backlog_encode(&intake->backlog, &seal->changes.earlier);
    seal->changes.span = span_of_folds(intake);
    order_changed(intake);
    const uint32_t *changed = intake->changed.at;
    for (size_t i = 0; i < intake->changed.count; i++) {
        if (i + LOOKAHEAD < intake->changed.count) {
            __builtin_prefetch(&intake->folds[changed[i + LOOKAHEAD]]);
            __builtin_prefetch(&intake->slots.at[changed[i + LOOKAHEAD]]);
        }
        const struct slot *held = &intake->slots.at[changed[i]];
        take_samples(intake, changed[i],
                     has_id(held) ? changes_add_id(&seal->changes, intake->snapshot, held->id)
                                  : changes_add_key(&seal->changes, key_view(held->key)));
    }
    vec_free(&intake->changed);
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

static void confirm(void *context, const struct key *key)
{
    struct intake *intake = context;
    intake->slots.at[key->id].id = SLOT_CONFIRMED;
    intake_release(intake, key->id);
}

void intake_set_snapshot(struct intake *intake, struct snapshot *snapshot, uint64_t sequence)
{
    if (intake->snapshot && intake->snapshot->removals != snapshot->removals)
        follow_removals(intake, snapshot);
    intake->snapshot = snapshot;
    quota_confirm(&intake->quota, snapshot, sequence, confirm, intake);
}

void intake_free(struct intake *intake)
{
    assert(intake->marks.count == 0 && intake->receipts.count == 0);
    for (size_t i = 0; i < intake->slots.count; i++)
        if (!has_id(&intake->slots.at[i]))
            free((void *)intake->slots.at[i].key);
    index_free(&intake->index);
    free(intake->folds);
    vec_free(&intake->slots);
    vec_free(&intake->free_slots);
    quota_free(&intake->quota);
    backlog_free(&intake->backlog);
    vec_free(&intake->changed);
    vec_free(&intake->spilled);
    vec_free(&intake->marks);
    tally_free(intake->refusals);
}
