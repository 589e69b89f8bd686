#include "daemon/intake/slots.h"

#include <assert.h>

#include "proto/key.h"

/* The bound on slots in SLOT_UNADMITTED. --max-series does not count them, so without it
 * connections could fill the memory with keys that they define and never use. */
#define UNADMITTED_MAX_BYTES (512u << 20)

/* ---- The table ---- */

static const struct key *own_key(struct text key, uint32_t slot)
{
    return key_place(must_alloc(key_bytes(key)), key, slot);
}

/* Takes the slot that was freed first off the free list. A sender that connects again then gets its
 * slots in the same order as before. */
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

/* Returns a vacant slot: a free one if there is any, or else a new one at the end of the table. */
static uint32_t new_slot(struct intake *intake)
{
    while (intake->free_slots.count > 0) {
        uint32_t slot = take_listed(intake);
        if (slot_is_used(intake, slot))
            continue;
        if (intake->slots.at[slot].key)
            slot_vacate(intake, &intake->slots.at[slot]);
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
        *made = (struct slot){own_key(key, *slot), .state = SLOT_UNADMITTED,
                              .sketch_use = sketch_rule_apply(&intake->sketch_rule, key)};
        intake->folds[*slot] = (struct scalar_fold){.owner_data = FOLD_NEEDS_ADMISSION};
        intake_set_column(intake, *slot, false);
        index_insert(&intake->index, made->key, hash);
        intake->unadmitted_bytes += slot_bytes(made);
    }
    intake->slots.at[*slot].holders++;
    return true;
}

void intake_release(struct intake *intake, uint32_t slot)
{
    intake->slots.at[slot].holders--;
    slot_free_if_unused(intake, slot);
}

void intake_set_column(struct intake *intake, uint32_t slot, bool is_column)
{
    enum sketch_use use = intake->slots.at[slot].sketch_use;
    bool is_sketched = use == SKETCH_ALWAYS || (use == SKETCH_UNLESS_COLUMN && !is_column);
    uint32_t *data = &intake->folds[slot].owner_data;
    *data = is_sketched ? *data | FOLD_IS_SKETCHED : *data & ~FOLD_IS_SKETCHED;
}

void slots_free(struct intake *intake)
{
    for (size_t i = 0; i < intake->slots.count; i++)
        if (intake->slots.at[i].state != SLOT_HAS_ID)
            free((void *)intake->slots.at[i].key);
    index_free(&intake->index);
    free(intake->folds);
    vec_free(&intake->slots);
    vec_free(&intake->free_slots);
    quota_free(&intake->quota);
}

/* ---- Admission ---- */

bool intake_has_place(const struct intake *intake, uint32_t slot)
{
    const struct slot *held = &intake->slots.at[slot];
    return held->state == SLOT_HAS_ID || held->state == SLOT_UNCONFIRMED ||
           snapshot_find(intake->snapshot, key_view(held->key));
}

bool slot_admit(struct intake *intake, uint32_t slot, struct error *error)
{
    struct slot *held = &intake->slots.at[slot];
    const struct key *known = snapshot_find(intake->snapshot, key_view(held->key));
    if (!known && !quota_admit(&intake->quota, intake->snapshot,
                               (struct admission){held->key, intake->sequence}, error))
        return false;
    if (held->state == SLOT_UNADMITTED)
        intake->unadmitted_bytes -= slot_bytes(held);
    if (known) {
        index_replace(&intake->index, held->key, known);
        free((void *)held->key);
        held->key = known;
        assert(known->id <= SLOT_MAX_ID);
        held->id = known->id & SLOT_MAX_ID;
        held->state = SLOT_HAS_ID;
        fold_set_state(&intake->folds[slot], FOLD_READY);
    } else {
        held->holders++;
        held->state = SLOT_UNCONFIRMED;
    }
    return true;
}

/* Finds the slots whose series `snapshot` no longer has under their id. Each gets its own copy of
 * the key again, since the old snapshot's will be freed, and its series must be admitted anew. */
static void follow_removals(struct intake *intake, const struct snapshot *snapshot)
{
    for (uint32_t slot = 0; slot < intake->slots.count; slot++) {
        struct slot *held = &intake->slots.at[slot];
        if (!held->key || held->state != SLOT_HAS_ID ||
            snapshot_key(snapshot, held->id) == held->key)
            continue;
        const struct key *own = own_key(key_view(held->key), slot);
        index_replace(&intake->index, held->key, own);
        held->key = own;
        held->state = SLOT_UNADMITTED;
        intake->unadmitted_bytes += slot_bytes(held);
        if (fold_state(&intake->folds[slot]) == FOLD_READY)
            fold_set_state(&intake->folds[slot], FOLD_NEEDS_ADMISSION);
        slot_free_if_unused(intake, slot);
    }
}

/* The quota hands back the key of a series that a snapshot now counts. It is the slot's own copy,
 * whose id is the slot's number. This ends the hold that slot_admit took for the quota. */
static void confirm(void *context, const struct key *key)
{
    struct intake *intake = context;
    intake->slots.at[key->id].state = SLOT_CONFIRMED;
    intake_release(intake, key->id);
}

void intake_set_snapshot(struct intake *intake, struct snapshot *snapshot, uint64_t sequence)
{
    if (intake->snapshot && intake->snapshot->removals != snapshot->removals)
        follow_removals(intake, snapshot);
    intake->snapshot = snapshot;
    quota_confirm(&intake->quota, snapshot, sequence, confirm, intake);
}
