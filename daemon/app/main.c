/* welfordd: one node of a Welford cluster, or a relay for one. */
#include <inttypes.h>
#include <malloc.h>
#include <signal.h>

#include "daemon/app/life.h"
#include "daemon/app/protocols.h"
#include "daemon/app/reloader.h"
#include "daemon/base/log.h"
#include "daemon/base/system.h"
#include "daemon/host/sampler.h"
#include "daemon/series/index.h"
#include "daemon/store/backup.h"
#include "daemon/transport/relay.h"
#include "proto/json.h"

#define EXIT_USAGE 2

static bool check_backup(const char *path)
{
    struct backup backup;
    struct error error;
    bool is_whole = backup_read(&backup, path, NULL, &error);
    if (!is_whole)
        log_error("%s", error.text);
    else
        printf("The backup is whole. It has %" PRIu64 " series, as of %s.\n", backup.series_count,
               json_format_time(backup.epoch->unix_ms, (char[JSON_TIME_SIZE]){0}));
    if (is_whole && backup.archive_bytes > 0)
        printf("Its archive takes %.1f MB.\n", (double)backup.archive_bytes / 1e6);
    backup_free(&backup);
    return is_whole;
}

static int run(const struct config *config)
{
    if (config->check_backup)
        return check_backup(config->check_backup) ? EXIT_SUCCESS : EXIT_FAILURE;
    if (!fold_self_check(config->fold)) {
        log_error("the %s fold disagrees with the portable one on this CPU; use --fold portable",
                  config->fold->name);
        return EXIT_FAILURE;
    }
    random_fill(index_secret, sizeof index_secret);
    signal(SIGPIPE, SIG_IGN);
    return life_run(config);
}

int main(int argc, char **argv)
{
    reloader_block_signals();
    /* All threads share one heap. A delta passes from thread to thread, and so each step can reuse
     * the memory that the step before it freed. */
    mallopt(M_ARENA_MAX, 1);
    if (argc == 2 && strcmp(argv[0], HOST_SAMPLER_NAME) == 0)
        host_sampler_run(argv[1]);
    signal(SIGXFSZ, SIG_IGN); /* a file size limit is a full disk, not a crash */
    struct config config;
    struct error error;
    int status = EXIT_SUCCESS;
    enum config_outcome outcome = protocols_read_config(&config, argc, argv, &error);
    if (outcome == CONFIG_RUN) {
        status = config.relay ? relay_run(&config) : run(&config);
    } else if (outcome == CONFIG_BAD) {
        log_error("%s", error.text);
        status = EXIT_USAGE;
    }
    config_free(&config);
    return status;
}
