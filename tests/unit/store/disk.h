/* The disk under the store: real files, whose reads, writes and locks a test can make fail. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct disk {
    atomic_bool full;         /* no file can grow */
    atomic_bool sync_fails;   /* syncs fail, after the data were written */
    atomic_int fault_in;      /* the nth write or sync from now fails, once */
    atomic_int read_fault_in; /* the nth read from now fails, once */
    atomic_bool mark_fails;   /* writes of the commit mark fail; all others are SQLite's */
    atomic_int lock_error;    /* the errno of every lock, or 0 */
    atomic_int write_us;      /* how long each write takes */
    atomic_uint writes, syncs, faults;
};

extern struct disk disk;
