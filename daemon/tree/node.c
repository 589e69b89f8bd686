/* A node's beginning and end, and the loop that moves all its parts on. */
#include "daemon/tree/state.h"

struct node *node_new(const struct node_setup *setup, struct instant now)
{
    struct node *node = must_zalloc(sizeof *node);
    node->setup = *setup;
    Piece__Settings settings = *setup->settings;
    TIERS_LEND(&node->setup.history, &settings);
    node->setup.settings = node->settings = message_copy(&settings);
    node->now = now;
    node->started_us = node->alone_since_us = node->contributed_us = now.us;
    node->keeper.behind = true;
    node->replica.history_bytes = setup->history_bytes;
    node->last_end = message_copy(&(Piece__End)PIECE__END__INIT);
    piece__health__init(&node->health);
    reports_begin(node, setup->reports);
    node->setup.reports = node->reports;
    if (setup->is_lasting)
        reload_own(node);
    node->setup.expected_hosts = NULL;
    return node;
}

void node_free(struct node *node)
{
    for (struct work work; node_next_work(node, &work);)
        work_free(&work);
    membership_free(node);
    journals_free(node);
    commands_free(&node->commands);
    snapshot_release(node->whole);
    snapshot_release(node->published);
    replica_free(&node->replica);
    message_free(node->reports);
    message_free(node->settings);
    message_free(node->last_end);
    free(node->head);
    node_expect(node, NULL, 0);
    vec_free(&node->condition);
    vec_free(&node->errands);
    vec_free(&node->work);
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

void node_freeze(struct node *node)
{
    snapshot_release(node->whole);
    node->whole = replica_publish(&node->replica);
    node->is_replica_whole = true;
}

void node_publish(struct node *node)
{
    node_freeze(node);
    node->whole->has_no_job = node->phase == PHASE_ALONE;
    snapshot_release(node->published);
    node->published = snapshot_hold(node->whole);
    node_emit(node, (struct work){WORK_PUBLISH, .snapshot = snapshot_hold(node->whole)});
}

void node_ask_fresh(struct node *node, uint64_t ticket)
{
    node->fresh_asked = ticket;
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

void node_set_condition(struct node *node, const Piece__Condition *condition)
{
    size_t size = piece__condition__get_packed_size(condition);
    uint8_t *encoded = must_alloc(size + 1);
    piece__condition__pack(condition, encoded);
    if (size != node->condition.count || (size && memcmp(encoded, node->condition.at, size) != 0)) {
        node->condition.count = 0;
        vec_append(&node->condition, encoded, size);
        node->condition_changed = true;
    }
    free(encoded);
}

void node_set_holding(struct node *node, const Piece__Holding *holding)
{
    if (!node_is_serving(node) || holding->generation != epoch_generation(node->epoch))
        return;
    message_free(node->holding);
    node->holding = message_copy(holding);
}

void node_expect(struct node *node, char *const *hosts, size_t count)
{
    for (size_t i = 0; i < node->new_hosts.count; i++)
        free(node->new_hosts.at[i]);
    vec_free(&node->new_hosts);
    for (size_t i = 0; i < count; i++)
        vec_push(&node->new_hosts, must_copy_string(hosts[i]));
}

void node_set_can_launch(struct node *node, bool can_launch)
{
    node->health_changed |= (bool)node->health.can_launch != can_launch;
    node->health.can_launch = can_launch;
}

bool node_is_busy(const struct node *node)
{
    return node->phase != PHASE_IDLE && node->phase != PHASE_ALONE;
}

static bool step(struct node *node)
{
    if (node->phase == PHASE_DONE)
        return false;
    if (chores_step(node) || journals_step(node))
        return true;
    if (node->phase != PHASE_ALONE &&
        (node->phase < PHASE_IDLE ? recovery_step(node) : round_step(node)))
        return true;
    return node_is_lasting(node) && membership_step(node);
}

/* The time at which a step can be taken with no event. */
static int64_t step_due_us(const struct node *node)
{
    if (node->recovery.stream.snapshot)
        return node->now.us + 1;
    int64_t due_us = node->phase == PHASE_IDLE ? node->round.due_us : INT64_MAX;
    bool is_stopping = node->stop.seal > 0 && node->stop.deadline_us > node->now.us;
    return is_stopping ? int64_min(due_us, node->stop.deadline_us) : due_us;
}

/* The kernel holds a node's input through a short pause. A longer one costs samples. */
void node_set_time(struct node *node, struct instant now)
{
    struct pauses *pauses = &node->pauses;
    int64_t away_us = now.us - node->now.us;
    if (away_us >= int64_max(node->settings->stall_timeout_ms * 1000, 2 * ALONE_US))
        *pauses = (struct pauses){pauses->total_us ? pauses->from_us : node->now.us, now.us,
                                  pauses->total_us + away_us};
    node->now = now;
    if (pauses->total_us == 0 || !node->published || node->published->is_clock_guessed)
        return;
    attendance_report_pauses(&node->health, node->reports->reports[0]->node, node->published,
                             *pauses);
    node->health_changed = true;
    *pauses = (struct pauses){0};
}

int64_t node_advance(struct node *node, struct instant now)
{
    /* A node that was itself stopped must not blame the others for the gap. */
    bool was_paused = now.us - node->now.us > node->job.stall_timeout_us / 2;
    node_set_time(node, now);
    replica_collect(&node->replica);
    journals_watch(node);
    while (step(node))
        continue;
    int64_t next_us = neighbours_watch(node, was_paused);
    while (node->job.end && step(node))
        continue;
    merge_journal_if_due(node);
    next_us = int64_min(next_us, int64_min(journals_watch(node), overdue_watch(node)));
    return int64_min(next_us, step_due_us(node));
}
