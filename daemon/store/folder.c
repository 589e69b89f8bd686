#include "daemon/store/folder.h"

#include <dirent.h>
#include <errno.h>
#include <libgen.h>
#include <sys/stat.h>

#include "daemon/store/open.h"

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

static bool add(struct stores *stores, const char *folder, struct owner owner, struct error *error)
{
    Piece__Report *report;
    struct db *db = store_file_open(folder, owner, &report, error);
    if (!db)
        return false;
    report->place = (uint32_t)stores->dbs.count;
    vec_push(&stores->dbs, db);
    vec_push(&stores->reports, report);
    return true;
}

static bool open_own(struct stores *stores, const char *state_dir, const struct store_setup *setup,
                     struct error *error)
{
    if (strchr(setup->node, '/') || strspn(setup->node, ".") == strlen(setup->node))
        return error_set(error, REASON(FAILED),
                         "the node's name \"%s\" cannot name a folder; give another with --node",
                         setup->node);
    struct owner owner = {setup->cluster, setup->host, setup->node};
    char *folder = path_join(state_dir, setup->node);
    bool opened = make_folder(folder, 0700, error) &&
                  (store_file_exists(folder) || store_file_create(folder, owner, error)) &&
                  add(stores, folder, owner, error);
    free(folder);
    return opened;
}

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

static bool adopt(struct stores *stores, const char *state_dir, const char *name,
                  const struct store_setup *setup, struct error *error)
{
    if (!names_node_of(name, setup->host) || is_running(name, setup))
        return true;
    struct owner owner = {setup->cluster, setup->host, name};
    char *folder = path_join(state_dir, name);
    bool is_anothers;
    bool done =
        !store_file_exists(folder) || (store_file_is_anothers(folder, owner, &is_anothers, error) &&
                                       (is_anothers || add(stores, folder, owner, error)));
    free(folder);
    return done;
}

static bool adopt_all(struct stores *stores, const char *state_dir, const struct store_setup *setup,
                      struct error *error)
{
    struct dirent **entries;
    int count = scandir(state_dir, &entries, NULL, versionsort);
    if (count < 0)
        return error_set(error, REASON(FAILED), "list %s: %s", state_dir, strerror(errno));
    bool done = true;
    for (int i = 0; i < count; i++) {
        done = done && adopt(stores, state_dir, entries[i]->d_name, setup, error);
        free(entries[i]);
    }
    free(entries);
    return done;
}

bool stores_open(struct stores *stores, const struct store_setup *setup, struct error *error)
{
    if (!make_folder(setup->state_dir, 0777, error))
        return error_wrap(error, "--state-dir");
    /* Absolute, for messages that are read on other hosts, and since SQLite takes "file:" for a
     * URI. */
    char *state_dir = realpath(setup->state_dir, NULL);
    if (!state_dir)
        return error_set(error, REASON(FAILED), "--state-dir %s: %s", setup->state_dir,
                         strerror(errno));
    bool opened = open_own(stores, state_dir, setup, error) &&
                  (!setup->adopts || adopt_all(stores, state_dir, setup, error));
    free(state_dir);
    return opened;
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
