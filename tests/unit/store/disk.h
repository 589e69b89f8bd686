/* The disk under the store: real files, whose writes a test can count and make fail. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct disk {
    atomic_bool full;       /* no file can grow */
    atomic_bool sync_fails; /* after the data were written */
    atomic_int fault_in;    /* this write or sync from now fails, once */
    atomic_int write_us;    /* how long each write takes */
    atomic_uint writes, syncs, faults;
};

extern struct disk disk;
