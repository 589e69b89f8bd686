/* The disk under the store: real files, whose reads, writes and locks a test can make fail. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct disk {
    atomic_bool full;         /* no file can grow */
    atomic_bool sync_fails;   /* after the data were written */
    atomic_int fault_in;      /* this write or sync from now fails, once */
    atomic_int read_fault_in; /* the same for a read */
    atomic_bool mark_fails;   /* writes of the commit mark, the only ones that are not SQLite's */
    atomic_int lock_error;    /* the errno of every lock, or 0 */
    atomic_int write_us;      /* how long each write takes */
    atomic_uint writes, syncs, faults;
};

extern struct disk disk;
