/* welfordd: one node of a Welford cluster, or a relay for one. */
#include <malloc.h>
#include <signal.h>

#include "daemon/app/life.h"
#include "daemon/app/protocols.h"
#include "daemon/base/log.h"
#include "daemon/base/system.h"
#include "daemon/series/index.h"
#include "daemon/transport/relay.h"

#define EXIT_USAGE 2

static int run(const struct config *config)
{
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
    /* All threads share one heap. A delta passes from thread to thread, and so each step can reuse
     * the memory that the step before it freed. */
    mallopt(M_ARENA_MAX, 1);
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
