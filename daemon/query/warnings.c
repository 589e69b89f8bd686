#include "daemon/query/warnings.h"

#include <inttypes.h>

#include "daemon/query/coverage.h"

#define NOTICE_MINUTES (7 * 24 * 60)
#define FAILOVER_HOSTS 3

struct warnings {
    struct arena *arena;
    char **texts;
    size_t count;
    struct error line;
};

#define warn(list, ...)                                                                            \
    (error_format(&(list)->line, REASON(FAILED), __VA_ARGS__),                                     \
     (list)->texts[(list)->count++] = arena_copy_string((list)->arena, (list)->line.text))

static bool has_spare_voter(const Piece__Roster *roster)
{
    for (size_t i = 0; i < roster->n_members; i++) {
        const Piece__Member *member = roster->members[i];
        if (member->present && !member->voter && !member_is_late(member) &&
            member->health->can_launch)
            return true;
    }
    return false;
}

static void check_voter(struct warnings *list, const Piece__Roster *roster, const char *name)
{
    const Piece__Member *member = NULL;
    for (size_t i = 0; i < roster->n_members; i++)
        member = strcmp(roster->members[i]->name, name) == 0 ? roster->members[i] : member;
    if (!member || !member->voter || member_is_late(member))
        warn(list,
             "the voter %s %s, so the cluster cannot bear the loss of another. If that will last, "
             "%srun welford-launch --replace-voter %s",
             name, member && member->present ? "has no store that works" : "is lost",
             has_spare_voter(roster) ? "" : "add a host that can launch a job, and ", name);
    else if (!member->health->can_launch && roster->n_voters > 1)
        warn(list,
             "the voter %s cannot launch a job, so the head cannot fail over to it. Run "
             "welford-launch --check there",
             name);
}

static void check_archive(struct warnings *list, const Welford__Archive *archive,
                          const Piece__Roster *roster)
{
    for (size_t i = 0; i < roster->n_members; i++) {
        const Piece__Member *member = roster->members[i];
        for (size_t k = 0; member->holding && k < member->holding->n_troubles; k++)
            warn(list, "on %s, %s", member->name, member->holding->troubles[k]);
    }
    int64_t lost_ms = 0;
    for (size_t i = 0; archive && i < archive->n_gaps; i++)
        lost_ms += archive->gaps[i]->to_unix_ms - archive->gaps[i]->from_unix_ms;
    if (lost_ms > 0)
        warn(list,
             "the archive may lack samples from %" PRId64
             " min in all, of which no keeper in the job has a whole copy. Answers list those "
             "spans as gaps",
             (lost_ms + 59999) / 60000);
}

size_t warnings_list(const struct snapshot *snapshot, const Welford__Archive *archive,
                     struct arena *arena, char ***texts)
{
    const Piece__Roster *roster = coverage_read_roster(snapshot, arena);
    size_t most = 3 + roster->n_voters + roster->n_notices;
    for (size_t i = 0; i < roster->n_members; i++)
        most += roster->members[i]->holding ? roster->members[i]->holding->n_troubles : 0;
    *texts = ARENA_ARRAY(arena, char *, most);
    struct warnings list = {arena, .texts = *texts};
    if (snapshot->has_no_job)
        warn(&list, "this node is in no job. It takes samples, which count once it is in one. "
                    "systemctl status welford says what it waits for");
    for (size_t i = 0; i < roster->n_voters && roster->n_voters > 1; i++)
        check_voter(&list, roster, roster->voters[i]->name);
    if (roster->n_voters == 1 && roster->n_members >= FAILOVER_HOSTS)
        warn(&list,
             "%s is the only voter, so the head cannot fail over. That needs two more hosts that "
             "can launch a job: run welford-launch --check on them",
             roster->voters[0]->name);
    check_archive(&list, archive, roster);
    for (size_t i = 0; i < roster->n_notices; i++) {
        int64_t minutes = int64_max(snapshot->unix_ms - roster->notices[i]->unix_ms, 0) / 60000;
        if (minutes < NOTICE_MINUTES)
            warn(&list, "%s (%" PRId64 " h %" PRId64 " min ago)", roster->notices[i]->text,
                 minutes / 60, minutes % 60);
    }
    return list.count;
}
