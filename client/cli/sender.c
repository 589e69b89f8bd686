#include "client/cli/sender.h"

#include <assert.h>
#include <signal.h>

#include "client/cli/readers/csv_rows.h"
#include "proto/duration.h"

/* The library waits in slices, so that signals and progress are seen to in between. */
#define SLICE_MS 100
#define SIGNAL_GRACE_MS 5000
#define STALL_NOTICE_MS 2000
/* A longer gap between two checks means that this process was suspended, which is not the node's
 * fault. */
#define GAP_MAX_MS 1000
/* One push stays under a quarter of the library's window, so that it is accepted whole or not at
 * all. */
#define PUSH_MAX_VALUES 65536

static volatile sig_atomic_t signal_count;

static void count_signal(int number)
{
    (void)number;
    signal_count++;
}

static void catch_signals(void)
{
    struct sigaction action = {.sa_handler = count_signal};
    sigfillset(&action.sa_mask);
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

static bool stop(struct sender *sender, enum exit_status failure)
{
    sender->stopped = true;
    sender->failure = failure;
    return false;
}

static bool give_up(struct sender *sender, welford_status status)
{
    sender->gave_up = true;
    return stop(sender, command_fail(sender->handle, status, &sender->error));
}

static enum exit_status connect_once(struct sender *sender, const struct invocation *invocation)
{
    sender_close(sender);
    enum exit_status result = command_open(invocation, &sender->handle, &sender->error);
    if (result != EXIT_DONE)
        return result;
    welford_set_block_ms(sender->handle, SLICE_MS);
    welford_set_retry_ms(sender->handle, command_library_ms(sender->retry_ms));
    welford_status status =
        welford_connect(sender->handle, command_library_ms(invocation->timeout_ms));
    return status == WELFORD_OK ? EXIT_DONE : command_fail(sender->handle, status, &sender->error);
}

bool sender_open(struct sender *sender, const struct invocation *invocation, int64_t connect_ms,
                 const char *name, const char *const *tags)
{
    int64_t deadline_ms = clock_now_ms() + connect_ms;
    enum exit_status result;
    do
        result = connect_once(sender, invocation);
    while (command_should_retry(result, &sender->error, deadline_ms));
    if (result != EXIT_DONE)
        return stop(sender, result);

    catch_signals();
    /* A short --retry must not cut off a node that is connected and only slow. */
    sender->stall_limit_ms =
        sender->retry_ms > invocation->timeout_ms ? sender->retry_ms : invocation->timeout_ms;
    sender->last_check_ms = clock_now_ms();
    welford_status status =
        name ? welford_series_open(sender->handle, name, tags, &sender->series) : WELFORD_OK;
    return status == WELFORD_OK || give_up(sender, status);
}

void sender_close(struct sender *sender)
{
    welford_close(sender->handle, 0);
    sender->handle = NULL;
}

static uint64_t count_waiting(const struct sender *sender)
{
    return welford_count(sender->handle, WELFORD_COUNT_IN_FLIGHT) +
           welford_count(sender->handle, WELFORD_COUNT_UNSENT);
}

/* Decides whether to keep waiting after a call that could not finish yet. A node that is away
 * matters only while samples wait. Stranded samples are no reason to stop, since another server
 * takes the rest, and the library gives them up after the retry time. */
static bool keep_waiting(struct sender *sender, welford_status status)
{
    uint64_t waiting = count_waiting(sender);
    uint64_t settled = welford_count(sender->handle, WELFORD_COUNT_ACCEPTED) - waiting;
    waiting -= welford_count(sender->handle, WELFORD_COUNT_STRANDED);
    int64_t now_ms = clock_now_ms();
    int64_t passed_ms = now_ms - sender->last_check_ms;
    sender->stalled_ms += passed_ms < GAP_MAX_MS ? passed_ms : GAP_MAX_MS;
    if (waiting == 0 || settled != sender->settled)
        sender->stalled_ms = 0;
    sender->last_check_ms = now_ms;
    sender->settled = settled;
    sender->on_wait(sender->context);

    bool transient = status == WELFORD_OK || status == WELFORD_FULL ||
                     status == WELFORD_TIMED_OUT || (status == WELFORD_UNREACHABLE && waiting == 0);
    if (!transient)
        return give_up(sender, status);
    if (sender->stalled_ms < sender->stall_limit_ms)
        return true;
    error_format(&sender->error, REASON(TIMED_OUT), "nothing was acknowledged for %s",
                 duration_format(sender->stall_limit_ms, (char[DURATION_TEXT_SIZE]){0}));
    sender->gave_up = true;
    return stop(sender, EXIT_NO_ANSWER);
}

static bool interrupt(struct sender *sender, enum exit_status failure)
{
    error_format(&sender->error, REASON(FAILED), "interrupted by a signal");
    return stop(sender, failure);
}

/* Whether to repeat a library call that returned `status`. */
static bool should_repeat(struct sender *sender, welford_status status)
{
    return status != WELFORD_OK && keep_waiting(sender, status) &&
           (signal_count == 0 || interrupt(sender, EXIT_NO_ANSWER));
}

bool sender_push_f64(struct sender *sender, const double *values, size_t count)
{
    for (size_t part; count > 0 && !sender->stopped; values += part, count -= part) {
        part = count < PUSH_MAX_VALUES ? count : PUSH_MAX_VALUES;
        while (
            should_repeat(sender, welford_push_f64(sender->handle, sender->series, values, part)))
            continue;
    }
    return !sender->stopped;
}

bool sender_push_f32(struct sender *sender, const float *values, size_t count)
{
    for (size_t part; count > 0 && !sender->stopped; values += part, count -= part) {
        part = count < PUSH_MAX_VALUES ? count : PUSH_MAX_VALUES;
        while (
            should_repeat(sender, welford_push_f32(sender->handle, sender->series, values, part)))
            continue;
    }
    return !sender->stopped;
}

bool sender_push_named(struct sender *sender, const char *name, const char *const *tags,
                       double value)
{
    while (should_repeat(sender, welford_push_named(sender->handle, name, tags, value)))
        continue;
    return !sender->stopped;
}

/* A table with gaps stays a table, so that its columns have whole quantiles or none. */
static welford_status push_cells(welford *handle, const welford_series *series,
                                 const struct reader_table *table)
{
    if (table->weights)
        return welford_push_columns_weighted(handle, series, table->values, table->weights,
                                             table->rows, table->columns);
    return welford_push_columns_f64(handle, series, table->values, table->rows, table->columns,
                                    table->columns);
}

bool sender_push_table(struct sender *sender, const struct reader_table *table)
{
    assert(table->columns <= CSV_MAX_COLUMNS && table->rows * table->columns <= PUSH_MAX_VALUES);
    welford *handle = sender->handle;
    welford_series series[CSV_MAX_COLUMNS];
    size_t opened = 0;
    while (opened < table->columns && !sender->stopped) {
        welford_status status =
            welford_series_open(handle, table->names[opened], table->tags, &series[opened]);
        opened += status == WELFORD_OK;
        should_repeat(sender, status);
    }
    while (!sender->stopped && should_repeat(sender, push_cells(handle, series, table)))
        continue;
    while (opened > 0)
        welford_series_release(handle, series[--opened]);
    return !sender->stopped;
}

bool sender_poll(struct sender *sender)
{
    return keep_waiting(sender, welford_poll(sender->handle)) &&
           (signal_count == 0 || interrupt(sender, EXIT_REFUSED));
}

void sender_flush(struct sender *sender)
{
    int64_t deadline_ms = INT64_MAX;
    while (!sender->gave_up) {
        welford_status status = welford_flush(sender->handle, SLICE_MS);
        /* Refusals and doubt are in the counts. */
        if (count_waiting(sender) == 0 || !keep_waiting(sender, status))
            return;
        if (signal_count > 0 && deadline_ms == INT64_MAX)
            deadline_ms = clock_now_ms() + SIGNAL_GRACE_MS;
        if (signal_count > 1 || clock_now_ms() >= deadline_ms) {
            interrupt(sender, EXIT_NO_ANSWER);
            return;
        }
    }
}

struct sender_counts sender_count(const struct sender *sender)
{
    const welford *handle = sender->handle;
    if (!handle)
        return (struct sender_counts){0};
    return (struct sender_counts){
        .acknowledged = welford_count(handle, WELFORD_COUNT_ACKNOWLEDGED),
        .refused = welford_count(handle, WELFORD_COUNT_REFUSED_BY_NODE),
        .in_doubt = welford_count(handle, WELFORD_COUNT_IN_DOUBT) +
                    welford_count(handle, WELFORD_COUNT_IN_FLIGHT),
        .unsent = welford_count(handle, WELFORD_COUNT_UNSENT),
        .reconnects = welford_count(handle, WELFORD_COUNT_RECONNECTS),
    };
}

bool sender_is_stalled(const struct sender *sender)
{
    return sender->stalled_ms >= STALL_NOTICE_MS;
}

const struct welford_refusal *sender_next_refusal(const struct sender *sender, size_t *index)
{
    const struct welford_refusal *refusal = NULL;
    /* A push that found the window full was repeated, so nothing was lost to it. */
    while (sender->handle && (refusal = welford_refusal_at(sender->handle, (*index)++)) &&
           strcmp(refusal->reason, "window_full") == 0)
        continue;
    return refusal;
}
