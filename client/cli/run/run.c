/* welford run */
#include <errno.h>
#include <limits.h>
#include <time.h>
#include <unistd.h>

#include "client/cli/command.h"
#include "client/cli/output.h"
#include "client/cli/run/child.h"
#include "client/cli/run/forward.h"
#include "client/cli/run/report.h"
#include "client/mpi/names.h"
#include "proto/key.h"

#define LIBRARY "libwelford-mpi.so"
/* These bound how long a node that does not answer holds up the program. */
#define FIRST_TIMEOUT_MS 1000
#define FIRST_TRIES 2
#define JOB_MAX_BYTES 256

static const char *job, *output;

static const struct option options[] = {
    {"job", 0, "NAME", "the tag job (the scheduler's id, else a new name)", .string = &job},
    {"output", 'o', "FILE", "write the balance here, and not to standard error", .string = &output},
    {0},
};

/* The variables that the ranks need beside LD_PRELOAD, if they are set. */
static const char *const forwarded[] = {
    "ASAN_OPTIONS", "WELFORD_JOB",    "WELFORD_RUN",        "WELFORD_SERVER",   "WELFORD_CLUSTER",
    "WELFORD_TLS",  "WELFORD_TLS_CA", "WELFORD_TOKEN_FILE", "WELFORD_MPI_WARN",
};

static bool check_job(const char *name, struct error *error)
{
    const char *fault = !*name                         ? "is empty"
                        : strlen(name) > JOB_MAX_BYTES ? "is longer than 256 bytes"
                                                       : text_fault(text_of(name));
    return !fault || error_set(error, REASON(BAD_REQUEST), "the job's name \"%s\" %s",
                               TEXT_EXCERPT(text_of(name)), fault);
}

/* Returns a name for this run that no other is likely to have. */
static const char *new_name(void)
{
    static char name[48];
    time_t now = time(NULL);
    size_t size = strftime(name, sizeof name, "%Y%m%d-%H%M%S", localtime(&now));
    snprintf(name + size, sizeof name - size, "-%d", getpid());
    return name;
}

/* The library is in the same place beside the program in a build and in an install. */
static bool find_library(char path[PATH_MAX], struct error *error)
{
    char own[PATH_MAX] = "";
    if (!realpath("/proc/self/exe", own))
        return error_set(error, REASON(FAILED), "/proc/self/exe: %s", strerror(errno));
    char *expected =
        format_string("%.*s/../lib/welford/" LIBRARY, (int)(strrchr(own, '/') - own), own);
    bool found = realpath(expected, path) ||
                 error_set(error, REASON(FAILED), "%s: %s", expected, strerror(errno));
    free(expected);
    return found;
}

static void set_and_free(const char *name, char *value)
{
    setenv(name, value, true);
    free(value);
}

static void append_to(const char *name, const char *item)
{
    const char *before = FIRST_SET(name);
    set_and_free(name, format_string("%s%s%s", before ? before : "", before ? ":" : "", item));
}

/* A rank may run in another folder. Links stay, since a file is often replaced through one. */
static void set_path(const char *name, const char *given)
{
    const char *path = given ? given : FIRST_SET(name);
    char folder[PATH_MAX];
    if (path)
        set_and_free(name, *path == '/' || !getcwd(folder, sizeof folder)
                               ? format_string("%s", path)
                               : format_string("%s/%s", folder, path));
}

/* With no --server and no $WELFORD_SERVER, each rank uses its own host's node. */
static void export_connection(const struct invocation *invocation)
{
    if (invocation->servers.count > 0)
        set_and_free("WELFORD_SERVER", command_servers(invocation));
    if (invocation->cluster)
        setenv("WELFORD_CLUSTER", invocation->cluster, true);
    if (invocation->tls)
        setenv("WELFORD_TLS", "1", true);
    set_path("WELFORD_TLS_CA", invocation->tls_ca);
    set_path("WELFORD_TOKEN_FILE", invocation->token_file);
}

/* The library goes last, so that a sanitizer's runtime or another profiler keeps its place. */
static void preload(struct words *command, char *library)
{
    struct words names = {0};
    WORDS_ADD(&names, "LD_PRELOAD");
    if (strchr(library, ' ')) { /* which would split the path in LD_PRELOAD */
        char *slash = strrchr(library, '/');
        *slash = '\0';
        append_to("LD_LIBRARY_PATH", library);
        WORDS_ADD(&names, "LD_LIBRARY_PATH");
        library = slash + 1;
    }
    /* A program that is linked with ASan otherwise refuses to start after any preloaded library. */
    append_to("ASAN_OPTIONS", "verify_asan_link_order=0");
    for (size_t i = 0; i < sizeof forwarded / sizeof *forwarded; i++)
        if (FIRST_SET(forwarded[i]))
            WORDS_ADD(&names, "%s", forwarded[i]);
    forward_variables(command, &names, library);
    append_to("LD_PRELOAD", library);
    words_free(&names);
}

/* If the job has run before, as each step of a Slurm job has, this run gets a tag of its own.
 * Returns the status of asking a node for that. */
static welford_status name_run(struct balance *balance, welford *handle, int timeout_ms)
{
    struct welford_query query = WELFORD_QUERY_INIT;
    query.pattern = SERIES_COMPUTE;
    query.merge = true;
    welford_answer *answer = NULL;
    welford_status status = WELFORD_TIMED_OUT;
    for (int tries = 0; tries < FIRST_TRIES && status != WELFORD_OK; tries++)
        status = balance_ask_series(balance, handle, query, timeout_ms, &answer);
    if (status == WELFORD_OK && welford_answer_size(answer) > 0)
        balance->run = new_name();
    welford_answer_free(answer);
    setenv("WELFORD_JOB", balance->job, true);
    if (balance->run)
        setenv("WELFORD_RUN", balance->run, true);
    else
        unsetenv("WELFORD_RUN");
    return status;
}

/* After `has_warned`, it says nothing more of a node that is still away. */
static void print_balance(struct balance *balance, welford *handle, int timeout_ms, bool has_warned,
                          bool json, FILE *out)
{
    if (balance_ask(balance, handle, timeout_ms) != WELFORD_OK) {
        if (!has_warned)
            output_warn("cannot print the ranks' balance: %s", welford_error(handle));
    } else if (json) {
        report_print_json(balance, out);
    } else if (balance->count > 0) {
        report_print(balance, out);
    } else {
        output_warn("no rank of job %s reported: the program must call MPI_Init in a shared MPI "
                    "library, and its hosts must reach a node",
                    balance->job);
    }
    balance_free(balance);
}

static enum exit_status run(const struct invocation *invocation, struct error *error)
{
    if (invocation->program.count == 0)
        return usage_error(error,
                           "give the command to run, as in: welford run -- mpirun ./program");
    struct balance balance = {.job = job ? job : given_job_name() ? given_job_name() : new_name()};
    if (!check_job(balance.job, error))
        return EXIT_USAGE;
    FILE *out = output ? fopen(output, "we") : stderr;
    if (!out)
        return usage_error(error, "--output: %s: %s", output, strerror(errno));

    /* From here on, no failure keeps the program from running. */
    int timeout_ms = command_library_ms(invocation->timeout_ms);
    int first_ms = (int)earlier(invocation->timeout_ms, FIRST_TIMEOUT_MS);
    char library[PATH_MAX];
    struct words command = {0};
    for (size_t i = 0; i < invocation->program.count; i++)
        WORDS_ADD(&command, "%s", invocation->program.items[i]);
    welford *handle = NULL;
    bool reports =
        find_library(library, error) && command_open(invocation, &handle, error) == EXIT_DONE;
    welford_status asked = reports ? name_run(&balance, handle, first_ms) : WELFORD_INVALID;
    bool answered = asked == WELFORD_OK;
    if (!reports) {
        output_warn("the program runs without its ranks' times: %s", error->text);
    } else {
        if (!answered) {
            output_warn("%s, and the program runs all the same: %s",
                        asked == WELFORD_REFUSED ? "the node will not give the balance"
                                                 : "no node is in reach",
                        welford_error(handle));
            setenv("WELFORD_MPI_WARN", "none", false);
        }
        export_connection(invocation);
        preload(&command, library);
    }

    struct ending ending = child_run(command.items, invocation->ignored_sigpipe);
    if (reports && ending.started)
        print_balance(&balance, handle, answered ? timeout_ms : first_ms, !answered,
                      invocation->json, out);
    if (output && fclose(out) != 0)
        output_warn("--output: %s: %s", output, strerror(errno));
    welford_close(handle, 0);
    words_free(&command);
    child_end_alike(ending);
}

const struct command run_command = {
    .name = "run",
    .summary = "run an MPI program, and find the rank that holds up the others",
    .usage = "Usage: welford run [--job NAME] [--output FILE] -- COMMAND [ARGUMENT]...\n\n"
             "Runs mpirun or srun with a library that times each rank inside and outside MPI,\n"
             "as the series " SERIES_WAIT " and " SERIES_COMPUTE ". The program needs no change.\n"
             "Each rank reports to its own host's node, unless a server is given. At the end\n"
             "the ranks' balance goes to standard error, also with --json.\n",
    .examples = "  welford run -- mpirun -np 64 lmp -in in.melt\n"
                "  welford run --job melt -- srun ./simulate\n"
                "  welford compare " SERIES_COMPUTE " --by rank -t job=melt --window 5m\n",
    .options = options,
    .takes_program = true,
    .run = run,
};
