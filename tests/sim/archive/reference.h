/* Every sample that was sent, and which of them each epoch has. It knows nothing of buckets.
 *
 * An epoch has counted a sample if the watermark of its store has reached its delta; the other
 * simulations check the watermarks. A delete or an expiry takes all of a series that was counted by
 * then, so it is a list of watermarks too. An epoch that a crash undoes then leaves no trace. */
#pragma once

#include "tests/sim/chronicle.h"
#include "tests/sim/ledger.h"

/* There is a series of each type for each value of the tag "host". Two hosts share a "rack". */
#define SERIES_HOSTS 4
#define SERIES_COUNT (SERIES_TYPES * SERIES_HOSTS)
#define ALL_SERIES ((1u << SERIES_COUNT) - 1)
#define SET_MEMBERS 60
/* A gauge's values are near this, where a plain sum of squares would lose all digits. */
#define GAUGE_OFFSET 1.7e12

typedef uint32_t series_set;

static inline enum series_type type_of(unsigned series)
{
    return series / SERIES_HOSTS;
}

const char *series_name(enum series_type type);
void series_key(unsigned series, struct key_buffer *key);

/* The series that have this name, which may be "*", and these tags. */
series_set series_with(struct text name, Welford__Tag *const *tags, size_t count);

struct sample {
    unsigned series;
    int value; /* from 1 to LARGEST_VALUE, or a set's member */
    int64_t time_us;
    bool is_late; /* it was older than the history when it was sent */

    size_t store; /* the place of its store among the reference's */
    const struct intake *intake;
    uint64_t sequence; /* of the seal that takes it */
    uint64_t delta;    /* 0 until it is committed */
};

/* For each store, by its place: the last of its deltas. */
struct marks {
    size_t count;
    uint64_t deltas[];
};

static inline bool marks_have(const struct marks *marks, const struct sample *sample)
{
    return marks && sample->delta > 0 && sample->store < marks->count &&
           sample->delta <= marks->deltas[sample->store];
}

/* What the cluster has after one epoch. The times are on its clock. */
struct state {
    unsigned job;
    uint64_t epoch, catalog_epoch;
    int64_t clock_ms, origin_unix_ms, began_ms, history_from_ms;
    int64_t reach_ms; /* the settings so far promise every sample from then on */
    const struct marks *counted;
    const struct marks *deleted[SERIES_COUNT], *expired[SERIES_COUNT];
};

/* The state that a job went on from. */
struct base {
    unsigned job;
    struct state_id from;
};

/* All zero is empty. */
struct reference {
    struct arena arena;
    VEC(uint64_t) stores;
    VEC(struct sample *) samples[SERIES_COUNT], uncommitted; /* each series' are in order of time */
    VEC(struct state) states;
    VEC(struct base) bases;
};

void reference_free(struct reference *reference);

/* The rank's intake has taken the sample, of which the first four fields are set. */
void reference_add(struct reference *reference, const struct rank *rank,
                   const struct intake *intake, struct sample sample);
void reference_committed(struct reference *reference, const struct rank *rank,
                         const struct seal *seal);
/* The rank has ended, with the samples that it had not committed. */
void reference_ended(struct reference *reference, const struct rank *rank);

/* Records an epoch that no other node has shown yet, in which these series were deleted. */
const struct state *reference_add_state(struct reference *reference,
                                        const struct snapshot *snapshot, series_set deleted);

/* Both return NULL if there is none. A state is valid until the next is added. */
const struct state *reference_find(const struct reference *reference, uint64_t epoch);
const struct state *reference_resolve(const struct reference *reference, struct state_id id);

/* The place of the series' first sample that is not before `time_ms`. */
size_t reference_seek(const struct reference *reference, unsigned series, int64_t time_ms);
