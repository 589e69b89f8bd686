#include "client/cli/run/child.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/cli/output.h"
#include "client/cli/words.h"

#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127
#define OUTPUT_MAX_BYTES (1 << 20)

static const int passed_on[] = {SIGHUP,  SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2,
                                SIGALRM, SIGURG, SIGXCPU, SIGABRT, SIGTSTP, SIGCONT};

/* A terminal signals the command too, and mpirun takes a second Ctrl-C as an order to skip its
 * clean-up. But a hangup goes only to the leader of the session. */
static bool has_reached_child(const siginfo_t *signal)
{
    return signal->si_code == SI_KERNEL && !(signal->si_signo == SIGHUP && getsid(0) == getpid());
}

static int wait_and_pass_on(pid_t child, const sigset_t *signals)
{
    int status = 0;
    while (waitpid(child, &status, WNOHANG) == 0) {
        siginfo_t signal;
        if (sigwaitinfo(signals, &signal) < 0 || signal.si_signo == SIGCHLD)
            continue;
        if (!has_reached_child(&signal))
            kill(child, signal.si_signo);
        if (signal.si_signo == SIGTSTP)
            raise(SIGSTOP);
    }
    return status;
}

static struct ending fail_to_start(const char *program, int code)
{
    output_warn("cannot run \"%s\": %s", program, strerror(code));
    return (struct ending){false, W_EXITCODE(code == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN, 0)};
}

struct ending child_run(char *const *command, bool ignores_sigpipe)
{
    int failures[2], code = 0;
    if (pipe2(failures, O_CLOEXEC) != 0)
        return fail_to_start(*command, errno);
    sigset_t signals, mask;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    for (size_t i = 0; i < sizeof passed_on / sizeof *passed_on; i++)
        sigaddset(&signals, passed_on[i]);
    sigprocmask(SIG_BLOCK, &signals, &mask);
    sighandler_t on_child = signal(SIGCHLD, SIG_DFL); /* Ignoring it would discard the status. */

    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGTERM); /* for SIGKILL, which cannot be passed on */
        signal(SIGCHLD, on_child);
        signal(SIGPIPE, ignores_sigpipe ? SIG_IGN : SIG_DFL);
        sigprocmask(SIG_SETMASK, &mask, NULL);
        execvp(*command, command);
        _exit(write(failures[1], &errno, sizeof errno) < 0 ? EXIT_CANNOT_RUN : 0);
    }
    if (child < 0)
        code = errno;
    close(failures[1]);
    bool failed = child < 0 || read(failures[0], &code, sizeof code) == sizeof code;
    close(failures[0]);
    int status = child < 0 ? 0 : wait_and_pass_on(child, &signals);
    /* A Ctrl-C that ended the command may still be pending here. A later one ends this process. */
    while (sigtimedwait(&signals, NULL, &(struct timespec){0}) > 0)
        ;
    sigprocmask(SIG_SETMASK, &mask, NULL);
    return failed ? fail_to_start(*command, code) : (struct ending){true, status};
}

void child_end_alike(struct ending ending)
{
    if (!WIFSIGNALED(ending.status))
        exit(WEXITSTATUS(ending.status));
    int number = WTERMSIG(ending.status);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0}); /* This core would replace the command's. */
    signal(number, SIG_DFL);
    raise(number);
    exit(128 + number);
}

char *child_output(const char *const *command)
{
    static char output[OUTPUT_MAX_BYTES];
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return format_string("%s", "");
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    pid_t child;
    bool started =
        posix_spawnp(&child, *command, &actions, NULL, (char *const *)command, environ) == 0;
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    size_t size = 0;
    for (ssize_t more; (more = read(ends[0], output + size, sizeof output - size)) > 0;)
        size += (size_t)more;
    close(ends[0]);
    if (started)
        waitpid(child, NULL, 0);
    return format_string("%.*s", (int)size, output);
}
