/* Carries a node's journal into the store with which it follows a restore. A node that was away has
 * acknowledged samples since, and only its journal has them.
 *
 * The new store keeps the old one's id and delta numbers. The backup has a watermark for that id,
 * so the usual replay adds exactly the deltas that the backup lacks. The streams and receipts come
 * along, so a client that resumes or sends again is counted once. */
#pragma once

#include "daemon/store/open.h"

struct predecessor {
    struct db *db; /* NULL if there is nothing to carry */
    Piece__Report *report;
};

/* A store that does not open is passed over with a warning, since damage is a usual cause of a
 * restore. */
struct predecessor predecessor_open(const char *folder, struct owner owner);
void predecessor_close(struct predecessor *old);

/* Call it inside a transaction of the new store. `settlement` borrows the old one's incarnations.
 */
bool predecessor_hand_over(const struct predecessor *old, struct db *db,
                           Piece__Settlement *settlement, struct error *error);
