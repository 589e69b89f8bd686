/* Folds for the samples that their senders dated in one bucket of the history. Agents such as
 * Telegraf date every sample a few seconds back, and combining each with the backlog would cost
 * several times a fold. So these work as an intake's own folds do, except that samples may come in
 * any order of time. All zero is closed. */
#pragma once

#include "daemon/intake/sketching.h"
#include "daemon/series/grid.h"
#include "daemon/stats/scalar.h"

/* A fold's `owner_data` has this bit, and below it the time of its `last` after `from_us`. */
#define DATED_IS_SKETCHED (1u << 31)

struct dated_folds {
    int64_t from_us, until_us;      /* it takes samples in [from_us, until_us) */
    int64_t earliest_us, latest_us; /* of those that it has taken */
    struct scalar_fold *folds;      /* by slot, each on a cache line; they outlast a closing */
    size_t capacity;
    VEC(uint32_t) slots; /* those whose fold has samples */
    struct sketching sketching;
};

static inline bool dated_folds_take(const struct dated_folds *dated, int64_t time_us)
{
    return time_us >= dated->from_us && time_us < dated->until_us;
}

/* Opens closed folds for the cell of the grid that has this time. */
void dated_folds_open(struct dated_folds *dated, const struct grid *grid, int64_t time_us);

/* Returns NULL if the slot has no samples here. */
static inline struct scalar_fold *dated_folds_find(const struct dated_folds *dated, uint32_t slot)
{
    bool has_samples = slot < dated->capacity && scalar_fold_steps(&dated->folds[slot]) > 0;
    return has_samples ? &dated->folds[slot] : NULL;
}

/* Returns the slot's fold, to which the caller must add a sample. */
struct scalar_fold *dated_folds_add_slot(struct dated_folds *dated, uint32_t slot,
                                         bool is_sketched);

/* Makes the value the fold's `last`, unless that has a later time. */
static inline void dated_folds_offer_last(const struct dated_folds *dated, struct scalar_fold *fold,
                                          double value, int64_t time_us)
{
    uint32_t data = (fold->owner_data & DATED_IS_SKETCHED) | (uint32_t)(time_us - dated->from_us);
    if (data >= fold->owner_data) {
        fold->owner_data = data;
        fold->last = value;
    }
}

/* Adds a valid sample, whose time the folds take, to one of them that is not full. The caller notes
 * it in `sketching`. */
static inline void dated_folds_add(struct dated_folds *dated, struct scalar_fold *fold,
                                   double value, int64_t time_us)
{
    double last = fold->last;
    if (scalar_fold_steps(fold) == 0)
        scalar_fold_start(fold, value, 0);
    else
        scalar_fold_step(fold, value, 0);
    fold->last = last;
    dated_folds_offer_last(dated, fold, value, time_us);
    dated->earliest_us = int64_min(dated->earliest_us, time_us);
    dated->latest_us = int64_max(dated->latest_us, time_us);
}

/* Empties one fold into the moments that it returns. Its sketch and its `last` stay. Before
 * dated_folds_finish, the caller must then add a sample to it. */
struct moments dated_folds_empty(const struct dated_folds *dated, struct scalar_fold *fold);

static inline struct time_span dated_folds_span(const struct dated_folds *dated)
{
    return span_union(span_of_us(dated->earliest_us), span_of_us(dated->latest_us));
}

/* To empty them, call dated_folds_finish, empty the fold and take the sketch of each of `slots`,
 * and then call dated_folds_close. */
void dated_folds_finish(struct dated_folds *dated);
void dated_folds_close(struct dated_folds *dated);
void dated_folds_free(struct dated_folds *dated);
