#include "daemon/store/folder.h"

#include <dirent.h>
#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/store/restore.h"

struct opening {
    struct stores *stores;
    const struct store_setup *setup;
    char *state_dir;
    char draft[PATH_MAX]; /* the folder in which a restore makes the node's new store */
    VEC(char *) names;    /* of the node, and then of those whose stores it adopts */
    struct error *error;
};

typedef bool store_step(struct opening *opening, const char *folder, const char *name);

static struct owner owner_of(const struct opening *opening, const char *node)
{
    return (struct owner){opening->setup->cluster, opening->setup->host, node};
}

/* Makes the folder and its parents. Each new one is synced into the one above, or a power cut could
 * lose the folder and the store in it. */
static bool make_folder(const char *path, mode_t mode, struct error *error)
{
    struct stat found;
    if (stat(path, &found) == 0)
        return S_ISDIR(found.st_mode) ||
               error_set(error, REASON(FAILED), "%s is not a folder", path);
    char *copy = must_copy_string(path);
    const char *parent = dirname(copy);
    bool made = (strcmp(parent, path) == 0 || make_folder(parent, 0777, error)) &&
                (mkdir(path, mode) == 0 || errno == EEXIST ||
                 error_set(error, REASON(FAILED), "make %s: %s", path, strerror(errno))) &&
                folder_sync(parent, error);
    free(copy);
    return made;
}

/* ---- Which stores are the node's ---- */

/* Whether `name` is that of a node of this host: the host's name, alone or with a dash and a number
 * after it. A folder that was renamed aside is neither. */
static bool names_node_of(const char *name, const char *host)
{
    if (strncmp(name, host, strlen(host)) != 0)
        return false;
    const char *rest = name + strlen(host);
    return !rest[0] ||
           (rest[0] == '-' && rest[1] && strspn(rest + 1, "0123456789") == strlen(rest + 1));
}

static bool is_running(const char *name, const struct store_setup *setup)
{
    for (const char *const *node = setup->host_nodes; node && *node; node++)
        if (strcmp(*node, name) == 0)
            return true;
    return strcmp(name, setup->node) == 0;
}

/* Adds `name` if it is that of a store which another rank left on this host. */
static bool note_if_left(struct opening *opening, const char *name)
{
    const struct store_setup *setup = opening->setup;
    if (!names_node_of(name, setup->host) || is_running(name, setup))
        return true;
    char *folder = path_join(opening->state_dir, name);
    bool is_anothers = true;
    bool is_known =
        !store_file_exists(folder) ||
        store_file_is_anothers(folder, owner_of(opening, name), &is_anothers, opening->error);
    if (is_known && !is_anothers)
        vec_push(&opening->names, must_copy_string(name));
    free(folder);
    return is_known;
}

static bool list_names(struct opening *opening)
{
    vec_push(&opening->names, must_copy_string(opening->setup->node));
    if (!opening->setup->adopts)
        return true;
    struct dirent **entries;
    int count = scandir(opening->state_dir, &entries, NULL, versionsort);
    if (count < 0)
        return error_set(opening->error, REASON(FAILED), "list %s: %s", opening->state_dir,
                         strerror(errno));
    bool done = true;
    for (int i = 0; i < count; i++) {
        done = done && note_if_left(opening, entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    return done;
}

static bool for_each_store(struct opening *opening, store_step *step)
{
    bool done = true;
    for (size_t i = 0; done && i < opening->names.count; i++) {
        char *folder = path_join(opening->state_dir, opening->names.at[i]);
        done = step(opening, folder, opening->names.at[i]);
        free(folder);
    }
    return done;
}

/* ---- Starting anew ---- */

static bool check_unused(struct opening *opening, const char *folder, const char *name)
{
    (void)name;
    return !store_file_is_in_use(folder) ||
           error_set(opening->error, REASON(FAILED),
                     "store %s is in use by another process. Stop the cluster before a restore",
                     folder);
}

static bool set_aside(struct opening *opening, const char *folder, const char *name)
{
    (void)name;
    if (access(folder, F_OK) != 0 && errno == ENOENT)
        return true;
    char day[16], aside[PATH_MAX];
    strftime(day, sizeof day, "%F", gmtime_r(&(time_t){time(NULL)}, &(struct tm){0}));
    int number = 0;
    do
        snprintf(aside, sizeof aside, "%s.before-restore.%s.%d", folder, day, ++number);
    while (access(aside, F_OK) == 0);
    if (rename(folder, aside) != 0)
        return error_set(opening->error, REASON(FAILED), "set %s aside: %s", folder,
                         strerror(errno));
    log_warning("the store from before the restore is set aside, as %s", aside);
    return true;
}

static void remove_draft(const char *folder)
{
    const char *const files[] = {STORE_FILE, WAL_FILE, MARK_FILE};
    for (size_t i = 0; i < LENGTH(files); i++) {
        char *path = path_join(folder, files[i]);
        unlink(path);
        free(path);
    }
    rmdir(folder);
}

static bool has_draft(const struct store_setup *setup)
{
    return setup->backup || setup->restored_as;
}

static bool make_draft(struct opening *opening)
{
    const struct store_setup *setup = opening->setup;
    if (!for_each_store(opening, check_unused))
        return false;
    remove_draft(opening->draft);
    if (!has_draft(setup) || (make_folder(opening->draft, 0700, opening->error) &&
                              restore_store(opening->draft, owner_of(opening, setup->node),
                                            setup->backup, setup->restored_as, opening->error)))
        return true;
    remove_draft(opening->draft);
    return false;
}

static bool put_draft_in_place(struct opening *opening, const char *folder, const char *name)
{
    (void)name;
    return !has_draft(opening->setup) || rename(opening->draft, folder) == 0 ||
           error_set(opening->error, REASON(FAILED), "rename %s: %s", opening->draft,
                     strerror(errno));
}

static bool start_anew(struct opening *opening)
{
    if (!for_each_store(opening, set_aside))
        return false;
    while (opening->names.count > 1)
        free(opening->names.at[--opening->names.count]);
    return for_each_store(opening, put_draft_in_place) &&
           folder_sync(opening->state_dir, opening->error);
}

/* ---- Opening ---- */

static bool add(struct opening *opening, const char *folder, const char *name)
{
    struct owner owner = owner_of(opening, name);
    if (!make_folder(folder, 0700, opening->error) ||
        !(store_file_exists(folder) || store_file_create(folder, owner, opening->error)))
        return false;
    Piece__Report *report;
    struct db *db = store_file_open(folder, owner, &report, opening->error);
    if (!db)
        return false;
    report->place = (uint32_t)opening->stores->dbs.count;
    vec_push(&opening->stores->dbs, db);
    vec_push(&opening->stores->reports, report);
    return true;
}

static bool open_all(struct opening *opening)
{
    if ((opening->setup->sets_aside && !start_anew(opening)) || !for_each_store(opening, add))
        return false;
    remove_draft(opening->draft); /* of a restore that was given up */
    return true;
}

static bool visit(struct stores *stores, const struct store_setup *setup,
                  bool (*act)(struct opening *), struct error *error)
{
    if (strchr(setup->node, '/') || strspn(setup->node, ".") == strlen(setup->node))
        return error_set(error, REASON(FAILED),
                         "the node's name \"%s\" cannot name a folder; give another with --node",
                         setup->node);
    if (!make_folder(setup->state_dir, 0777, error))
        return error_wrap(error, "--state-dir");
    /* Absolute, for messages that are read on other hosts, and since SQLite takes "file:" for a
     * URI. */
    struct opening opening = {stores, setup, realpath(setup->state_dir, NULL), .error = error};
    if (!opening.state_dir)
        return error_set(error, REASON(FAILED), "--state-dir %s: %s", setup->state_dir,
                         strerror(errno));
    snprintf(opening.draft, sizeof opening.draft, "%s/%s.restoring", opening.state_dir,
             setup->node);
    bool done = list_names(&opening) && act(&opening);
    for (size_t i = 0; i < opening.names.count; i++)
        free(opening.names.at[i]);
    vec_free(&opening.names);
    free(opening.state_dir);
    return done;
}

bool store_prepare(const struct store_setup *setup, struct error *error)
{
    return !setup->state_dir || !setup->sets_aside || visit(NULL, setup, make_draft, error);
}

bool stores_open(struct stores *stores, const struct store_setup *setup, struct error *error)
{
    return visit(stores, setup, open_all, error);
}

void stores_close(struct stores *stores)
{
    for (size_t i = 0; i < stores->dbs.count; i++)
        store_file_close(stores->dbs.at[i]);
    for (size_t i = 0; i < stores->reports.count; i++)
        message_free(stores->reports.at[i]);
    vec_free(&stores->dbs);
    vec_free(&stores->reports);
}
