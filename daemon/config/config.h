/* welfordd's settings, from its flags and from the file that --config names. */
#pragma once

#include "daemon/base/alloc.h"
#include "daemon/config/identity.h"
#include "daemon/config/options.h"
#include "daemon/config/tokens.h"
#include "daemon/series/pattern.h"
#include "daemon/series/piece.h"
#include "daemon/series/tiers.h"
#include "daemon/stats/fold.h"

#define CONFIG_NAME_MAX_BYTES 200 /* of a node or a cluster */

/* A list of names. Unless it is empty, a NULL follows the last. */
typedef VEC(char *) config_names;

struct config_patterns {
    VEC(struct pattern) list;
    struct arena arena;
};

struct config {
    /* The protocols' rows, then the node's, then one with no name. */
    VEC(struct config_option) options;
    VEC(void *) protocol_settings;  /* in the order of the tables that config_read was given */
    VEC(Piece__Setting *) compared; /* the settings that a status compares with other hosts' */

    char *state_dir; /* NULL: memory only */
    char *node;      /* the short host name, unless --node gave another */
    unsigned threads, max_connections;
    uint64_t history_bytes, archive_bytes;
    const struct fold *fold;
    struct config_patterns tag_by_node, quantiles, no_quantiles, cumulative;

    char *tls_cert, *tls_key, *tokens_file, *tree_key_file; /* NULL: none */
    /* These two are as read at the start. The workers have the ones in force. */
    struct identity *identity;
    tokens_t tokens;
    bool trusted_network;

    /* These apply to the whole cluster, so only the root's values are used. */
    char *cluster;
    int64_t interval_ms, stall_timeout_ms;
    struct tiers history;
    int64_t archive_ms; /* 0: off */
    uint64_t max_series;
    int64_t expire_ms, expire_jobs_ms; /* 0: never */
    char *hostfile;
    config_names expected_hosts; /* the short names in --hostfile, each once */
    config_names logins;         /* for each of those, "[USER@]HOST" and any " port N" */
    bool take_over, accept_loss;
    char *restore, *check_backup; /* a backup's path, or NULL */

    /* Only welford-launch gives these. The first two name a node's socket, and make this process
     * that node or its relay. */
    char *launcher, *relay, *replace_voter, *restored_as, *warnings_file;

    /* config_read acts on these by itself. */
    char *file;
    bool check, help, version, versions;
};

enum config_outcome {
    CONFIG_RUN,
    CONFIG_DONE, /* it answered --help, --version or --check-config */
    CONFIG_BAD,
};

/* A flag overrides the file. `protocols` ends in NULL. Call config_free after any outcome. */
enum config_outcome config_read(struct config *config, const struct option_table *const *protocols,
                                int argc, char **argv, struct error *error);
void config_free(struct config *config);
