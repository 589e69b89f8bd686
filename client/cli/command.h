/* What the commands of `welford` share. Each is one file that defines a struct command, and one
 * line in main.c. The program has one thread. */
#pragma once

#include "client/cli/options.h"
#include "client/lib/ask.h"
#include "client/lib/clock.h"

enum exit_status {
    EXIT_DONE = 0,
    EXIT_REFUSED = 1, /* with nothing sent; or nothing matched */
    EXIT_USAGE = 2,
    EXIT_NO_ANSWER = 3,     /* with nothing sent */
    EXIT_PARTLY_PUSHED = 4, /* or a delete in doubt */
};

/* What every command takes. */
struct invocation {
    struct string_list operands; /* those after the command's name */
    struct string_list servers;
    const char *cluster, *tls_ca, *token_file;
    int64_t timeout_ms;
    bool tls, json, help, version;
};

struct command {
    const char *name, *summary;
    const char *usage, *examples; /* whole lines, for --help */
    const struct option *options;
    size_t max_operands;
    /* With any status but EXIT_DONE it fills `error`, which the caller reports. */
    enum exit_status (*run)(const struct invocation *invocation, struct error *error);
};

extern const struct command push_command, query_command, compare_command, watch_command,
    wait_command, delete_command, status_command, forget_command;

/* For `return usage_error(error, format, ...)`. */
#define usage_error(error, ...) (error_format(error, REASON(BAD_REQUEST), __VA_ARGS__), EXIT_USAGE)

/* The caller closes `*handle`, also after a failure. */
enum exit_status command_open(const struct invocation *invocation, welford **handle,
                              struct error *error);

/* Takes the error of a call that failed with no sample sent. */
enum exit_status command_fail(const welford *handle, welford_status status, struct error *error);

/* One question, on a handle of its own. */
enum exit_status command_ask(const struct invocation *invocation, const Welford__Request *question,
                             ask_page_fn *on_page, void *context, struct error *error);

/* The same, for a request that is answered by Done. */
enum exit_status command_ask_done(const struct invocation *invocation,
                                  const Welford__Request *request, Welford__Done *done,
                                  struct error *error);

/* For a node that answered with a reply of the wrong kind, or with none. */
enum exit_status command_unexpected_reply(struct error *error);

/* Whether a first attempt to reach a node that ended so is worth another. If it is, and there is
 * time before `deadline_ms`, it pauses and returns true. */
bool command_should_retry(enum exit_status status, const struct error *error, int64_t deadline_ms);

/* A duration as libwelford takes it. */
int command_library_ms(int64_t ms);
