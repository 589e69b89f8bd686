#include "daemon/query/hosts.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "daemon/query/coverage.h"

#define NAMED_HOSTS 3
#define SHOWN_VALUES 4
#define LINE_BYTES 4096

/* Some hosts, of which the first few by rank are known by name. */
struct hosts {
    size_t count;
    struct host {
        uint32_t rank;
        const char *name;
    } first[NAMED_HOSTS];
};

/* Hosts with one condition. */
struct alike {
    const Piece__Condition *condition;
    struct hosts hosts;
};

/* Hosts that have one warning, or one value of a setting. */
struct group {
    const char *text;
    struct hosts hosts;
};

typedef VEC(struct group) groups_t;

struct survey {
    struct arena *arena;
    VEC(struct alike) alike;
    char line[LINE_BYTES];
};

/* ---- Grouping ---- */

static void add_host(struct hosts *hosts, struct host host)
{
    size_t place = size_min(hosts->count++, NAMED_HOSTS);
    for (; place > 0 && hosts->first[place - 1].rank > host.rank; place--)
        if (place < NAMED_HOSTS)
            hosts->first[place] = hosts->first[place - 1];
    if (place < NAMED_HOSTS)
        hosts->first[place] = host;
}

static void add_hosts(struct hosts *hosts, const struct hosts *more)
{
    size_t named = size_min(more->count, NAMED_HOSTS);
    for (size_t i = 0; i < named; i++)
        add_host(hosts, more->first[i]);
    hosts->count += more->count - named;
}

static void add_others(struct survey *survey, const struct snapshot *snapshot)
{
    const Piece__Roster *roster = coverage_read_roster(snapshot, survey->arena);
    for (size_t i = 0; i < roster->n_conditions; i++) {
        const Piece__Alike *listed = roster->conditions[i];
        struct alike alike = {.condition =
                                  arena_unpack(survey->arena, &piece__condition__descriptor,
                                               listed->condition.data, listed->condition.len)};
        for (const uint32_t *rank = listed->ranks; rank < listed->ranks + listed->n_ranks; rank++)
            if (*rank != snapshot->rank && *rank < roster->n_members)
                add_host(&alike.hosts, (struct host){*rank, roster->members[*rank]->name});
        if (alike.hosts.count > 0)
            vec_push(&survey->alike, alike);
    }
}

static int by_text(const void *a, const void *b)
{
    return strcmp(((const struct group *)a)->text, ((const struct group *)b)->text);
}

static int largest_first(const void *a, const void *b)
{
    const struct hosts *x = &((const struct group *)a)->hosts;
    const struct hosts *y = &((const struct group *)b)->hosts;
    if (x->count != y->count)
        return x->count > y->count ? -1 : 1;
    if (x->first->rank != y->first->rank)
        return x->first->rank < y->first->rank ? -1 : 1;
    return by_text(a, b);
}

/* Merges the groups that have one text, and puts the largest first. */
static void merge(groups_t *groups)
{
    if (groups->count == 0)
        return;
    qsort(groups->at, groups->count, sizeof *groups->at, by_text);
    size_t last = 0;
    for (size_t i = 1; i < groups->count; i++) {
        if (by_text(&groups->at[last], &groups->at[i]) == 0)
            add_hosts(&groups->at[last].hosts, &groups->at[i].hosts);
        else
            groups->at[++last] = groups->at[i];
    }
    groups->count = last + 1;
    qsort(groups->at, groups->count, sizeof *groups->at, largest_first);
}

/* The hosts of the groups from `first` on, no two of which may share a host. */
static struct hosts hosts_from(const groups_t *groups, size_t first)
{
    struct hosts hosts = {0};
    for (size_t i = first; i < groups->count; i++)
        add_hosts(&hosts, &groups->at[i].hosts);
    return hosts;
}

/* ---- Writing a line ---- */

__attribute__((format(printf, 2, 3))) static void put(struct survey *survey, const char *format,
                                                      ...)
{
    size_t size = strlen(survey->line);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(survey->line + size, sizeof survey->line - size, format, arguments);
    va_end(arguments);
}

static void put_hosts(struct survey *survey, struct hosts hosts)
{
    for (size_t i = 0; i < size_min(hosts.count, NAMED_HOSTS); i++)
        put(survey, "%s%s",
            i == 0                 ? ""
            : i + 1 == hosts.count ? " and "
                                   : ", ",
            hosts.first[i].name);
    if (hosts.count > NAMED_HOSTS)
        put(survey, " and %zu more", hosts.count - NAMED_HOSTS);
}

static void end_line(struct survey *survey, char ***lines, size_t *count)
{
    char **longer = ARENA_ARRAY(survey->arena, char *, *count + 1);
    for (size_t i = 0; i < *count; i++)
        longer[i] = (*lines)[i];
    longer[(*count)++] = arena_copy_string(survey->arena, survey->line);
    *lines = longer;
    survey->line[0] = '\0';
}

/* ---- What is said ---- */

static void list_warnings(struct survey *survey, Welford__Status *status)
{
    groups_t groups = {0};
    for (size_t i = 0; i < survey->alike.count; i++) {
        const struct alike *alike = &survey->alike.at[i];
        for (size_t k = 0; k < alike->condition->n_warnings; k++)
            vec_push(&groups, (struct group){alike->condition->warnings[k], alike->hosts});
    }
    merge(&groups);
    for (size_t i = 0; i < size_min(groups.count, HOSTS_MAX_WARNINGS); i++) {
        put(survey, "on ");
        put_hosts(survey, groups.at[i].hosts);
        put(survey, ": %s", groups.at[i].text);
        end_line(survey, &status->warnings, &status->n_warnings);
    }
    if (groups.count > HOSTS_MAX_WARNINGS) {
        put(survey, "hosts have further warnings, %zu in all, such as on %s. Their logs have them",
            groups.count - HOSTS_MAX_WARNINGS, groups.at[HOSTS_MAX_WARNINGS].hosts.first->name);
        end_line(survey, &status->warnings, &status->n_warnings);
    }
    vec_free(&groups);
}

static void compare_tokens(struct survey *survey, Welford__Status *status)
{
    groups_t groups = {0};
    for (size_t i = 0; i < survey->alike.count; i++) {
        char digest[sizeof "01234567"];
        snprintf(digest, sizeof digest, "%" PRIx32, survey->alike.at[i].condition->tokens);
        vec_push(&groups, (struct group){arena_copy_string(survey->arena, digest),
                                         survey->alike.at[i].hosts});
    }
    merge(&groups);
    if (groups.count > 1) {
        put(survey, "the tokens on ");
        put_hosts(survey, hosts_from(&groups, 1));
        put(survey, " differ from those on ");
        put_hosts(survey, groups.at[0].hosts);
        put(survey, ". Give every host the same file, and reload it");
        end_line(survey, &status->warnings, &status->n_warnings);
    }
    vec_free(&groups);
}

/* A host of another version may lack the setting, and is then left out. */
static void compare_setting(struct survey *survey, const char *name, Welford__Status *status)
{
    groups_t groups = {0};
    for (size_t i = 0; i < survey->alike.count; i++) {
        const struct alike *alike = &survey->alike.at[i];
        for (size_t k = 0; k < alike->condition->n_settings; k++)
            if (strcmp(alike->condition->settings[k]->name, name) == 0)
                vec_push(&groups,
                         (struct group){alike->condition->settings[k]->value, alike->hosts});
    }
    merge(&groups);
    for (size_t i = 0; groups.count > 1 && i < size_min(groups.count, SHOWN_VALUES); i++) {
        bool is_rest = i + 1 == SHOWN_VALUES && groups.count > SHOWN_VALUES;
        put(survey, "%s%s%s on ", i == 0 ? name : ";", i == 0 ? " is " : " ",
            is_rest ? "something else" : groups.at[i].text);
        put_hosts(survey, is_rest ? hosts_from(&groups, i) : groups.at[i].hosts);
    }
    if (groups.count > 1)
        end_line(survey, &status->differences, &status->n_differences);
    vec_free(&groups);
}

void hosts_describe(const struct snapshot *snapshot, struct own_host own, struct arena *arena,
                    Welford__Status *status)
{
    struct survey survey = {.arena = arena};
    vec_push(&survey.alike, (struct alike){own.condition, {1, {{snapshot->rank, own.name}}}});
    if (!snapshot->has_no_job)
        add_others(&survey, snapshot);
    compare_tokens(&survey, status);
    list_warnings(&survey, status);
    for (size_t i = 0; i < own.condition->n_settings; i++)
        compare_setting(&survey, own.condition->settings[i]->name, status);
    vec_free(&survey.alike);
}
