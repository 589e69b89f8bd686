#include "daemon/query/census.h"

#include "proto/key.h"

#define STEP_MAX_KEYS 8192

void census_begin(struct census *census, const struct snapshot *snapshot)
{
    *census = (struct census){.current.name = text_of("")};
    order_seek(&census->cursor, snapshot->order, text_of(""));
}

static void place_current(struct census *census)
{
    size_t at = CENSUS_NAMES;
    for (; at > 0 && census->top[at - 1].series < census->current.series; at--)
        if (at < CENSUS_NAMES)
            census->top[at] = census->top[at - 1];
    if (at < CENSUS_NAMES)
        census->top[at] = census->current;
}

bool census_step(struct census *census)
{
    for (int i = 0; i < STEP_MAX_KEYS; i++) {
        const struct key *key = order_next(&census->cursor);
        struct text name = key ? key_name(key_view(key)) : text_of("");
        if (!text_equal(name, census->current.name)) {
            place_current(census);
            census->current = (struct name_count){name, 0};
        }
        if (!key)
            return true;
        census->current.series++;
    }
    return false;
}

size_t census_encode(const struct census *census, struct arena *arena, Welford__Name ***names)
{
    size_t count = 0;
    *names = ARENA_ARRAY(arena, Welford__Name *, CENSUS_NAMES);
    for (; count < CENSUS_NAMES && census->top[count].series > 0; count++) {
        Welford__Name *name = (*names)[count] = arena_message(arena, &welford__name__descriptor);
        name->name = text_to_bytes(census->top[count].name);
        name->series = census->top[count].series;
    }
    return count;
}
