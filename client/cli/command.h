/* What the commands of `welford` share. Each is one file that defines a struct command, and one
 * line in main.c. The program has one thread. */
#pragma once

#include "client/cli/options.h"
#include "client/lib/ask.h"
#include "client/lib/clock.h"

enum exit_status {
    EXIT_DONE = 0,
    EXIT_REFUSED = 1, /* refused with nothing sent, or nothing matched */
    EXIT_USAGE = 2,
    EXIT_NO_ANSWER = 3,     /* no answer in time, with nothing sent */
    EXIT_PARTLY_PUSHED = 4, /* or a delete in doubt */
};

/* The operands, and the options that every command takes. */
struct invocation {
    struct string_list operands; /* those after the command's name */
    struct string_list program;  /* for a command that takes one: its name and its arguments */
    struct string_list servers;
    const char *cluster, *tls_ca, *token_file;
    int64_t timeout_ms;
    bool tls, json, help, version;
    bool ignored_sigpipe; /* as the process started */
};

struct command {
    const char *name, *summary;
    const char *usage, *examples; /* whole lines, for --help */
    const struct option *options;
    size_t max_operands;
    bool takes_program; /* All from the first operand on is another program's command line. */
    /* With any status but EXIT_DONE it fills `error`, which the caller reports. */
    enum exit_status (*run)(const struct invocation *invocation, struct error *error);
};

extern const struct command push_command, query_command, compare_command, watch_command,
    wait_command, delete_command, status_command, forget_command, backup_command, run_command;

/* For `return usage_error(error, format, ...)`. */
#define usage_error(error, ...) (error_format(error, REASON(BAD_REQUEST), __VA_ARGS__), EXIT_USAGE)

/* Returns those of --server with commas between them, as a string to free. */
char *command_servers(const struct invocation *invocation);

/* The caller closes `*handle`, also after a failure. */
enum exit_status command_open(const struct invocation *invocation, welford **handle,
                              struct error *error);

/* Copies the handle's error after a library call that failed with no sample sent, and returns the
 * exit status for it. A NULL handle means that memory ran out. */
enum exit_status command_fail(const welford *handle, welford_status status, struct error *error);

/* Opens a handle, asks one question, and closes the handle. */
enum exit_status command_ask(const struct invocation *invocation, const Welford__Request *question,
                             ask_page_fn *on_page, void *context, struct error *error);

/* Like command_ask, for a request whose reply is a Done. */
enum exit_status command_ask_done(const struct invocation *invocation,
                                  const Welford__Request *request, Welford__Done *done,
                                  struct error *error);

/* Fills `error` for a node that answered with a reply of the wrong kind, or with none. Returns the
 * exit status. */
enum exit_status command_unexpected_reply(struct error *error);

/* Whether to try again after a failure to reach a node. If the failure is transient and there is
 * time before `deadline_ms`, it pauses and returns true. */
bool command_should_retry(enum exit_status status, const struct error *error, int64_t deadline_ms);

/* Converts a duration for libwelford. One that an int cannot hold becomes WELFORD_FOREVER. */
int command_library_ms(int64_t ms);
