#include "daemon/intake/earlier.h"

#include "daemon/intake/slots.h"

#define LOOKAHEAD 16

/* Keeps the slot's series in it until the next seal. */
static void keep_slot(struct intake *intake, uint32_t slot)
{
    struct slot *held = &intake->slots.at[slot];
    if (!held->has_earlier)
        vec_push(&intake->earlier_slots, slot);
    held->has_earlier = true;
}

static struct delta *delta_for(struct intake *intake, struct time_span span)
{
    return backlog_delta(&intake->backlog, &intake->snapshot->history.grid, span);
}

/* The memory of a new series includes its key, which each later step has for each delta. */
size_t earlier_combine(struct intake *intake, struct delta *delta, uint32_t slot,
                       const struct moments *moments, struct text sketch)
{
    size_t count = delta_count_ids(delta), sketch_bytes = delta->by_id.sketch_bytes;
    delta_add_id(delta, slot, moments, sketch);
    size_t grown = size_max(delta->by_id.sketch_bytes, sketch_bytes) - sketch_bytes;
    if (delta_count_ids(delta) == count)
        return grown;
    keep_slot(intake, slot);
    return grown + sizeof *moments + key_bytes(intake_key(intake, slot)) +
           3 * sizeof(struct index_entry);
}

static bool is_old(const struct intake *intake, int64_t time_us)
{
    return span_of_us(time_us).from_ms < intake->old_before_ms;
}

/* ---- Dated folds ---- */

static struct dated_folds *find_folds(struct intake *intake, int64_t time_us)
{
    for (size_t i = 0; i < intake->dated_count; i++)
        if (dated_folds_take(&intake->dated[i], time_us))
            return &intake->dated[i];
    return NULL;
}

bool earlier_fold(struct intake *intake, uint32_t slot, double value, int64_t time_us)
{
    struct dated_folds *dated = find_folds(intake, time_us);
    struct scalar_fold *fold = dated ? dated_folds_find(dated, slot) : NULL;
    if (!fold) {
        if (is_old(intake, time_us) || (!dated && intake->dated_count == LENGTH(intake->dated)))
            return false;
        if (!intake_admit(intake, slot, 1))
            return true;
        if (!dated) {
            dated = &intake->dated[intake->dated_count++];
            dated_folds_open(dated, &intake->snapshot->history.grid, time_us);
        }
        keep_slot(intake, slot);
        fold = dated_folds_add_slot(dated, slot, fold_is_sketched(&intake->folds[slot]));
    } else if (scalar_fold_steps(fold) == FOLD_MAX_STEPS) {
        struct moments full = dated_folds_empty(dated, fold);
        earlier_combine(intake, delta_for(intake, dated_folds_span(dated)), slot, &full, NO_SKETCH);
    }
    dated_folds_add(dated, fold, value, time_us);
    if (fold->owner_data & DATED_IS_SKETCHED)
        sketching_note(&dated->sketching, intake->fold, slot, value);
    intake->counts.scalar_samples++;
    return true;
}

/* ---- The backlog ---- */

bool earlier_add(struct intake *intake, uint32_t slot, struct moments *moments, struct text sketch,
                 int64_t time_us)
{
    if (is_old(intake, time_us) && intake->refuses_old) {
        struct error error = {REASON(OVERLOADED),
                              "too many samples that are dated before the history wait for the "
                              "archive: send them over TCP, which slows the sender instead"};
        intake_refuse(intake, slot, &error, 1);
        return false;
    }
    if (!intake_admit(intake, slot, 1))
        return false;
    /* A seal puts the folds' samples last, so they must know of this later one. */
    struct dated_folds *dated = find_folds(intake, time_us);
    struct scalar_fold *fold = dated ? dated_folds_find(dated, slot) : NULL;
    if (fold && !isnan(moments->last))
        dated_folds_offer_last(dated, fold, moments->last, time_us);
    moments->last_us = (double)time_us;
    size_t grown =
        earlier_combine(intake, delta_for(intake, span_of_us(time_us)), slot, moments, sketch);
    if (is_old(intake, time_us)) {
        intake->old_bytes += grown;
        intake->counts.old_bytes += grown;
    }
    return true;
}

/* ---- Sealing ---- */

static void seal_delta(struct intake *intake, struct delta *delta, struct pieces *out)
{
    struct chunks keyed = {0};
    for (size_t i = 0; i < delta_count_ids(delta); i++)
        *chunks_add_key(&keyed, intake_key(intake, delta_id(delta, i)),
                        delta_sketch(&delta->by_id, i)) = *chunks_moments(&delta->by_id.chunks, i);
    delta_free(delta);
    chunks_encode(&keyed, delta->span, out);
}

static void seal_folds(struct intake *intake, struct dated_folds *dated, struct pieces *out)
{
    struct chunks keyed = {0};
    dated_folds_finish(dated);
    const uint32_t *slots = dated->slots.at;
    for (size_t i = 0; i < dated->slots.count; i++) {
        if (i + LOOKAHEAD < dated->slots.count) {
            __builtin_prefetch(&dated->folds[slots[i + LOOKAHEAD]]);
            __builtin_prefetch(intake->slots.at[slots[i + LOOKAHEAD]].key);
        }
        struct sketch sketch = sketching_take(&dated->sketching, intake->fold, slots[i]);
        *chunks_add_key(&keyed, intake_key(intake, slots[i]), sketch_view(&sketch)) =
            dated_folds_empty(dated, &dated->folds[slots[i]]);
        sketch_free(&sketch);
    }
    chunks_encode(&keyed, dated_folds_span(dated), out);
    dated_folds_close(dated);
}

/* The backlog comes first, as it has what the folds spilled. */
void earlier_seal(struct intake *intake, struct pieces *out)
{
    for (size_t i = 0; i < intake->backlog.deltas.count; i++)
        seal_delta(intake, intake->backlog.deltas.at[i], out);
    backlog_free(&intake->backlog);
    for (size_t i = 0; i < intake->dated_count; i++)
        seal_folds(intake, &intake->dated[i], out);
    intake->dated_count = 0;
    for (size_t i = 0; i < intake->earlier_slots.count; i++) {
        intake->slots.at[intake->earlier_slots.at[i]].has_earlier = false;
        slot_free_if_unused(intake, intake->earlier_slots.at[i]);
    }
    vec_free(&intake->earlier_slots);
}

void earlier_free(struct intake *intake)
{
    backlog_free(&intake->backlog);
    for (size_t i = 0; i < LENGTH(intake->dated); i++)
        dated_folds_free(&intake->dated[i]);
    vec_free(&intake->earlier_slots);
}
