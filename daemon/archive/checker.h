/* Looks for damage that no read would find: it compares the vault with its folder every few
 * seconds, and reads each file through once a day, slowly. */
#pragma once

#include "daemon/archive/vault.h"

#define CHECKER_LIST_MS 2000

/* All zero has checked nothing yet. */
struct checker {
    struct error error; /* why the folder could not be listed; its text is otherwise empty */
    struct volume *volume;
    struct volume_scan scan;
    int64_t list_due_ms, scan_due_ms;
};

/* Does a slice of the work, and returns when the next is due. */
int64_t checker_step(struct checker *checker, struct vault *vault, int64_t now_ms);
void checker_free(struct checker *checker);
