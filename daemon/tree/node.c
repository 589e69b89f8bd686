/* A node's events, its links to its neighbours, and the watch for a silent one. */
#include "daemon/tree/state.h"

#include <assert.h>
#include <stdio.h>

#include "proto/error.h"

/* A neighbour hears from this node at least this often in a stall timeout, whatever the round is
 * waiting for. So only the silent rank's own neighbours time out, and they can name it. */
#define SIGNS_OF_LIFE 4

static void link_neighbours(struct node *node)
{
    int children[TOPOLOGY_MAX_CHILDREN];
    node->child_count = topology_children(node->setup.rank, node->setup.size, children);
    node->neighbour_count = node->child_count + !node_is_root(node);
    node->neighbours = must_zalloc((size_t)node->neighbour_count * sizeof *node->neighbours);
    for (int i = 0; i < node->neighbour_count; i++) {
        struct neighbour *neighbour = &node->neighbours[i];
        neighbour->rank = i < node->child_count ? children[node->child_count - 1 - i]
                                                : topology_parent(node->setup.rank);
        neighbour->last_seen_us = neighbour->last_sent_us = node->now.us;
    }
}

struct node *node_new(const struct node_setup *setup, struct instant now)
{
    struct node *node = must_zalloc(sizeof *node);
    node->setup = *setup;
    node->settings = *setup->settings;
    node->tiers = setup->history;
    node->settings.n_history_counts = node->settings.n_history_widths_ms = node->tiers.count;
    node->settings.history_counts = node->tiers.buckets;
    node->settings.history_widths_ms = node->tiers.width_ms;
    node->setup.settings = &node->settings;
    node->setup.reports = NULL;
    node->now = now;
    piece__health__init(&node->health);
    node->health.rank = (uint32_t)setup->rank;
    link_neighbours(node);

    struct piece *own = piece_pack(PIECE_REPORTS, setup->reports);
    Piece__Reports *reports = piece_unpack(own);
    piece_release(own);
    vec_push(&node->recovery.reports, reports);
    for (uint32_t i = 0; i < reports->n_reports; i++) {
        Piece__Report *report = reports->reports[i];
        report->rank = (uint32_t)setup->rank;
        report->place = i;
        uint64_t generation = report->settlement ? report->settlement->generation : 0;
        vec_push(&node->journals, (struct journal){.store = report->store,
                                                   .durable = report->path[0] != '\0',
                                                   .generation = generation,
                                                   .trimmed = report->trimmed});
    }
    return node;
}

void node_free(struct node *node)
{
    for (struct work work; node_next_work(node, &work);)
        work_free(&work);
    for (int i = 0; i < node->neighbour_count; i++) {
        while (neighbour_peek(&node->neighbours[i]))
            piece_release(neighbour_take(&node->neighbours[i]));
        vec_free(&node->neighbours[i].inbox);
    }
    for (size_t i = 0; i < node->commands.count; i++)
        free(node->commands.at[i].request.data);
    recovery_free(&node->recovery);
    round_free(&node->round);
    roster_free(&node->root.roster);
    backlog_free(&node->pending);
    replica_free(&node->replica);
    vec_free(&node->keeper.unstored);
    vec_free(&node->commands);
    vec_free(&node->journals);
    vec_free(&node->work);
    free(node->neighbours);
    free(node);
}

void node_emit(struct node *node, struct work work)
{
    vec_push(&node->work, work);
}

bool node_next_work(struct node *node, struct work *work)
{
    if (node->work_taken == node->work.count) {
        node->work_taken = node->work.count = 0;
        return false;
    }
    *work = node->work.at[node->work_taken++];
    return true;
}

void node_send(struct node *node, struct neighbour *to, struct piece *piece)
{
    to->has_sent = true;
    node_emit(node, (struct work){WORK_SEND, .rank = to->rank, .piece = piece_hold(piece)});
}

void node_send_down(struct node *node, struct piece *piece)
{
    for (int i = node->child_count - 1; i >= 0; i--)
        node_send(node, &node->neighbours[i], piece);
}

void node_flood(struct node *node, const struct neighbour *from, struct piece *piece)
{
    for (int i = node->neighbour_count - 1; i >= 0; i--)
        if (&node->neighbours[i] != from)
            node_send(node, &node->neighbours[i], piece);
    piece_release(piece);
}

struct piece *neighbour_peek(const struct neighbour *neighbour)
{
    return neighbour->taken < neighbour->inbox.count ? neighbour->inbox.at[neighbour->taken] : NULL;
}

struct piece *neighbour_take(struct neighbour *neighbour)
{
    struct piece *piece = neighbour_peek(neighbour);
    if (piece && ++neighbour->taken == neighbour->inbox.count)
        neighbour->taken = neighbour->inbox.count = 0;
    return piece;
}

void node_receive(struct node *node, int from, struct piece *piece)
{
    struct neighbour *neighbour = node->neighbours;
    while (neighbour->rank != from) {
        neighbour++;
        assert(neighbour < node->neighbours + node->neighbour_count);
    }
    neighbour->has_received = true;
    if (piece->kind != PIECE_ALIVE && piece->kind != PIECE_HURRY) {
        vec_push(&neighbour->inbox, piece);
        return;
    }
    if (piece->kind == PIECE_HURRY) {
        Piece__Hurry *hurry = piece_unpack(piece);
        round_hurry(node, neighbour, hurry->epoch);
        message_free(hurry);
    }
    piece_release(piece);
}

void node_committed(struct node *node, uint64_t number, struct changes *changes)
{
    node->journaled += changes_move(changes, &node->pending, &node->replica);
    node->journals.at[0].received = number;
}

/* A journal from format 1 has no times. If the state is from the store's own last job, the samples
 * came just after it. Otherwise they are older than it by any amount, and count in totals only. */
static void date_by_state(const struct node *node, size_t store, Piece__Part *part)
{
    bool is_recent = node->journals.at[store].generation >= node->recovery.state_generation;
    part->from_ms = is_recent ? node->replica.working.clock_ms : -1;
    part->to_ms = part->from_ms + 1;
    for (size_t i = 0; i < part_series_count(part); i++)
        ((struct moments *)part->moments)[i].last_us = (double)part->from_ms * 1000;
}

void node_replayed(struct node *node, size_t store, uint64_t number, Piece__Part *part)
{
    if (part->from_ms == part->to_ms)
        date_by_state(node, store, part);
    backlog_add(&node->pending, node_grid(node), part, &node->replica.index);
    node->journals.at[store].received = number;
}

void node_sealed(struct node *node)
{
    node->round.sealed = true;
}

void node_stored(struct node *node)
{
    if (node->unanswered_work > 0)
        recovery_stored(node);
    else
        keeper_stored(node);
}

void node_compacted(struct node *node)
{
    node->keeper.compacting = false;
}

void node_ask_fresh(struct node *node, uint64_t ticket)
{
    node->fresh_asked = ticket;
}

void node_command(struct node *node, uint64_t command_id, struct text request)
{
    ProtobufCBinaryData copy = {request.size, must_copy(request.data, request.size)};
    vec_push(&node->commands, (struct command){node->health.rank, command_id, copy});
}

void node_drain(struct node *node)
{
    node->drain = true;
}

void node_health(struct node *node, uint64_t samples, uint64_t refused, bool disk_failing)
{
    Piece__Health *health = &node->health;
    node->health_changed |= health->samples != samples || health->refused != refused ||
                            (bool)health->disk_failing != disk_failing;
    health->samples = samples;
    health->refused = refused;
    health->disk_failing = disk_failing;
}

bool node_is_busy(const struct node *node)
{
    return node->phase != PHASE_IDLE;
}

static void abort_for_silence(struct node *node, const struct neighbour *silent)
{
    struct piece *piece = node->replica.working.roster;
    Piece__Roster *roster = piece ? piece_unpack(piece) : NULL;
    struct error error;
    error_format(&error, REASON(FAILED),
                 "stall: rank %d (%s) has been silent for %.1f s; ending the job", silent->rank,
                 roster ? roster->members[silent->rank]->name : "not yet joined",
                 (double)(node->now.us - silent->last_seen_us) / 1e6);
    message_free(roster);
    node_emit(node, (struct work){WORK_ABORT, .text = must_copy_string(error.text)});
    node->phase = PHASE_DONE;
}

/* Sends a sign of life to each neighbour that is due one, and ends the job if a neighbour has been
 * silent for the stall timeout. Returns when to look again. */
static int64_t watch_neighbours(struct node *node, bool was_paused)
{
    int64_t timeout_us = node->settings.stall_timeout_ms * 1000;
    int64_t next_us = node->now.us + timeout_us / SIGNS_OF_LIFE;
    for (int i = 0; i < node->neighbour_count && node->phase < PHASE_FINISHING; i++) {
        struct neighbour *neighbour = &node->neighbours[i];
        if (!neighbour->has_sent &&
            node->now.us - neighbour->last_sent_us >= timeout_us / SIGNS_OF_LIFE) {
            struct piece *alive = piece_new(PIECE_ALIVE, 0);
            node_send(node, neighbour, alive);
            piece_release(alive);
        }
        if (neighbour->has_sent)
            neighbour->last_sent_us = node->now.us;
        if (neighbour->has_received || was_paused)
            neighbour->last_seen_us = node->now.us;
        neighbour->has_sent = neighbour->has_received = false;
        if (node->now.us - neighbour->last_seen_us >= timeout_us)
            abort_for_silence(node, neighbour);
        if (neighbour->last_sent_us + timeout_us / SIGNS_OF_LIFE < next_us)
            next_us = neighbour->last_sent_us + timeout_us / SIGNS_OF_LIFE;
        if (neighbour->last_seen_us + timeout_us < next_us)
            next_us = neighbour->last_seen_us + timeout_us;
    }
    return next_us;
}

int64_t node_advance(struct node *node, struct instant now)
{
    /* A node that was itself stopped must not blame the others for the gap. */
    bool was_paused = now.us - node->now.us > node->settings.stall_timeout_ms * 1000 / 2;
    node->now = now;
    replica_collect(&node->replica);
    while (node->phase < PHASE_IDLE ? recovery_step(node) : round_step(node))
        continue;
    merge_journal_if_due(node);
    int64_t next_us = watch_neighbours(node, was_paused);
    return node->phase == PHASE_IDLE && node->round.due_us < next_us ? node->round.due_us : next_us;
}
