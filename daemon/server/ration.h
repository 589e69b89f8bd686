/* The bounds on what a worker keeps for its connections, and on their shares of its time.
 *
 * libuv would read a busy socket 32 times in a row. Once a turn of the loop has taken a
 * millisecond, each connection gets only one read in it, and in a very long turn a small one.
 *
 * Waking for each packet of a fast stream would cost as much as folding it. So a connection that
 * has sent 512 KiB since its last reply, and has been read dry, gathers input for 2 ms.
 *
 * Past the bound on unfinished input, a connection that needs more memory is not read until it is
 * the oldest, which slows its sender and drops nothing. Only one that leaves its input unfinished
 * while it is being read is refused. Past the bound on unread output, the connection whose output
 * has waited longest is closed.
 *
 * A connection whose next read has old samples is *held* for as long as backfill.h says. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/queue.h>
#include <uv.h>

#include "daemon/server/scheduler.h"

struct connection;
struct worker;

/* What all of a worker's connections hold together. Each list has the oldest first. */
struct rations {
    size_t input_bytes, output_bytes;
    TAILQ_HEAD(, connection) holding_input, starved, holding_output, gathering, held;
    struct task release; /* of the held ones */
    uv_timer_t gather_timer;
    uv_prepare_t next_turn;
    uint64_t turn;
    int64_t first_read_us; /* when this turn's first read began; 0 until then */
};

/* What one connection holds. */
struct ration {
    size_t input_bytes, output_bytes, burst_bytes;
    uint64_t read_in_turn;
    bool starved;    /* it is not read until there is memory for its input */
    bool gathering;  /* it is not read for 2 ms */
    bool held;       /* it is not read until there is room for old samples */
    bool has_spoken; /* it has sent something, and is admitted */
    unsigned stalled_ticks, silent_ticks;
    TAILQ_ENTRY(connection) input_link, starved_link, output_link, gathering_link, held_link;
};

void rations_init(struct rations *rations, uv_loop_t *loop);
void rations_tick(struct worker *worker);

/* Whether unfinished input has taken a quarter of its bound. */
bool rations_are_short(const struct rations *rations);

/* Call before each read. Returns the most bytes that the read may take: 0 if the connection must
 * wait for the next turn, or is held, and the caller must then call connection_update_reading. It
 * may overwrite the worker's scratch. */
size_t ration_read_bytes(struct connection *connection);

/* Call after each read. `was_all` if it left the socket empty. */
void ration_count_read(struct connection *connection, size_t bytes, bool was_all);
void ration_end_gathering(struct connection *connection);

/* These two say how much memory the connection now holds for unfinished input, and for unsent
 * output. `is_new` if it has finished a frame or a line since the last call. */
void ration_hold_input(struct connection *connection, size_t bytes, bool is_new);
void ration_hold_output(struct connection *connection, size_t bytes);

/* Closes connections until unsent output is within its bound. Call it after output has grown. */
void rations_bound_output(struct worker *worker);
