/* One query or backup that a node answers from its history and its archive, a page at a time. */
#pragma once

#include "daemon/archive/view.h"
#include "daemon/query/answer.h"
#include "daemon/store/backup.h"

/* All zero may be closed. */
struct reading {
    struct snapshot *snapshot;
    struct view view;
    bool is_backup;
    bool has_replied, is_done;
    unsigned repeats;

    struct answer answer;
    int64_t page_us; /* when it last had a page */

    struct backup_writer backup;
    size_t file; /* the next of the catalog's to save */
    struct volume_scan scan;
};

/* Takes an ASK, and holds the snapshot. Call reading_close after any outcome. */
bool reading_open(struct reading *reading, const Piece__Call *ask, struct snapshot *snapshot,
                  struct vault *vault, struct error *error);

/* view_lacking_ms for what it reads. */
int64_t reading_lacking_ms(const struct reading *reading);

/* Does one step of work, and sets the reply's body if a page is ready. After a step in which it has
 * found damage, the page is of no use: see view_find_damage. */
bool reading_step(struct reading *reading, int64_t now_us, struct arena *arena,
                  Welford__Reply *reply, struct error *error);
void reading_close(struct reading *reading);
