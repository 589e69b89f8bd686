#include "daemon/store/aside.h"

#include <errno.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/store/restore.h"

static bool has_draft(const struct store_setup *setup)
{
    return setup->backup || setup->restored_as;
}

static const char *draft_of(const struct folder *folder, char path[PATH_MAX])
{
    snprintf(path, PATH_MAX, "%s.restoring", folder->places.at[0].path);
    return path;
}

static int remove_entry(const char *path, const struct stat *found, int type, struct FTW *place)
{
    (void)found, (void)type, (void)place;
    return remove(path);
}

void aside_remove_draft(const struct folder *folder)
{
    nftw(draft_of(folder, (char[PATH_MAX]){0}), remove_entry, 2, FTW_DEPTH | FTW_PHYS);
}

static bool make_draft(const struct folder *folder, struct error *error)
{
    const struct store_setup *setup = folder->setup;
    for (size_t i = 0; i < folder->places.count; i++)
        if (store_file_is_in_use(folder->places.at[i].path))
            return error_set(
                error, REASON(FAILED),
                "store %s is in use by another process. Stop the cluster before a restore",
                folder->places.at[i].path);
    aside_remove_draft(folder);
    const char *draft = draft_of(folder, (char[PATH_MAX]){0});
    if (!has_draft(setup) ||
        (folder_make(draft, 0700, error) &&
         restore_store(draft, folder->places.at[0].path, folder_owner(folder, setup->node),
                       setup->backup, setup->restored_as, error)))
        return true;
    aside_remove_draft(folder);
    return false;
}

bool store_prepare(const struct store_setup *setup, struct error *error)
{
    if (!setup->state_dir || !setup->sets_aside)
        return true;
    struct folder folder;
    bool is_made = folder_open(&folder, setup, error) && make_draft(&folder, error);
    folder_close(&folder);
    return is_made;
}

static bool set_aside(const char *path, struct error *error)
{
    if (access(path, F_OK) != 0 && errno == ENOENT)
        return true;
    char day[16], aside[PATH_MAX];
    strftime(day, sizeof day, "%F", gmtime_r(&(time_t){time(NULL)}, &(struct tm){0}));
    int number = 0;
    do
        snprintf(aside, sizeof aside, "%s.before-restore.%s.%d", path, day, ++number);
    while (access(aside, F_OK) == 0);
    if (rename(path, aside) != 0)
        return error_set(error, REASON(FAILED), "set %s aside: %s", path, strerror(errno));
    log_warning("the store from before the restore is set aside, as %s", aside);
    return true;
}

bool aside_replace_stores(struct folder *folder, struct error *error)
{
    for (size_t i = 0; i < folder->places.count; i++)
        if (!set_aside(folder->places.at[i].path, error))
            return false;
    folder_disown(folder);
    const char *draft = draft_of(folder, (char[PATH_MAX]){0});
    if (has_draft(folder->setup) && rename(draft, folder->places.at[0].path) != 0)
        return error_set(error, REASON(FAILED), "rename %s: %s", draft, strerror(errno));
    return folder_sync(folder->path, error);
}
