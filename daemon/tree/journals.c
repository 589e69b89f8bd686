/* A node's own deltas, from their commit until they are trimmed.
 *
 * A delta that no job has had waits in `pending`, which outlasts jobs. One that a job may have had
 * is only in the journal, and each job replays those that its state lacks. So the journal is read
 * only for the last few rounds, however long the node was alone. */
#include "daemon/tree/state.h"

/* After a slow seal, the rounds do not wait for the disk for this many times the patience. */
#define SLOW_PATIENCES 2
/* A round starts for this many bytes of old samples, so that --interval does not pace a backfill.
 */
#define FULL_OLD_BYTES (16u << 20)

/* Whether the state has a watermark for the store. A plain job's null stores end with it. */
static bool is_tracked(const struct node *node, const struct journal *journal)
{
    return journal->durable || node_is_lasting(node);
}

static void bound(const struct node *node, struct backlog *backlog)
{
    if (node->setup.max_old_bytes > 0)
        backlog_bound(backlog, node_grid(node), node->setup.max_old_bytes);
}

size_t node_old_bytes(const struct node *node)
{
    return backlog_old_memory(&node->pending, node_grid(node)) +
           backlog_old_memory(&node->replayed, node_grid(node)) +
           backlog_old_memory(&node->round.backlog, node_grid(node));
}

void node_committed(struct node *node, uint64_t number, struct changes *changes)
{
    node->journaled_bytes += changes_move(changes, &node->pending, &node->replica);
    node->journals.at[0].received = number;
    bound(node, &node->pending);
}

/* ---- Replaying ---- */

void journals_open(struct node *node)
{
    const Piece__Watermarks *marks = node->recovery.plan->watermarks;
    for (size_t place = 0; place < node->journals.count; place++) {
        struct journal *journal = &node->journals.at[place];
        journal->counted = journal->trimmed;
        for (size_t i = 0; i < marks->n_stores; i++)
            if (marks->stores[i] == journal->store && marks->deltas[i] > journal->counted)
                journal->counted = marks->deltas[i];
        /* An earlier job may have counted deltas and ended before it trimmed them. */
        journal->trim.epoch = node->epoch;
        journal->trim.delta = journal->counted;
    }
}

/* A journal from format 1 has no times. If the state is from the store's own last job, the samples
 * came just after it. Otherwise they are older than it by any amount, and count in totals only. */
static void date_by_state(const struct node *node, size_t store, Piece__Part *part)
{
    bool is_recent = node->journals.at[store].generation >= node->state_generation;
    part->from_ms = is_recent ? node->replica.working.clock_ms : -1;
    part->to_ms = part->from_ms + 1;
    for (size_t i = 0; i < part_series_count(part); i++)
        ((struct moments *)part->moments)[i].last_us = (double)part->from_ms * 1000;
}

void node_replayed(struct node *node, size_t store, uint64_t number, Piece__Part *part)
{
    node->replayed_us = node->now.us;
    /* A replay that an earlier job asked for is over before this job asks for its own. */
    if (!node->job.replay_asked || number > node->journals.at[store].sent)
        return;
    if (part->from_ms == part->to_ms)
        date_by_state(node, store, part);
    /* A journal's delta is bounded itself, and can have thousands of Parts. */
    if (number != node->replaying)
        bound(node, &node->replayed);
    node->replaying = number;
    backlog_add(&node->replayed, node_grid(node), part, &node->replica.index);
}

/* The replay waits for the job's state, whose ids it uses. */
bool journals_step(struct node *node)
{
    if (node->phase < PHASE_CHECKPOINTING || node->job.replay_asked || node->is_barred ||
        errand_count(node, WORK_REPLAY) > 0)
        return false;
    node->job.replay_asked = true;
    node->replayed_us = node->now.us;
    shares_replay(node);
    for (size_t i = 0; i < node->journals.count; i++) {
        const struct journal *journal = &node->journals.at[i];
        if (journal->durable && journal->counted < journal->sent)
            errand_ask(node, (struct errand){0},
                       (struct work){WORK_REPLAY, .store = i, .delta = journal->counted});
    }
    return true;
}

bool journals_are_ready(const struct node *node)
{
    return node->job.replay_asked && errand_count(node, WORK_REPLAY) == 0;
}

/* ---- Contributing ---- */

bool journals_have_news(const struct node *node)
{
    return journals_are_ready(node) && node->journals.at[0].received > node->journals.at[0].counted;
}

bool journals_are_full(const struct node *node)
{
    return journals_are_ready(node) &&
           backlog_old_memory(&node->pending, node_grid(node)) >= FULL_OLD_BYTES;
}

/* A journal with no trim waiting gets one, which is due once this round's epoch is stored. */
static void add_watermark(struct node *node, struct journal *journal)
{
    if (journal->received > journal->counted) {
        vec_push(&node->round.news.stores, journal->store);
        vec_push(&node->round.news.deltas, journal->received);
    }
    journal->counted = journal->sent = journal->received;
    if (journal->trim.delta <= journal->trimmed) {
        journal->trim.epoch = node->epoch + 1;
        journal->trim.delta = journal->counted;
    }
}

void journals_contribute(struct node *node)
{
    const struct journal *own = &node->journals.at[0];
    if (is_tracked(node, own) && !own->durable && own->received > own->sent)
        shares_keep(node);
    for (size_t i = 0; i < node->journals.count; i++)
        if (is_tracked(node, &node->journals.at[i]))
            add_watermark(node, &node->journals.at[i]);

    struct backlog *backlog = &node->round.backlog;
    bound(node, &node->replayed);
    backlog_move(backlog, node_grid(node), &node->replayed);
    backlog_move(backlog, node_grid(node), &node->pending);
    for (size_t i = 0; i < backlog->deltas.count; i++)
        delta_resolve(backlog->deltas.at[i], &node->replica.index);
    node->journaled_bytes = 0;
    node->contributed_us = node->now.us;
}

/* A trim can overtake a replay in the store, so it waits for the replay. */
void journals_trim(struct node *node, uint64_t stored_epoch)
{
    for (size_t i = 0; i < node->journals.count && journals_are_ready(node); i++) {
        struct journal *journal = &node->journals.at[i];
        if (journal->trim.delta <= journal->trimmed || journal->trim.epoch > stored_epoch)
            continue;
        journal->trimmed = journal->trim.delta;
        if (journal->durable)
            node_emit(node, (struct work){WORK_TRIM, .store = i, .delta = journal->trimmed});
        else
            shares_drop(node, journal->trimmed);
    }
}

/* ---- Sealing ---- */

bool journals_seal(struct node *node, uint64_t number)
{
    if (node->seals_asked < number && node->seals_passed == node->seals_asked) {
        node->seals_asked++;
        node->seal_asked_us = node->now.us;
        node_emit(node, (struct work){.kind = WORK_SEAL});
    }
    return node->seals_passed >= number;
}

void node_sealed(struct node *node)
{
    node->seals_passed++;
}

int64_t journals_watch(struct node *node)
{
    int64_t since_us = node->seals_passed < node->seals_asked ? node->seal_asked_us : INT64_MAX;
    if (errand_count(node, WORK_REPLAY) > 0)
        since_us = int64_min(since_us, node->replayed_us);
    if (!node_is_lasting(node) || since_us == INT64_MAX)
        return INT64_MAX;
    int64_t patience_us = node_patience_us(node);
    if (node->now.us < since_us + patience_us)
        return since_us + patience_us;
    node->slow_until_us = node->now.us + SLOW_PATIENCES * patience_us;
    return node->now.us + patience_us;
}

void journals_free(struct node *node)
{
    shares_drop(node, UINT64_MAX);
    vec_free(&node->shares);
    vec_free(&node->journals);
    backlog_free(&node->pending);
}
