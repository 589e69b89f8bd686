/* Folds samples into an intake's slots, and seals them. slots.c has the table of slots, and
 * earlier.c the samples from before the present bucket or read. */
#include "daemon/intake/intake.h"

#include <assert.h>

#include "daemon/intake/column.h"
#include "daemon/intake/earlier.h"
#include "daemon/intake/slots.h"
#include "proto/key.h"

#define LOOKAHEAD 32
#define MAX_AHEAD_US 60e6 /* a sender's clock that is further ahead is wrong, not just early */
#define SCATTER_GROUP 4096
#define CACHED_SLOTS 4096 /* up to here, prefetching costs more than it saves */

/* ---- Folding ---- */

/* A tally keeps only the first message for each reason, so only that one is given the key. */
void intake_refuse(struct intake *intake, uint32_t slot, struct error *error, size_t count)
{
    if (!intake->refusals || intake->refusals->reasons[error->reason].count == 0)
        error_prefix(error, "%s", KEY_EXCERPT(intake_key(intake, slot)));
    tally_add(&intake->refusals, error, count);
}

bool intake_admit(struct intake *intake, uint32_t slot, size_t samples)
{
    struct error error;
    if (!slot_needs_admission(intake, slot) || slot_admit(intake, slot, &error))
        return true;
    intake_refuse(intake, slot, &error, samples);
    return false;
}

/* Puts the slot in the next seal, or refuses the samples. */
static bool touch(struct intake *intake, uint32_t slot, size_t samples)
{
    if (fold_has_samples(&intake->folds[slot]))
        return true;
    if (!intake_admit(intake, slot, samples))
        return false;
    fold_set_state(&intake->folds[slot], FOLD_CHANGED);
    vec_push(&intake->changed, slot);
    return true;
}

/* Empties the slot's scalar fold into its moments in `spilled`, and returns those. What the caller
 * then combines into them comes after the fold's samples, in the order of arrival. The slot must be
 * in `changed`. */
static struct moments *spill(struct intake *intake, uint32_t slot)
{
    struct scalar_fold *fold = &intake->folds[slot];
    if (fold_state(fold) == FOLD_CHANGED) {
        fold_set_state(fold, FOLD_SPILLED);
        fold->owner_data |= (uint32_t)intake->spilled.count << FOLD_INDEX_SHIFT;
        vec_push(&intake->spilled, MOMENTS_EMPTY);
    }
    struct moments *moments = &intake->spilled.at[fold_spilled_index(fold)];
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
    intake_refuse(intake, slot, &error, 1);
    return false;
}

void intake_add_slowly(struct intake *intake, uint32_t slot, double value)
{
    if (!check_value(intake, slot, value) || !touch(intake, slot, 1))
        return;
    if (scalar_fold_steps(&intake->folds[slot]) > 0)
        spill(intake, slot);
    scalar_fold_start(&intake->folds[slot], value, intake->offset_us);
    if (fold_is_sketched(&intake->folds[slot]))
        sketching_note(&intake->sketching, intake->fold, slot, value);
    intake->counts.scalar_samples++;
}

/* Adds moments and their sketch in place of the scalar fold, or refuses them. */
static bool add_singly(struct intake *intake, uint32_t slot, struct moments moments,
                       struct text sketch, int64_t time_us)
{
    if (time_us < intake->now_us)
        return earlier_add(intake, slot, &moments, sketch, time_us);
    if (!touch(intake, slot, 1))
        return false;
    add_moments(intake, slot, &moments);
    if (sketch.size > 0)
        sketching_add_sketch(&intake->sketching, slot, sketch);
    return true;
}

void intake_add_moments(struct intake *intake, uint32_t slot, struct moments moments,
                        struct text sketch, int64_t time_us)
{
    bool is_sketched = fold_is_sketched(&intake->folds[slot]);
    intake->counts.summaries +=
        add_singly(intake, slot, moments, is_sketched ? sketch : NO_SKETCH, time_us);
}

__attribute__((noinline)) static void add_sample_singly(struct intake *intake, uint32_t slot,
                                                        double value, double weight,
                                                        int64_t time_us)
{
    if (!check_value(intake, slot, value))
        return;
    struct sketch sketch = {0};
    if (fold_is_sketched(&intake->folds[slot]))
        sketch = sketch_of_sample(value, weight);
    intake->counts.scalar_samples +=
        add_singly(intake, slot, moments_of_sample(value, weight), sketch_view(&sketch), time_us);
}

void intake_add_dated(struct intake *intake, uint32_t slot, double value, double weight,
                      int64_t time_us)
{
    if (weight == 1 && time_us >= intake->now_us)
        intake_add(intake, slot, value);
    else if (weight != 1 || !value_is_valid(value) || !earlier_fold(intake, slot, value, time_us))
        add_sample_singly(intake, slot, value, weight, time_us);
}

void intake_add_member(struct intake *intake, uint32_t slot, struct text member, int64_t time_us)
{
    struct sketch sketch = sketch_of_member(member);
    intake->counts.scalar_samples +=
        add_singly(intake, slot, moments_of_sample(1, 1), sketch_view(&sketch), time_us);
}

void intake_add_folded(struct intake *intake, uint32_t slot, struct moments *folded,
                       const struct run *run)
{
    if (!touch(intake, slot, run->count))
        return;
    if (run->weight != 1)
        moments_weigh(folded, run->weight);
    add_moments(intake, slot, folded);
    if (fold_is_sketched(&intake->folds[slot]))
        sketching_add_run(&intake->sketching, intake->fold, slot, run);
    intake->counts.simd_samples += run->count;
}

/* The SIMD fold rejects a whole run for one bad value. The run is then added sample by sample, so
 * that its good values count. */
static void add_values(struct intake *intake, uint32_t slot, const struct run *run)
{
    struct moments folded = MOMENTS_EMPTY;
    if (run->count >= FOLD_MIN_RUN &&
        (run->is_f32 ? intake->fold->f32(run->values, run->count, &folded)
                     : intake->fold->f64(run->values, run->count, &folded)))
        intake_add_folded(intake, slot, &folded, run);
    else
        for (size_t i = 0; i < run->count; i++)
            intake_add_weighted(intake, slot, run_value(run, i), run->weight);
}

void intake_add_run(struct intake *intake, uint32_t slot, const Welford__Run *run)
{
    double weight = run->weighted_case ? run->weight : 1;
    struct error error;
    if (!weight_check(weight, &error)) {
        intake_refuse(intake, slot, &error, run->n_f64 + run->n_f32);
        return;
    }
    add_values(intake, slot, &(struct run){run->f64, false, run->n_f64, 1, weight});
    add_values(intake, slot, &(struct run){run->f32, true, run->n_f32, 1, weight});
}

void intake_add_summary(struct intake *intake, uint32_t slot, const Welford__Summary *summary)
{
    struct error error;
    if (!summary_check(summary, &error)) {
        intake_refuse(intake, slot, &error, 1);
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
    size_t prefetched =
        intake->slots.count > CACHED_SLOTS && count > LOOKAHEAD ? count - LOOKAHEAD : 0;
    uint32_t offset_us = intake->offset_us;
    for (size_t i = 0; i < count; i++) {
        /* The inner loop makes no call, so all that it needs stays in registers. */
        size_t first = i;
        for (; i < count; i++) {
            if (i < prefetched)
                __builtin_prefetch(&folds[id_at(ids, i + LOOKAHEAD)]);
            struct scalar_fold *fold = &folds[id_at(ids, i)];
            if (__builtin_expect(
                    !intake_can_step(fold, f64_at(values, i)) || fold_is_sketched(fold), false))
                break;
            scalar_fold_step(fold, f64_at(values, i), offset_us);
        }
        intake->counts.scalar_samples += i - first;
        if (i < count)
            intake_add(intake, first_slot + id_at(ids, i), f64_at(values, i));
    }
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

/* ---- Time and seals ---- */

/* Sorts `changed` by slot, if enough slots have changed to pay for a scan of them all. Slots were
 * made in roughly the order of their series' ids, so the seal and every later step then go through
 * memory front to back. */
static void order_changed(struct intake *intake)
{
    if (intake->changed.count < intake->slots.count / 8)
        return;
    size_t count = 0;
    for (uint32_t slot = 0; slot < intake->slots.count; slot++)
        if (fold_has_samples(&intake->folds[slot]))
            intake->changed.at[count++] = slot;
}

static struct time_span span_of_folds(const struct intake *intake)
{
    return span_union(span_of_us(intake->from_us), span_of_us(intake->now_us));
}

/* Moves the slot's samples to `moments`, and lets its next sample begin anew. */
static void take_samples(struct intake *intake, uint32_t slot, struct moments *moments)
{
    struct scalar_fold *fold = &intake->folds[slot];
    *moments = fold_state(fold) == FOLD_SPILLED ? intake->spilled.at[fold_spilled_index(fold)]
                                                : MOMENTS_EMPTY;
    scalar_fold_finish(fold, intake->from_us, moments);
    fold_set_state(fold,
                   intake->slots.at[slot].state == SLOT_HAS_ID ? FOLD_READY : FOLD_NEEDS_ADMISSION);
}

static void forget_changed(struct intake *intake)
{
    vec_free(&intake->changed);
    vec_free(&intake->spilled);
    sketching_clear(&intake->sketching);
}

static void move_folds_to_backlog(struct intake *intake)
{
    struct delta *delta =
        backlog_delta(&intake->backlog, &intake->snapshot->history.grid, span_of_folds(intake));
    for (size_t i = 0; i < intake->changed.count; i++) {
        uint32_t slot = intake->changed.at[i];
        struct moments moments;
        take_samples(intake, slot, &moments);
        struct sketch sketch = sketching_take(&intake->sketching, intake->fold, slot);
        earlier_combine(intake, delta, slot, &moments, sketch_view(&sketch));
        sketch_free(&sketch);
    }
    forget_changed(intake);
}

void intake_set_time(struct intake *intake, int64_t time_us)
{
    bool was_guessed = intake->is_time_guessed;
    intake->is_time_guessed = intake->snapshot->is_clock_guessed;
    if (was_guessed == intake->is_time_guessed)
        time_us = int64_max(time_us, intake->now_us);
    if (intake_is_at_edge(intake, time_us) || (time_us < intake->now_us && intake->changed.count))
        move_folds_to_backlog(intake);
    if (intake->changed.count == 0) {
        int64_t time_ms = span_of_us(time_us).from_ms;
        const struct grid *grid = &intake->snapshot->history.grid;
        int64_t edge_ms = grid_cell(grid, time_ms).to_ms;
        intake->old_before_ms = backlog_old_before_ms(grid, time_ms);
        intake->from_us = time_us;
        intake->until_us = 1000 * int64_min(edge_ms, time_ms + FOLD_MAX_OFFSET_US / 1000);
    }
    intake->now_us = time_us;
    intake->offset_us = (uint32_t)(time_us - intake->from_us);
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
    seal->feed_marks = intake->feed_marks;
    intake->feed_marks = (struct feed_marks){0};
    earlier_seal(intake, &seal->changes.earlier);
    seal->changes.old_bytes = intake->old_bytes;
    intake->old_bytes = 0;
    seal->changes.span = span_of_folds(intake);
    order_changed(intake);
    const uint32_t *changed = intake->changed.at;
    for (size_t i = 0; i < intake->changed.count; i++) {
        if (i + LOOKAHEAD < intake->changed.count) {
            __builtin_prefetch(&intake->folds[changed[i + LOOKAHEAD]]);
            __builtin_prefetch(&intake->slots.at[changed[i + LOOKAHEAD]]);
        }
        const struct slot *held = &intake->slots.at[changed[i]];
        struct sketch taken = sketching_take(&intake->sketching, intake->fold, changed[i]);
        struct text sketch = sketch_view(&taken);
        take_samples(intake, changed[i],
                     held->state == SLOT_HAS_ID
                         ? changes_add_id(&seal->changes, intake->snapshot, held->id, sketch)
                         : changes_add_key(&seal->changes, key_view(held->key), sketch));
        sketch_free(&taken);
        slot_free_if_unused(intake, changed[i]);
    }
    forget_changed(intake);
    return seal;
}

void intake_free(struct intake *intake)
{
    assert(intake->marks.count == 0 && intake->receipts.count == 0);
    slots_free(intake);
    earlier_free(intake);
    sketching_free(&intake->sketching);
    vec_free(&intake->changed);
    vec_free(&intake->spilled);
    vec_free(&intake->marks);
    feed_marks_free(&intake->feed_marks);
    tally_free(intake->refusals);
}
