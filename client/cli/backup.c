/* welford backup */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/cli/command.h"
#include "client/cli/figure.h"
#include "client/cli/output.h"

#define PROGRESS_EVERY_MS 500

static bool allow_stale;

static const struct option options[] = {
    {"stale", 0, NULL, "take the node's last epoch, and wait for no round", .flag = &allow_stale},
    {0},
};

/* The bytes go to a draft beside the file, which takes the file's name once it is whole. */
static char draft[PATH_MAX];

struct saving {
    FILE *file;
    bool json, is_complete;
    int failure; /* the errno of a write, or 0 */
    uint64_t bytes, series;
    int64_t progress_ms; /* when to show the progress next */
};

static void remove_draft(int number)
{
    unlink(draft);
    signal(number, SIG_DFL);
    raise(number);
}

static FILE *open_draft(const char *path)
{
    errno = ENAMETOOLONG;
    if (snprintf(draft, sizeof draft, "%s.part-XXXXXX", path) >= (int)sizeof draft)
        return NULL;
    signal(SIGXFSZ, SIG_IGN); /* a file size limit is a full disk */
    const int endings[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < sizeof endings / sizeof *endings; i++)
        if (signal(endings[i], remove_draft) == SIG_IGN)
            signal(endings[i], SIG_IGN);
    int descriptor = mkstemp(draft); /* last, so that no signal can leave it behind */
    return descriptor < 0 ? NULL : fdopen(descriptor, "w");
}

/* Returns an errno, or 0. */
static int keep_draft(FILE *file, const char *path)
{
    if (fsync(fileno(file)) != 0 || rename(draft, path) != 0)
        return errno;
    int folder = open(dirname(draft), O_RDONLY | O_DIRECTORY);
    int failure = folder >= 0 && fsync(folder) != 0 ? errno : 0;
    if (folder >= 0)
        close(folder);
    return failure;
}

/* A backup with an archive can take minutes. */
static void show_progress(struct saving *saving)
{
    if (clock_now_ms() < saving->progress_ms)
        return;
    saving->progress_ms = clock_now_ms() + PROGRESS_EVERY_MS;
    if (isatty(STDERR_FILENO))
        output_progress("%s so far", figure_bytes((double)saving->bytes, FIGURE));
}

static void describe(const struct saving *saving, const Welford__Coverage *coverage)
{
    if (saving->json) {
        json_put_coverage(output_json(), coverage);
        json_put_bool(output_json(), "no_keeper", coverage->no_keeper);
        json_put_gaps(output_json(), coverage->gaps, coverage->n_gaps);
        return;
    }
    FILE *out = saving->file == stdout ? stderr : stdout;
    output_coverage(out, coverage);
    if (coverage->no_keeper)
        fputs("CLIPPED: no keeper is in reach, so this has all totals, but only the history that "
              "the node itself holds.\n",
              out);
    else
        output_gaps(out, coverage->gaps, coverage->n_gaps);
}

static bool take_page(const Welford__Reply *reply, void *context)
{
    struct saving *saving = context;
    if (reply->body_case != WELFORD__REPLY__BODY_BACKUP)
        return false;
    const Welford__BackupPage *page = reply->backup;
    if (page->coverage)
        describe(saving, page->coverage);
    if (fwrite(page->data.data, 1, page->data.len, saving->file) != page->data.len ||
        fflush(saving->file) != 0)
        saving->failure = errno;
    saving->series += page->series;
    saving->bytes += page->data.len;
    saving->is_complete = !page->more;
    show_progress(saving);
    return !saving->failure;
}

static enum exit_status fetch(const struct invocation *invocation, struct saving *saving,
                              struct error *error)
{
    Welford__Backup backup = WELFORD__BACKUP__INIT;
    backup.fresh = !allow_stale;
    Welford__Request request = WELFORD__REQUEST__INIT;
    request.body_case = WELFORD__REQUEST__BODY_BACKUP;
    request.backup = &backup;
    saving->progress_ms = clock_now_ms() + PROGRESS_EVERY_MS;
    enum exit_status status = command_ask(invocation, &request, take_page, saving, error);
    output_end_progress();
    if (status == EXIT_NO_ANSWER && error->reason == REASON(TIMED_OUT) && backup.fresh &&
        saving->bytes == 0)
        error_prefix(error, "no fresh epoch came; --stale takes the node's last one");
    bool is_cut = status == EXIT_DONE && !saving->is_complete && !saving->failure;
    return is_cut ? command_unexpected_reply(error) : status;
}

static enum exit_status fail_to_write(const char *name, int failure, struct error *error)
{
    error_format(error, REASON(FAILED), "write %s: %s", TEXT_EXCERPT(text_of(name)),
                 strerror(failure));
    return EXIT_REFUSED;
}

static enum exit_status save(const struct invocation *invocation, const char *name,
                             struct error *error)
{
    char target[PATH_MAX];
    const char *path = realpath(name, target) ? target : name;
    struct stat found;
    if (stat(name, &found) == 0 && !S_ISREG(found.st_mode))
        return usage_error(error, "%s is not a plain file; - is standard output",
                           TEXT_EXCERPT(text_of(name)));
    struct saving saving = {open_draft(path), .json = invocation->json};
    if (!saving.file)
        return fail_to_write(name, errno, error);
    enum exit_status status = fetch(invocation, &saving, error);
    if (status == EXIT_DONE && (saving.failure || (saving.failure = keep_draft(saving.file, path))))
        status = fail_to_write(name, saving.failure, error);
    fclose(saving.file);
    if (status != EXIT_DONE) {
        unlink(draft);
    } else if (invocation->json) {
        json_put_count(output_json(), "series", saving.series);
        json_put_count(output_json(), "bytes", saving.bytes);
    } else {
        printf("Saved %" PRIu64 " series, in %s.\n", saving.series,
               figure_bytes((double)saving.bytes, FIGURE));
    }
    return status;
}

static enum exit_status run(const struct invocation *invocation, struct error *error)
{
    const char *name = invocation->operands.count ? invocation->operands.items[0] : "";
    if (!*name)
        return usage_error(error, "name the file to write; - is standard output");
    if (strcmp(name, "-") != 0)
        return save(invocation, name, error);
    if (invocation->json || isatty(STDOUT_FILENO))
        return usage_error(error, "- needs standard output to be a pipe or a file, and no --json");
    struct saving saving = {.file = stdout};
    enum exit_status status = fetch(invocation, &saving, error);
    return saving.failure ? fail_to_write("the backup", saving.failure, error) : status;
}

const struct command backup_command = {
    .name = "backup",
    .summary = "save the whole cluster's statistics to a file",
    .usage = "Usage: welford backup FILE [--stale]\n\n"
             "Saves every series, with its history and the archive, as of one epoch that has\n"
             "all that was acknowledged before. The cluster goes on meanwhile. FILE is\n"
             "replaced only once the backup is whole; - is standard output. --timeout is for\n"
             "each part, so it suits any size. welford-launch --restore reads the file.\n",
    .examples = "  welford backup monday.welford\n"
                "  welford backup - | zstd >monday.welford.zst\n",
    .options = options,
    .max_operands = 1,
    .run = run,
};
