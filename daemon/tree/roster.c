#include "daemon/tree/roster.h"

Piece__Member *roster_add(struct roster *roster, const char *name)
{
    Piece__Member *member = must_copy(&(Piece__Member)PIECE__MEMBER__INIT, sizeof *member);
    member->name = must_copy_string(name);
    member->is_new = true;
    member->health = must_copy(&(Piece__Health)PIECE__HEALTH__INIT, sizeof(Piece__Health));
    vec_push(&roster->members, member);
    return member;
}

ptrdiff_t roster_find(const struct roster *roster, struct text name)
{
    for (size_t i = 0; i < roster->members.count; i++)
        if (text_equal(text_of(roster->members.at[i]->name), name))
            return (ptrdiff_t)i;
    return -1;
}

void roster_remove(struct roster *roster, size_t place)
{
    message_free(roster->members.at[place]);
    vec_remove(&roster->members, place, 1);
}

static size_t watermark_place(const struct roster *roster, uint64_t store)
{
    size_t low = 0, high = roster->watermarks.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (roster->watermarks.at[middle].store < store)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool has_watermark_at(const struct roster *roster, size_t place, uint64_t store)
{
    return place < roster->watermarks.count && roster->watermarks.at[place].store == store;
}

uint64_t roster_watermark(const struct roster *roster, uint64_t store)
{
    size_t place = watermark_place(roster, store);
    return has_watermark_at(roster, place, store) ? roster->watermarks.at[place].delta : 0;
}

void roster_set_watermark(struct roster *roster, uint64_t store, uint64_t delta)
{
    size_t place = watermark_place(roster, store);
    if (!has_watermark_at(roster, place, store))
        vec_insert(&roster->watermarks, place, (struct watermark){.store = store});
    roster->watermarks.at[place].delta = delta;
}

void roster_drop_watermark(struct roster *roster, uint64_t store)
{
    size_t place = watermark_place(roster, store);
    if (has_watermark_at(roster, place, store))
        vec_remove(&roster->watermarks, place, 1);
}

void roster_copy_watermarks(struct roster *roster, const Piece__Roster *from)
{
    for (size_t i = 0; from->watermarks && i < from->watermarks->n_stores; i++)
        roster_set_watermark(roster, from->watermarks->stores[i], from->watermarks->deltas[i]);
}

struct piece *roster_encode(const struct roster *roster)
{
    size_t count = roster->watermarks.count;
    Piece__Watermarks watermarks = PIECE__WATERMARKS__INIT;
    watermarks.n_stores = watermarks.n_deltas = count;
    watermarks.stores = must_alloc(2 * count * sizeof(uint64_t));
    watermarks.deltas = watermarks.stores + count;
    for (size_t i = 0; i < count; i++) {
        watermarks.stores[i] = roster->watermarks.at[i].store;
        watermarks.deltas[i] = roster->watermarks.at[i].delta;
    }
    Piece__Roster message = roster->rest ? *roster->rest : (Piece__Roster)PIECE__ROSTER__INIT;
    message.n_members = roster->members.count;
    message.members = roster->members.at;
    message.former = roster->former;
    message.watermarks = &watermarks;
    message.n_conditions = roster->conditions.count;
    message.conditions = roster->conditions.at;
    struct piece *piece = piece_pack(PIECE_ROSTER, &message);
    free(watermarks.stores);
    return piece;
}

void roster_free(struct roster *roster)
{
    for (size_t i = 0; i < roster->members.count; i++)
        message_free(roster->members.at[i]);
    vec_free(&roster->members);
    vec_free(&roster->watermarks);
    conditions_free(&roster->conditions);
    message_free(roster->former);
    message_free(roster->rest);
    roster->former = NULL;
    roster->rest = NULL;
}
