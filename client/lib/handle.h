/* The handle, which owns every other part of the library, and what its calls share. */
#pragma once

#include "client/lib/buffer.h"
#include "client/lib/inquiry.h"
#include "client/lib/invalid.h"
#include "client/lib/route.h"

struct welford {
    /* Equals handle_forks while the handle is usable, so that a push tests one thing. */
    uint64_t forks;
    int64_t due_ms; /* when a push next sends the buffer */
    struct registry registry;
    struct buffer buffer;
    struct window window;
    struct invalid invalid;
    bool window_is_set; /* the caller chose the window's size, so it does not grow */
    int block_ms;
    int64_t full_ms; /* when a push last found the window full */
    uint64_t reported_in_doubt, reported_refused;

    struct servers servers;
    struct route route;
    struct connection questions;
    size_t question_server;
    struct inquiry started; /* the question that welford_ask_next reads */
    struct connection started_connection;
    bool delete_reached_archive;

    welford_status open_failure;
    struct error error;
    struct tally tally;
};

/* The number of forks between the first welford_open and this process. */
extern uint64_t handle_forks __attribute__((visibility("hidden")));

/* Sets the handle's error, and evaluates to `status`. */
#define handle_fail(handle, status, ...)                                                           \
    (error_format(&(handle)->error, __VA_ARGS__), (welford_status)(status))
#define handle_fail_for_memory(handle)                                                             \
    handle_fail(handle, WELFORD_NO_MEMORY, REASON(FAILED), "out of memory")

static inline bool handle_is_usable(const welford *handle)
{
    return handle && handle->forks == handle_forks;
}

/* Returns the status for a call on a handle that is NULL, failed to open, or predates a fork. */
welford_status handle_unusable(welford *handle);

/* Returns how much memory released series may hold while they await an acknowledgement. */
size_t handle_max_released_bytes(const welford *handle);

/* Seals what the buffer holds, and then the reports of invalid values. Returns WELFORD_FULL if they
 * do not fit in the window. */
welford_status handle_seal(welford *handle);

/* Seals the buffer if the window has space, does the streams' pending I/O, and makes the next send
 * due in 100 ms. */
void handle_send(welford *handle);

/* A condition to wait for. It returns WELFORD_FULL to keep waiting, and any other status to end the
 * wait with that status. */
typedef welford_status handle_goal_fn(welford *handle, void *context);

/* Drives the streams until `goal` ends the wait, the timeout passes, or the retries are
 * exhausted. */
welford_status handle_wait(welford *handle, handle_goal_fn *goal, void *context, int timeout_ms);

/* Sets the handle's error to `text`, followed by what the handle is waiting for. */
void handle_explain(welford *handle, reason_t reason, const char *text);
