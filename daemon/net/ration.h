/* The bounds on what a worker keeps for its connections.
 *
 * Past the bound on unfinished input, a connection that needs more memory is not read until it is
 * the oldest, which slows its sender and drops nothing. Only one that leaves its input unfinished
 * while it is being read is refused. Past the bound on unread output, the connection whose output
 * has waited longest is closed. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/queue.h>

struct connection;
struct worker;

/* A worker's. The lists have the oldest first. */
struct rations {
    size_t input_bytes, output_bytes;
    TAILQ_HEAD(, connection) holding_input, starved, holding_output;
};

/* A connection's. */
struct ration {
    size_t input_bytes, output_bytes;
    bool starved, heard;
    unsigned stalled_ticks, silent_ticks;
    TAILQ_ENTRY(connection) input_link, starved_link, output_link;
};

void rations_init(struct rations *rations);
void rations_tick(struct worker *worker);

/* The most that the next read may take. */
size_t ration_read_bytes(const struct connection *connection);

/* `is_new` if it finished a frame or a line since the last call. */
void ration_hold_input(struct connection *connection, size_t bytes, bool is_new);
void ration_hold_output(struct connection *connection, size_t bytes);

/* After output has grown. */
void rations_bound_output(struct worker *worker);
