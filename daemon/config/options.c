#include "daemon/config/options.h"

#include <stdio.h>

#include "daemon/config/config.h"
#include "daemon/config/values.h"

#define FIELD(kind, field) .type = &value_##kind, .offset = offsetof(struct config, field)

static const char one_start[] =
    "it is a decision for one start, and here it would hold for every restart";
static const char launched[] = "only welford-launch gives it";
static const char an_action[] = "it is an action, not a setting";

/* clang-format off */
static const struct config_option rows[] = {
    {"state-dir", "DIR", "the state folder, with a subfolder a node",
     FIELD(path, state_dir)},
    {"node", "NAME", "name this host, in place of its short host name",
     FIELD(name, node), .is_not_compared = true},
    {"threads", "N", "workers a rank",
     FIELD(unsigned, threads), .by_default = "1", .min = 1, .max = 256},
    {"max-connections", "N", "the most clients at once",
     FIELD(unsigned, max_connections), .by_default = "10000", .min = 1, .max = 1000000},
    {"history-memory", "SIZE", "for recent history, on a node that is no keeper",
     FIELD(size, history_bytes), .by_default = "42MB"},
    {"archive-size", "SIZE", "the most disk that the archive takes on a keeper",
     FIELD(size, archive_bytes), .by_default = "10GB", .min = 4096},
    {"fold", "NAME", "auto, avx512, avx2, neon or portable",
     FIELD(fold, fold), .by_default = "auto"},
    {"tag-by-node", "PATTERN", "tag matching names with node= this node; repeatable",
     FIELD(patterns, tag_by_node), .repeatable = true},
    {"quantiles", "PATTERN", "keep quantiles of matching names; repeatable",
     FIELD(patterns, quantiles), .repeatable = true},
    {"no-quantiles", "PATTERN", "keep none of matching names; repeatable",
     FIELD(patterns, no_quantiles), .repeatable = true},
    {"cumulative", "PATTERN", "untyped names that are running totals; repeatable",
     FIELD(patterns, cumulative), .repeatable = true},

    {"tls-cert", "FILE", "speak only TLS, native and HTTP, with this PEM chain",
     FIELD(path, tls_cert), .heading = "Access to each node"},
    {"tls-key", "FILE", "the certificate's private key, in PEM",
     FIELD(path, tls_key), .is_not_compared = true},
    {"tokens", "FILE", "ask for a token: lines of read, push or admin and one",
     FIELD(path, tokens_file)},
    {"tree-key", "FILE", "the secret by which the nodes know each other",
     FIELD(path, tree_key_file)},
    {"trusted-network", NULL, "listen off loopback without TLS and tokens",
     FIELD(switch, trusted_network)},

    {"cluster", "NAME", "refuse clients that name another cluster",
     FIELD(name, cluster), .by_default = "default",
     .heading = "The whole cluster (only rank 0's values count)"},
    {"interval", "DURATION", "the time between rounds, such as 50ms",
     FIELD(duration, interval_ms), .by_default = "1s"},
    {"stall-timeout", "DURATION", "end the job if a round is stuck this long",
     FIELD(duration, stall_timeout_ms), .by_default = "30s"},
    {"history", "SPEC", "the buckets that windows merge, or off",
     FIELD(history, history), .by_default = "6x10s,10x1m,12x5m"},
    {"archive", "DURATION", "how far back the keepers' disks reach, or off",
     FIELD(archive, archive_ms), .by_default = "30d"},
    {"expire", "DURATION", "drop a series with no sample for this long",
     FIELD(lifetime, expire_ms), .by_default = "never"},
    {"expire-jobs", "DURATION", "the same, for the series of MPI programs",
     FIELD(lifetime, expire_jobs_ms), .by_default = "1h"},
    {"max-series", "N", "refuse new series past this many",
     FIELD(uint64, max_series), .by_default = "250000", .min = 1, .max = 1000000000},
    {"hostfile", "FILE", "expect a node on each host of this Open MPI hostfile",
     FIELD(path, hostfile), .is_not_compared = true},

    {"take-over", NULL, "start without the last root's store",
     FIELD(switch, take_over), .flag_only = one_start, .heading = "Only on the command line"},
    {"accept-loss", NULL, "with --take-over: start although no keeper is left",
     FIELD(switch, accept_loss), .flag_only = one_start},
    {"restore", "FILE", "set the stores aside, and start from this backup",
     FIELD(path, restore), .flag_only = one_start},
    {"check-backup", "FILE", "check that a backup is whole, describe it, and exit",
     FIELD(path, check_backup), .flag_only = an_action},
    {"config", "FILE", "read KEY = VALUE lines; a flag overrides its key",
     FIELD(path, file), .flag_only = "one config file cannot include another"},
    {"check-config", NULL, "check the settings, print them, and exit",
     FIELD(switch, check), .flag_only = an_action},
    {"help", NULL, "print this, and exit",
     FIELD(switch, help), .flag_only = an_action},
    {"version", NULL, "print the version, and exit",
     FIELD(switch, version), .flag_only = an_action},
    {"versions", NULL, "print it and that of the tree's protocol, and exit",
     FIELD(switch, versions), .flag_only = an_action},

    {"launcher", "SOCKET", "outlive jobs, whose relays connect to this socket",
     FIELD(path, launcher), .flag_only = launched, .heading = "Given by welford-launch"},
    {"relay", "SOCKET", "be the relay of the node that has this socket",
     FIELD(path, relay), .flag_only = launched},
    {"replace-voter", "NAME", "with --relay: choose another voter in place of this one",
     FIELD(name, replace_voter), .flag_only = launched},
    {"warnings", "FILE", "show this file's text in status, as this host's warning",
     FIELD(path, warnings_file), .flag_only = launched},
    {"restored-as", "ID,MS,NAME[,late]", "set the stores aside, and begin in this restored cluster",
     FIELD(path, restored_as), .flag_only = launched},
    {0},
};
/* clang-format on */

const struct option_table node_options = {.rows = rows};

const struct config_option *option_find(const struct config_option *options, struct text name)
{
    for (const struct config_option *option = options; option->name; option++) {
        if (text_equal(name, text_of(option->name)))
            return option;
    }
    return NULL;
}

void options_print_help(const struct config_option *options)
{
    puts("Usage: [mpirun ...] welfordd [FLAG]...\n"
         "Keeps the cluster-wide count, mean and variance of metric streams.\n"
         "Ranks that share a host add their rank on that host to each port.\n\n"
         "Each node:");
    for (const struct config_option *option = options; option->name; option++) {
        if (option->heading)
            printf("\n%s:\n", option->heading);
        char flag[64];
        snprintf(flag, sizeof flag, "--%s %s", option->name,
                 option->argument ? option->argument : "");
        printf("  %-26s %s", flag, option->help);
        if (option->by_default)
            printf(" [%s]", option->by_default);
        putchar('\n');
    }
    puts("\nDefaults are in brackets. SIGUSR1, to mpirun or to any rank, drains the cluster.\n"
         "SIGHUP to a rank, or SIGUSR2 to mpirun, reads the tokens and the certificate again.");
}
