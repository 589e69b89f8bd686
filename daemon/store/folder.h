/* The state folder, and which of the stores in it are a node's. Several hosts may share the folder,
 * so a node has only its own, and may adopt those that other ranks left on its host. */
#pragma once

#include "daemon/store/open.h"
#include "daemon/store/store.h"

/* Where one store is, or will be. */
struct store_place {
    char *node, *path;
};

struct folder {
    const struct store_setup *setup;
    char *path;
    VEC(struct store_place) places; /* the node's own, then those that it adopts, by name */
};

/* Makes the state folder if there is none, and lists the node's stores. Call folder_close after any
 * outcome. */
bool folder_open(struct folder *folder, const struct store_setup *setup, struct error *error);
void folder_close(struct folder *folder);

/* Takes the adopted stores off the list. */
void folder_disown(struct folder *folder);

struct owner folder_owner(const struct folder *folder, const char *node);

/* Makes any folder, and its parents. */
bool folder_make(const char *path, mode_t mode, struct error *error);
