#include "daemon/store/readings.h"

void readings_open(struct readings *readings, struct db *db, struct readings_hooks hooks)
{
    readings->hooks = hooks;
    shelf_read(db, WHOLE(SHELF_READINGS), hooks.restore, hooks.context);
    readings->bytes = shelf_bytes(db, SHELF_READINGS);
    readings->last = shelf_last(db, SHELF_READINGS);
}

void readings_write(struct readings *readings, struct db *db, struct seal *const *seals,
                    size_t seal_count)
{
    /* A commit that is tried again asks for more readings only if it has gained seals. Those are
     * few, so a failing disk cannot make `taken` grow without bound. */
    if (readings->hooks.save && seal_count > readings->seal_count) {
        bool all =
            readings->seal_count == 0 && shelf_has_doubled(readings->bytes, readings->whole_bytes);
        readings->hooks.save(readings->hooks.context, seals, seal_count, all, &readings->taken);
        readings->replaces |= all;
        readings->seal_count = seal_count;
    }
    if (readings->replaces)
        shelf_drop(db, WHOLE(SHELF_READINGS));
    readings->taken_bytes =
        shelf_put_record(db, SHELF_READINGS, readings->last + 1, &readings->taken);
}

void readings_committed(struct readings *readings)
{
    readings->last += readings->taken.count > 0;
    readings->bytes += readings->taken_bytes;
    if (readings->replaces)
        readings->bytes = readings->whole_bytes = readings->taken_bytes;
    readings->replaces = false;
    readings->seal_count = 0;
    pieces_release(&readings->taken);
}

void readings_free(struct readings *readings)
{
    pieces_release(&readings->taken);
}
