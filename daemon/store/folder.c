#include "daemon/store/folder.h"

#include <dirent.h>
#include <errno.h>
#include <libgen.h>
#include <sys/stat.h>

struct owner folder_owner(const struct folder *folder, const char *node)
{
    return (struct owner){folder->setup->cluster, folder->setup->host, node};
}

/* Each new folder is synced into the one above, or a power cut could lose it and the store in
 * it. */
bool folder_make(const char *path, mode_t mode, struct error *error)
{
    struct stat found;
    if (stat(path, &found) == 0)
        return S_ISDIR(found.st_mode) ||
               error_set(error, REASON(FAILED), "%s is not a folder", path);
    char *copy = must_copy_string(path);
    const char *parent = dirname(copy);
    bool made = (strcmp(parent, path) == 0 || folder_make(parent, 0777, error)) &&
                (mkdir(path, mode) == 0 || errno == EEXIST ||
                 error_set(error, REASON(FAILED), "make %s: %s", path, strerror(errno))) &&
                folder_sync(parent, error);
    free(copy);
    return made;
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

static void add_place(struct folder *folder, const char *node)
{
    vec_push(&folder->places,
             (struct store_place){must_copy_string(node), path_join(folder->path, node)});
}

/* Adds `name` if it is that of a store which another rank left on this host. */
static bool adopt_if_left(struct folder *folder, const char *name, struct error *error)
{
    if (!names_node_of(name, folder->setup->host) || is_running(name, folder->setup))
        return true;
    char *path = path_join(folder->path, name);
    bool is_anothers = true;
    bool is_known = !store_file_exists(path) ||
                    store_file_is_anothers(path, folder_owner(folder, name), &is_anothers, error);
    if (is_known && !is_anothers)
        add_place(folder, name);
    free(path);
    return is_known;
}

static bool adopt(struct folder *folder, struct error *error)
{
    struct dirent **entries;
    int count = scandir(folder->path, &entries, NULL, versionsort);
    if (count < 0)
        return error_set(error, REASON(FAILED), "list %s: %s", folder->path, strerror(errno));
    bool done = true;
    for (int i = 0; i < count; i++) {
        done = done && adopt_if_left(folder, entries[i]->d_name, error);
        free(entries[i]);
    }
    free(entries);
    return done;
}

bool folder_open(struct folder *folder, const struct store_setup *setup, struct error *error)
{
    *folder = (struct folder){.setup = setup};
    if (strchr(setup->node, '/') || strspn(setup->node, ".") == strlen(setup->node))
        return error_set(error, REASON(FAILED),
                         "the node's name \"%s\" cannot name a folder; give another with --node",
                         setup->node);
    if (!folder_make(setup->state_dir, 0777, error))
        return error_wrap(error, "--state-dir");
    /* Absolute, for messages that are read on other hosts, and since SQLite takes "file:" for a
     * URI. */
    if (!(folder->path = realpath(setup->state_dir, NULL)))
        return error_set(error, REASON(FAILED), "--state-dir %s: %s", setup->state_dir,
                         strerror(errno));
    add_place(folder, setup->node);
    return !setup->adopts || adopt(folder, error);
}

static void keep_places(struct folder *folder, size_t count)
{
    while (folder->places.count > count) {
        struct store_place *place = &folder->places.at[--folder->places.count];
        free(place->node);
        free(place->path);
    }
}

void folder_disown(struct folder *folder)
{
    keep_places(folder, 1);
}

void folder_close(struct folder *folder)
{
    keep_places(folder, 0);
    vec_free(&folder->places);
    free(folder->path);
}
