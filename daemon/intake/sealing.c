#include "daemon/intake/sealing.h"

#define AWAITED_WITHIN_MS 100
#define UNAWAITED_WITHIN_MS 1000
#define PAUSE_MS 2
#define LARGE_SERIES 8192
#define FULL_OLD_BYTES (4u << 20)

/* Only a failing disk makes an urgent seal meet its bound. Each seal holds a snapshot, so such a
 * disk keeps no more than four old snapshots alive for a worker. */
#define MAX_UNCOMMITTED 2
#define MAX_UNCOMMITTED_IF_URGENT 4

void sealing_init(struct sealing *sealing, struct intake *intake, bool is_durable)
{
    *sealing = (struct sealing){intake, is_durable, LARGE_SERIES, .deadline_ms = SEALING_NEVER,
                                .pause_ms = SEALING_NEVER};
}

static bool is_large(const struct sealing *sealing)
{
    return sealing->intake->changed.count >= sealing->large_series;
}

bool sealing_is_full_of_old(const struct sealing *sealing)
{
    return sealing->intake->old_bytes >= FULL_OLD_BYTES;
}

/* Samples grow old in the backlog while no round comes. Only the node can bound those. */
static bool has_grown_old(const struct intake *intake)
{
    return backlog_old_memory(&intake->backlog, &intake->snapshot->history.grid) >= FULL_OLD_BYTES;
}

static struct seal *try_seal(struct sealing *sealing, bool is_urgent)
{
    struct intake *intake = sealing->intake;
    uint64_t max_uncommitted = is_urgent ? MAX_UNCOMMITTED_IF_URGENT : MAX_UNCOMMITTED;
    sealing->pause_ms = SEALING_NEVER;
    sealing->awaits_store =
        !intake_is_empty(intake) && intake->sequence - sealing->committed >= max_uncommitted;
    if (intake_is_empty(intake) || sealing->awaits_store)
        return NULL;
    sealing->deadline_ms = SEALING_NEVER;
    /* With no disk, samples are as safe in the worker as anywhere else in the node. */
    bool is_costly = is_large(sealing) || intake->earlier_slots.count > 0;
    bool awaits_round = !is_urgent && !sealing->is_durable && is_costly &&
                        !sealing_is_full_of_old(sealing) && !has_grown_old(intake);
    return awaits_round ? intake_seal_marks(intake) : intake_seal(intake);
}

struct seal *sealing_set_time(struct sealing *sealing, int64_t time_us)
{
    struct seal *seal =
        intake_is_at_edge(sealing->intake, time_us) ? try_seal(sealing, true) : NULL;
    intake_set_time(sealing->intake, time_us);
    return seal;
}

void sealing_note_samples(struct sealing *sealing, int64_t now_ms, bool is_awaited)
{
    int64_t within_ms = is_awaited ? AWAITED_WITHIN_MS : UNAWAITED_WITHIN_MS;
    if (sealing_is_full_of_old(sealing))
        within_ms = 0;
    sealing->deadline_ms = int64_min(sealing->deadline_ms, now_ms + within_ms);
    if (sealing->pause_ms != SEALING_NEVER)
        sealing->pause_ms = now_ms + PAUSE_MS;
}

struct seal *sealing_flush(struct sealing *sealing, int64_t now_ms)
{
    if (!sealing->is_durable || !is_large(sealing))
        return try_seal(sealing, false);
    sealing->deadline_ms = int64_min(sealing->deadline_ms, now_ms + AWAITED_WITHIN_MS);
    sealing->pause_ms = now_ms + PAUSE_MS;
    return NULL;
}

struct seal *sealing_begin_round(struct sealing *sealing)
{
    struct seal *seal = try_seal(sealing, true);
    sealing->round_sequence = sealing->intake->sequence;
    return seal;
}

struct seal *sealing_note_commit(struct sealing *sealing, const struct seal *seal)
{
    sealing->committed = seal->sequence + 1;
    return sealing->awaits_store ? try_seal(sealing, false) : NULL;
}

/* A round does not wait for a failing disk, so it may have gone on without some of its seals. */
void sealing_set_snapshot(struct sealing *sealing, struct snapshot *snapshot)
{
    uint64_t round = sealing->round_sequence, committed = sealing->committed;
    intake_set_snapshot(sealing->intake, snapshot, round < committed ? round : committed);
}

struct seal *sealing_advance(struct sealing *sealing, int64_t now_ms)
{
    if (now_ms < sealing_due_ms(sealing))
        return NULL;
    if (now_ms >= sealing->deadline_ms)
        sealing->deadline_ms = SEALING_NEVER;
    return try_seal(sealing, false);
}
