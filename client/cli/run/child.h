/* Runs other programs. */
#pragma once

#include <stdbool.h>

struct ending {
    bool started;
    int status; /* as from waitpid */
};

/* Runs a command to its end with this process's descriptors, and passes on the signals that this
 * process gets meanwhile. If it cannot be started, that is said, and its status is a shell's. */
struct ending child_run(char *const *command, bool ignores_sigpipe);

/* Ends this process as the command ended: with its exit status, or by its signal. */
_Noreturn void child_end_alike(struct ending ending);

/* Returns what a command prints, up to 1 MiB, as a string to free. It is empty after a failure. */
char *child_output(const char *const *command);
