#include "daemon/intake/tally.h"

static void add(struct tally **tally, unsigned reason, const char *message, uint64_t count)
{
    if (count == 0)
        return;
    if (!*tally)
        *tally = must_zalloc(sizeof **tally);
    (*tally)->total += count;
    (*tally)->reasons[reason].count += count;
    if (!(*tally)->reasons[reason].message)
        (*tally)->reasons[reason].message = must_copy_string(message);
}

void tally_add(struct tally **tally, const struct error *error, uint64_t count)
{
    add(tally, error->reason, error->text, count);
}

void tally_merge(struct tally **tally, const struct tally *other)
{
    for (unsigned reason = 0; other && reason < REASON_COUNT; reason++)
        add(tally, reason, other->reasons[reason].message, other->reasons[reason].count);
}

size_t tally_encode(const struct tally *tally, struct arena *arena, Welford__Refusal ***refusals)
{
    size_t count = 0;
    *refusals = ARENA_ARRAY(arena, Welford__Refusal *, REASON_COUNT);
    for (unsigned reason = 0; tally && reason < REASON_COUNT; reason++) {
        if (tally->reasons[reason].count == 0)
            continue;
        Welford__Refusal *refusal = arena_message(arena, &welford__refusal__descriptor);
        refusal->reason = (reason_t)reason;
        refusal->count = tally->reasons[reason].count;
        refusal->message = arena_copy_string(arena, tally->reasons[reason].message);
        (*refusals)[count++] = refusal;
    }
    return count;
}

void tally_free(struct tally *tally)
{
    for (unsigned reason = 0; tally && reason < REASON_COUNT; reason++)
        free(tally->reasons[reason].message);
    free(tally);
}
