/* Checks a job's plan, and what its root says of it. audit.h lists the rules. */
#include <inttypes.h>
#include <stdio.h>

#include "daemon/tree/plan.h"
#include "tests/sim/service/audit.h"

static bool has_note(const struct launch *launch, const char *start)
{
    for (size_t i = 0; i < launch->notes.count; i++)
        if (strncmp(launch->notes.at[i], start, strlen(start)) == 0)
            return true;
    return false;
}

static bool has_same_history(const Piece__Settings *settings, const struct tiers *tiers)
{
    bool is_same = settings->n_history_counts == tiers->count;
    for (unsigned i = 0; is_same && i < tiers->count; i++)
        is_same = settings->history_counts[i] == tiers->buckets[i] &&
                  settings->history_widths_ms[i] == tiers->width_ms[i];
    return is_same;
}

static bool have_same_history(const Piece__Settings *a, const Piece__Settings *b)
{
    struct tiers tiers = {.count = (unsigned)b->n_history_counts};
    for (unsigned i = 0; i < tiers.count; i++) {
        tiers.buckets[i] = b->history_counts[i];
        tiers.width_ms[i] = b->history_widths_ms[i];
    }
    return has_same_history(a, &tiers);
}

static void check_settings(struct launch *launch, const struct launch *parent)
{
    const Piece__Settings *settings = launch->plan->settings;
    for (int i = 0; i < launch->size; i++) {
        const struct process *first = launch->seats[i].process;
        if (launch->seats[i].site != launch->first_host)
            continue;
        check(settings->expire_ms == first->expire_ms &&
                  has_same_history(settings, &first->history),
              "job %u lacks the settings of %s", launch->number, name_of(first));
        return;
    }
    if (!parent || !parent->plan)
        return;
    check(settings->expire_ms == parent->plan->settings->expire_ms &&
              have_same_history(settings, parent->plan->settings),
          "job %u changes the settings without the first host", launch->number);
    SEEN(launch->service, SETTINGS_INHERITED) +=
        settings->expire_ms != launch->seats[0].process->expire_ms;
}

static void check_reloads(struct launch *launch, const struct launch *parent)
{
    struct service *service = launch->service;
    const Piece__Plan *plan = launch->plan;
    if (!parent || !parent->plan)
        return;
    bool is_new_history = !have_same_history(plan->settings, parent->plan->settings);
    size_t next = 0;
    for (const struct seat *seat = launch->seats; seat < launch->seats + launch->size; seat++) {
        bool keeps = next < plan->n_keeping && (int)plan->keeping[next] == seat->rank;
        bool is_equal = seat->offer.job == launch->base.job &&
                        seat->offer.epoch == launch->base.epoch && seat->is_offer_whole;
        bool needs_whole = seat->is_offer_trimmed && plan_has_holder(plan, (uint32_t)seat->rank);
        SEEN(service, TRIMMED_MADE_WHOLE) += is_equal && needs_whole && !keeps;
        SEEN(service, TRIMMED_PASSED_OVER) += seat->is_offer_trimmed &&
                                              seat->offer.job == launch->base.job &&
                                              seat->offer.epoch > launch->base.epoch;
        check(keeps || !is_equal || !seat->is_offered || is_new_history || needs_whole,
              "%s reloads a replica that equals the source's", name_of(seat->process));
        next += keeps;
        service->seen[keeps ? SEEN_KEPT_REPLICA : SEEN_RELOADED]++;
        SEEN(service, ABANDONED_RETURNS) +=
            seat->is_offered && seat->offer_take_overs < parent->take_overs;
    }
    SEEN(service, TRIMMED_SOURCE) += launch->seats[plan->source_rank].is_offer_trimmed;
    SEEN(service, NEW_HISTORY) += is_new_history;
    SEEN(service, SOURCE_IS_NOT_HEAD) += plan->source_rank > 0;
    SEEN(service, EPOCH_UNDONE) += sequence_of(launch->base.epoch) + 1 < parent->epochs.count;
    SEEN(service, NEW_HEAD) += parent->seats[0].site != launch->seats[0].site;
}

/* The count of take-overs may rise only by --take-over, or because voters with no disk restarted.
 */
static void check_take_overs(struct launch *launch)
{
    struct service *service = launch->service;
    uint64_t known = 0;
    bool may_have_forgotten = false;
    for (int i = 0; i < launch->size; i++) {
        const Piece__Settlement *settlement = launch->seats[i].settlement;
        known = settlement && settlement->take_overs > known ? settlement->take_overs : known;
        may_have_forgotten |= launch->seats[i].site->is_diskless && !settlement;
    }
    if (launch->plan->source)
        known = size_max(known, launch->seats[launch->plan->source_rank].offer_take_overs);
    if (launch->take_overs == known || service->is_forked)
        return;
    bool is_reported = has_note(launch, "took over");
    check(launch->take_overs == known + 1 &&
              (is_reported ? launch->options.flags != 0 : may_have_forgotten),
          "job %u takes over unasked or without a word", launch->number);
    service->seen[is_reported ? SEEN_TOOK_OVER : SEEN_VOTES_FORGOTTEN]++;
    for (size_t i = 0; i < service->launches.count; i++) {
        const struct launch *other = service->launches.at[i];
        service->is_forked |= other != launch && other->epochs.count > 0 &&
                              other->cluster == launch->cluster &&
                              other->take_overs >= launch->take_overs;
    }
}

static void count_voters(const struct launch *launch)
{
    struct service *service = launch->service;
    const Piece__Settlement *settlement = launch->plan->settlement;
    size_t old = settlement->n_old_voters, same_names = 0;
    for (size_t i = 0; i < old; i++)
        for (size_t k = 0; k < settlement->n_voters; k++)
            same_names += strcmp(settlement->old_voters[i]->name, settlement->voters[k]->name) == 0;
    SEEN(service, VOTERS_GREW) += old > 0 && old < settlement->n_voters;
    SEEN(service, VOTERS_SHRANK) += old > settlement->n_voters;
    SEEN(service, VOTER_REPLACED) += old == settlement->n_voters && same_names < old;
    SEEN(service, VOTER_RENEWED) += old == settlement->n_voters && same_names == old;
    const Piece__Settlement *before = launch->seats[0].settlement;
    SEEN(service, CHANGE_RESUMED) += old > 0 && before && before->n_old_voters > 0;
    bool is_voter = false;
    for (size_t i = 0; i < launch->plan->n_voters; i++)
        is_voter |= launch->plan->voters[i] == 0;
    SEEN(service, HEAD_IS_NO_VOTER) += !is_voter;
    SEEN(service, NO_DISKS) += launch->seats[0].site->is_diskless;
}

void plans_check(struct launch *launch)
{
    const struct launch *parent = audit_launch(launch->service, launch->base.job);
    check_settings(launch, parent);
    check_reloads(launch, parent);
    check_take_overs(launch);
    count_voters(launch);
}

void plans_take(struct launch *launch, const Piece__Plan *plan)
{
    launch->plan = message_copy(plan);
    launch->cluster = plan->settlement->cluster;
    launch->take_overs = plan->settlement->take_overs;
    launch->generation = plan->settlement->generation;
    if (plan->source)
        launch->base = launch->seats[plan->source_rank].offer;
    trace(launch->service->world,
          "job %u has generation %" PRIu64 ", %" PRIu64 " take-overs, %zu voters and %zu old ones, "
          "and goes on from job %u, epoch %#" PRIx64,
          launch->number, launch->generation, launch->take_overs, plan->settlement->n_voters,
          plan->settlement->n_old_voters, launch->base.job, launch->base.epoch);
    chronicle_allow_lag(launch->service->world, plan->unix_ms - plan->clock_us / 1000);
    story_continue(launch->story, launch->base);
}

bool plans_had_voter(const struct service *service, uint64_t store)
{
    for (size_t i = 0; i < service->launches.count; i++) {
        const Piece__Plan *plan = service->launches.at[i]->plan;
        for (size_t k = 0; plan && k < plan->settlement->n_voters; k++)
            if (plan->settlement->voters[k]->store == store)
                return true;
        for (size_t k = 0; plan && k < plan->settlement->n_old_voters; k++)
            if (plan->settlement->old_voters[k]->store == store)
                return true;
    }
    return false;
}

/* ---- What the root says ---- */

static void take_loss(struct launch *launch, const char *note)
{
    char node[NAME_SIZE];
    int from = 0;
    if (sscanf(note, "lost: the samples that %23s took in its deltas %n", node, &from) != 1 ||
        from == 0)
        return;
    char *to;
    uint64_t first = strtoull(note + from, &to, 10), last = strtoull(to + strlen(" to "), NULL, 10);
    for (int i = 0; i < launch->size; i++) {
        const struct seat *seat = &launch->seats[i];
        for (size_t k = 0; k < HOST_MAX_RANKS; k++)
            if (seat->stores[k].id && strcmp(seat->stores[k].node, node) == 0)
                promises_loss_reported(launch->service, seat->stores[k].id, first, last);
    }
    SEEN(launch->service, LOSS_REPORTED)++;
}

void plans_noted(struct process *process, const struct work *note)
{
    struct launch *launch = process->seat->launch;
    struct service *service = launch->service;
    if (!note->is_refusal) {
        vec_push(&launch->notes, must_copy_string(note->text));
        take_loss(launch, note->text);
        return;
    }
    snprintf(launch->refusal, sizeof launch->refusal, "%s", note->text);
    SEEN(service, NO_MAJORITY) += strstr(note->text, "too few of the cluster's voters") != NULL;
    SEEN(service, NO_FOUNDERS) += strstr(note->text, "no host here has been in a cluster") != NULL;
    SEEN(service, NEEDS_ACCEPT_LOSS) += strstr(note->text, "--accept-loss") != NULL;
    SEEN(service, TWO_CLUSTERS) += strstr(note->text, "another cluster's") != NULL;
}

/* What the log says of a take-over or a loss, the status must say too. */
void plans_check_notices(const struct launch *launch, const struct snapshot *snapshot)
{
    Piece__Roster *roster = piece_unpack(snapshot->roster);
    bool is_shown = launch->notes.count == 0;
    for (size_t i = 0; !is_shown && i < roster->n_notices; i++)
        is_shown = strcmp(roster->notices[i]->text, launch->notes.at[0]) == 0;
    check(is_shown, "no status shows \"%s\"", launch->notes.at[0]);
    message_free(roster);
}
