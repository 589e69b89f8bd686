#include "daemon/store/stores.h"

#include "daemon/base/system.h"
#include "daemon/store/aside.h"

static bool add(struct stores *stores, const char *path, struct owner owner, struct error *error)
{
    if (!folder_make(path, 0700, error) ||
        !(store_file_exists(path) || store_file_create(path, owner, random_id(), error)))
        return false;
    Piece__Report *report;
    struct db *db = store_file_open(path, owner, &report, error);
    if (!db)
        return false;
    report->place = (uint32_t)stores->dbs.count;
    vec_push(&stores->dbs, db);
    vec_push(&stores->reports, report);
    return true;
}

bool stores_open(struct stores *stores, const struct store_setup *setup, struct error *error)
{
    struct folder folder;
    bool done = folder_open(&folder, setup, error) &&
                (!setup->sets_aside || aside_replace_stores(&folder, error));
    for (size_t i = 0; done && i < folder.places.count; i++) {
        const struct store_place *place = &folder.places.at[i];
        done = add(stores, place->path, folder_owner(&folder, place->node), error);
    }
    if (done)
        aside_remove_draft(&folder); /* of a restore that was given up */
    folder_close(&folder);
    return done;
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
