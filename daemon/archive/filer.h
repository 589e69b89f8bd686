/* A keeper's part in a filing: it makes the files one after the other, and puts them in its vault.
 */
#pragma once

#include "daemon/archive/build.h"
#include "daemon/archive/room.h"

/* The caller sets the first two fields, and zeroes the rest. */
struct filer {
    struct room *room;
    struct draft draft;

    uint64_t epoch; /* of the filing; 0 if there is none */
    bool is_busy;   /* if not, it has made all the files, or has failed and lists none */
    VEC(Piece__File) made;
    struct snapshot *inputs; /* that the build reads */
    struct build build;
    struct error error; /* why the last write failed; its text is empty if that one did not */
};

/* Turns to the catalog's filing, unless it has done so. With a NULL, it forgets its own. */
void filer_follow(struct filer *filer, const Piece__Filing *filing);

/* Does a slice of the work, while it is busy. */
void filer_step(struct filer *filer, struct snapshot *snapshot, const Piece__Catalog *catalog);
