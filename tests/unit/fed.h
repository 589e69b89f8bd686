/* A feed and its intake with no worker, for the tests and the fuzzers of protocols of points. */
#pragma once

#include <assert.h>

#include "daemon/intake/feed.h"
#include "proto/key.h"

#define FED_NOW 1800000000 /* in seconds since 1970 */

struct fed {
    struct feed feed;
    struct feed_memory memory;
    struct intake intake;
    struct snapshot snapshot;
    struct delta sealed; /* all that fed_seal has taken, by key */
};

static inline struct fed *fed_new(size_t max_series)
{
    struct fed *fed = must_zalloc(sizeof *fed);
    fed->snapshot.max_series = max_series;
    fed->snapshot.history.grid = (struct grid){.tiers = {2, {6, 10}, {10000, 60000}},
                                               .origin_unix_ms = (FED_NOW - 3600) * INT64_C(1000),
                                               .clock_ms = HOUR_MS};
    fed->intake.fold = fold_choose("auto");
    fed->intake.snapshot = &fed->snapshot;
    intake_set_time(&fed->intake, HOUR_MS * 1000);
    totals_init(&fed->memory.totals, FED_NOW);
    fed->feed = (struct feed){.intake = &fed->intake, .memory = &fed->memory};
    feed_begin(&fed->feed, "sender", 1);
    return fed;
}

static inline void fed_seal(struct fed *fed)
{
    struct seal *seal = intake_seal(&fed->intake);
    struct changes_cursor cursor = {.changes = &seal->changes};
    for (struct piece *piece; (piece = changes_pack(&cursor)); piece_release(piece)) {
        Piece__Part *part = piece_unpack(piece);
        delta_add(&fed->sealed, part, &(struct index){0});
        message_free(part);
    }
    seal_free(seal);
    intake_set_snapshot(&fed->intake, &fed->snapshot, fed->intake.sequence);
}

/* Seals, and returns the moments of the series that key_describe writes so. They are empty if there
 * is none. */
static inline struct moments fed_series(struct fed *fed, const char *described)
{
    fed_seal(fed);
    for (size_t i = 0; i < fed->sealed.keys.count; i++)
        if (strcmp(KEY_EXCERPT(key_view(fed->sealed.keys.at[i])), described) == 0)
            return *chunks_moments(&fed->sealed.by_key.chunks, i);
    return MOMENTS_EMPTY;
}

/* The time of a series' `last`, in seconds since 1970. */
static inline double fed_time_of(struct moments moments)
{
    return FED_NOW - 3600 + moments.last_us / 1e6;
}

static inline uint64_t fed_count_refused(const struct fed *fed)
{
    return tally_total(fed->intake.refusals);
}

/* Whether both have refused as much, and sealed the same samples of the same series. */
static inline bool feds_agree(struct fed *a, struct fed *b)
{
    fed_seal(a);
    fed_seal(b);
    bool same = a->sealed.keys.count == b->sealed.keys.count &&
                fed_count_refused(a) == fed_count_refused(b);
    for (size_t i = 0; same && i < a->sealed.keys.count; i++) {
        struct text key = key_view(a->sealed.keys.at[i]);
        uint32_t at = index_find(&b->sealed.index, key, index_hash(key));
        const struct moments *own = chunks_moments(&a->sealed.by_key.chunks, i);
        const struct moments *other =
            at == NO_ID ? NULL : chunks_moments(&b->sealed.by_key.chunks, at);
        same = other && isfinite(own->m2.hi) && own->count.hi == other->count.hi &&
               own->min == other->min && own->max == other->max && own->last == other->last &&
               own->last_us == other->last_us;
    }
    return same;
}

/* Asserts that no slot stays held, and that each refusal is safe to show. */
static inline void fed_free(struct fed *fed)
{
    fed_seal(fed);
    assert(fed->intake.index.count == 0);
    for (size_t reason = 0; fed->intake.refusals && reason < REASON_COUNT; reason++) {
        const char *message = fed->intake.refusals->reasons[reason].message;
        assert(!message || !text_fault(text_of(message)));
    }
    delta_free(&fed->sealed);
    feed_free(&fed->feed);
    feed_memory_free(&fed->memory);
    intake_free(&fed->intake);
    free(fed);
}
