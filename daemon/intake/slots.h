/* An intake's table of slots, and the admission of their series to the cluster. states.h gives the
 * states and their moves.
 *
 * This header is for intake.c and earlier.c: other folders use intake.h, which declares the rest of
 * slots.c. What a seal calls for each series is inline, because the build does not optimise across
 * files. */
#pragma once

#include "daemon/intake/intake.h"

#define SLOT_OVERHEAD_BYTES 128

/* What an unadmitted slot adds to `unadmitted_bytes`. */
static inline size_t slot_bytes(const struct slot *slot)
{
    return (size_t)slot->key->size + SLOT_OVERHEAD_BYTES;
}

static inline bool slot_is_used(const struct intake *intake, uint32_t slot)
{
    const struct slot *held = &intake->slots.at[slot];
    return held->holders > 0 || held->has_earlier || fold_has_samples(&intake->folds[slot]);
}

/* Takes the slot's key out of the index, and frees it if the slot owns it. */
static inline void slot_vacate(struct intake *intake, struct slot *slot)
{
    index_remove(&intake->index, slot->key);
    if (slot->state != SLOT_HAS_ID)
        free((void *)slot->key);
    slot->key = NULL;
}

/* Lists the slot as free if it has neither a holder nor samples. A slot with an id keeps its series
 * until another key needs the slot, because senders often come back. */
static inline void slot_free_if_unused(struct intake *intake, uint32_t slot)
{
    struct slot *held = &intake->slots.at[slot];
    if (slot_is_used(intake, slot))
        return;
    if (held->state == SLOT_UNADMITTED)
        intake->unadmitted_bytes -= slot_bytes(held);
    if (held->state != SLOT_HAS_ID)
        slot_vacate(intake, held);
    if (!held->is_listed)
        vec_push(&intake->free_slots, slot);
    held->is_listed = true;
}

/* Whether the slot's next sample must pass slot_admit. */
static inline bool slot_needs_admission(const struct intake *intake, uint32_t slot)
{
    return fold_state(&intake->folds[slot]) == FOLD_NEEDS_ADMISSION &&
           intake->slots.at[slot].state != SLOT_UNCONFIRMED;
}

/* Gives the slot its series' id if the snapshot has the series, and otherwise asks the quota for a
 * place under --max-series. If the quota refuses, it returns false and the slot is unchanged. */
bool slot_admit(struct intake *intake, uint32_t slot, struct error *error);

/* Frees the slots, their keys and folds, and the quota. */
void slots_free(struct intake *intake);
