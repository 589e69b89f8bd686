/* A store in a temporary folder, and a record of what its hooks were told. The folder is the
 * current one, and the state folder in it is `state`. */
#pragma once

#include "daemon/base/system.h"
#include "daemon/replica/replica.h"
#include "daemon/statsd/parser/gauges.h"
#include "daemon/store/store.h"
#include "tests/unit/store/disk.h"
#include "tests/unit/unit.h"

#define OWN_FILE "state/ash/store.db"

struct rig {
    struct store_setup setup; /* the node ash, of the cluster main */
    struct store *store;
    struct error error;    /* of rig_try_open */
    struct replica source; /* of rig_snapshot */

    atomic_uint committed, barriers, stored, compacted, abandoned, alive;
    atomic_uint_fast64_t last_number;
    atomic_uint hold; /* the barrier that the thread stays in, or 0 */
    VEC(struct stream_mark) streams;
    VEC(struct receipt) receipts;
    struct statsd_gauges gauges;     /* as the store had them; change them only between commits */
    struct feed_memory *feed_memory; /* if a test sets it, each opening restores it */

    /* Read these once the work is answered. */
    struct pieces loaded;
    struct replayed {
        size_t series;
        double sum;
        uint64_t first, last;
    } replayed;
};

extern struct rig rig;

int rig_set_up(void **state);
int rig_tear_down(void **state);

#define RIG_TEST(name) cmocka_unit_test_setup_teardown(name, rig_set_up, rig_tear_down)

#define await(condition)                                                                           \
    for (int64_t since_us = clock_monotonic_us(); !(condition);)                                   \
    rig_pause(since_us, #condition)

void rig_pause(int64_t since_us, const char *condition);
void shell(const char *command);
int64_t rig_bytes(const char *file);

/* Opens the store and starts its thread. Returns false, with rig.error set, if it is refused. */
bool rig_try_open(void);
void rig_open(void);
void rig_close(void);
void rig_reopen(void);

/* Stops the thread after its next commit. If it is stopped, it first does one slice of work. */
void rig_hold(void);
void rig_release(void);

/* Leaves the files as they are now, as a SIGKILL would. rig_crash then opens them again. */
void rig_kill(void);
void rig_crash(void);

const Piece__Report *rig_report(size_t place);
struct store_status rig_status(void);

/* Makes a seal of the series s0, s1 and so on, each with one sample. A `stream` of 0 has no
 * mark. */
struct seal *rig_seal(size_t series, double value, uint64_t stream, uint64_t batch);
struct seal *rig_add_receipt(struct seal *seal, uint64_t key, uint64_t fed, uint64_t refused);

/* These wait for the answer. */
void rig_commit(struct seal *seal);
void rig_barrier(void);
void rig_do(struct work work);
struct replayed rig_replay(size_t store, uint64_t above);

struct piece *rig_piece(enum piece_kind kind, const char *text);
struct work rig_log(uint64_t epoch, const char *roster);
struct work rig_settle(uint64_t generation, bool keeper);

/* Adds a sample to each of the first `series` of rig.source, whose roster is "first roster". */
struct snapshot *rig_snapshot(uint64_t epoch, size_t series);

/* Loads a store, and checks that it begins with this checkpoint. Returns how many pieces follow. */
size_t rig_load(size_t store, const struct snapshot *checkpoint);
void assert_roster(const char *text);
