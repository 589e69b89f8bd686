/* The sending half of a push: it gives samples to libwelford, waits for space and acknowledgements,
 * and decides when to give up. It owns the handle, and the process's SIGINT and SIGTERM.
 *
 * A function that returns false has stopped the push, and `error` says why. */
#pragma once

#include "client/cli/command.h"
#include "client/cli/readers/reader.h"

/* Called several times a second while the sender waits. */
typedef void sender_wait_fn(void *context);

/* Set the first three fields, and zero the rest. */
struct sender {
    int64_t retry_ms; /* how long samples may wait while nothing is acknowledged */
    sender_wait_fn *on_wait;
    void *context;

    welford *handle;
    welford_series series;
    int64_t stall_limit_ms;
    int64_t stalled_ms;    /* how long samples have waited while none was settled */
    int64_t last_check_ms; /* when `stalled_ms` was last updated */
    uint64_t settled;      /* samples acknowledged, refused or left in doubt by then */
    bool stopped, gave_up;
    enum exit_status failure; /* the exit status if it stopped with nothing sent */
    struct error error;
};

struct sender_counts {
    uint64_t acknowledged, refused, in_doubt, unsent, reconnects;
};

/* Opens the stream, and retries for up to `connect_ms` if that fails. Also opens the series `name`,
 * unless that is NULL. Close the sender even after a failure. */
bool sender_open(struct sender *sender, const struct invocation *invocation, int64_t connect_ms,
                 const char *name, const char *const *tags);
void sender_close(struct sender *sender);

bool sender_push_f64(struct sender *sender, const double *values, size_t count);
bool sender_push_f32(struct sender *sender, const float *values, size_t count);
bool sender_push_named(struct sender *sender, const char *name, const char *const *tags,
                       double value);
bool sender_push_table(struct sender *sender, const struct reader_table *table);

/* Keeps samples moving while the input is quiet, and notices a signal. */
bool sender_poll(struct sender *sender);

/* Waits until what was pushed is settled. After a signal it waits briefly, and a second signal ends
 * the wait. */
void sender_flush(struct sender *sender);

/* Returns the counts as they would be if the sender closed now, so samples in flight are in
 * doubt. */
struct sender_counts sender_count(const struct sender *sender);

/* Whether samples have waited so long that the node is probably away. */
bool sender_is_stalled(const struct sender *sender);

/* Iterates over the node's refusals, by reason. Start `*index` at 0. Returns NULL past the last. */
const struct welford_refusal *sender_next_refusal(const struct sender *sender, size_t *index);
