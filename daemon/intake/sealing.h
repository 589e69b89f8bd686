/* When a worker seals its intake. Each call reports one event, and returns the seal that it made,
 * or NULL. The caller gives that seal to the store, and calls sealing_advance at sealing_due_ms.
 *
 * A seal costs by its series and not by its samples, so the aim is few seals and short waits:
 *
 * - Samples are sealed within 100 ms, or within a second if no sender waits for them.
 * - A flush seals at once. But a large seal for the disk waits for a pause in the input, within
 *   those 100 ms. With no disk, its batches are acknowledged and its series wait for the round.
 *   So do dated samples, however few, since sealing them costs more.
 * - A round, and the edge of a history bucket, are urgent: they seal everything at once.
 * - While the store is busy, samples go on folding into the next delta, which does not grow with
 *   their number. So a slow disk costs time to an acknowledgement, and no memory.
 * - Old samples (series/backlog.h) do take memory. They are sealed once they take 4 MiB. */
#pragma once

#include "daemon/intake/intake.h"

#define SEALING_NEVER INT64_MAX

struct sealing {
    struct intake *intake;
    bool is_durable;     /* the store has a disk */
    size_t large_series; /* a seal of this many series is large */

    uint64_t committed;      /* the seals numbered below this are committed */
    uint64_t round_sequence; /* the seals numbered below this were made by the last round */
    bool awaits_store;       /* a seal was due, and too many were uncommitted */
    int64_t deadline_ms;     /* for the samples that wait */
    int64_t pause_ms;        /* when a flush that waits for a pause has had one */
};

void sealing_init(struct sealing *sealing, struct intake *intake, bool is_durable);

/* The next samples were read at `time_us` on the cluster's clock. Gives the intake that time. */
struct seal *sealing_set_time(struct sealing *sealing, int64_t time_us);

/* Samples were added to the intake. `is_awaited` if their sender waits for an acknowledgement. */
void sealing_note_samples(struct sealing *sealing, int64_t now_ms, bool is_awaited);

/* Whether the intake has a whole seal of old samples, and so should get no more for now. */
bool sealing_is_full_of_old(const struct sealing *sealing);

struct seal *sealing_flush(struct sealing *sealing, int64_t now_ms);
struct seal *sealing_begin_round(struct sealing *sealing);

/* The store has committed `seal`, which the caller still frees. */
struct seal *sealing_note_commit(struct sealing *sealing, const struct seal *seal);

/* Gives the intake the snapshot of the round that has ended. */
void sealing_set_snapshot(struct sealing *sealing, struct snapshot *snapshot);

struct seal *sealing_advance(struct sealing *sealing, int64_t now_ms);

static inline int64_t sealing_due_ms(const struct sealing *sealing)
{
    return int64_min(sealing->deadline_ms, sealing->pause_ms);
}
