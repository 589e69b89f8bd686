#include "daemon/intake/dated_folds.h"

/* How far the folds reach to either side in a wider cell, so that a time fits in `owner_data`. */
#define REACH_MS (15 * 60 * 1000)

void dated_folds_open(struct dated_folds *dated, const struct grid *grid, int64_t time_us)
{
    int64_t time_ms = span_of_us(time_us).from_ms;
    struct time_span span = span_intersection(
        grid_cell(grid, time_ms), (struct time_span){time_ms - REACH_MS, time_ms + REACH_MS});
    dated->from_us = 1000 * span.from_ms;
    dated->until_us = 1000 * span.to_ms;
    dated->earliest_us = dated->latest_us = time_us;
}

static void grow(struct dated_folds *dated, size_t capacity)
{
    struct scalar_fold *folds = must_alloc_aligned(capacity * sizeof *folds);
    memset(folds, 0, capacity * sizeof *folds);
    for (size_t i = 0; i < dated->slots.count; i++)
        folds[dated->slots.at[i]] = dated->folds[dated->slots.at[i]];
    free(dated->folds);
    dated->folds = folds;
    dated->capacity = capacity;
}

struct scalar_fold *dated_folds_add_slot(struct dated_folds *dated, uint32_t slot, bool is_sketched)
{
    if (slot >= dated->capacity)
        grow(dated, (size_t)slot + slot / 4 + 1);
    vec_push(&dated->slots, slot);
    dated->folds[slot].owner_data = is_sketched ? DATED_IS_SKETCHED : 0;
    return &dated->folds[slot];
}

struct moments dated_folds_empty(const struct dated_folds *dated, struct scalar_fold *fold)
{
    struct moments moments = MOMENTS_EMPTY;
    scalar_fold_finish(fold, dated->from_us + (fold->owner_data & ~DATED_IS_SKETCHED), &moments);
    return moments;
}

/* It sorts the slots if they are many, for the reason that order_changed in intake.c gives. */
void dated_folds_finish(struct dated_folds *dated)
{
    if (dated->slots.count < dated->capacity / 8)
        return;
    size_t count = 0;
    for (uint32_t slot = 0; slot < dated->capacity; slot++)
        if (dated_folds_find(dated, slot))
            dated->slots.at[count++] = slot;
}

void dated_folds_close(struct dated_folds *dated)
{
    vec_free(&dated->slots);
    sketching_clear(&dated->sketching);
    dated->from_us = dated->until_us = 0;
}

void dated_folds_free(struct dated_folds *dated)
{
    sketching_free(&dated->sketching);
    dated_folds_close(dated);
    free(dated->folds);
}
