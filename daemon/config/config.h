/* welfordd's settings, from its flags and from the file that --config names. */
#pragma once

#include "daemon/base/alloc.h"
#include "daemon/config/identity.h"
#include "daemon/config/tokens.h"
#include "daemon/series/pattern.h"
#include "daemon/series/tiers.h"
#include "daemon/stats/fold.h"
#include "daemon/statsd/parser/signs.h"
#include "proto/address.h"

#define CONFIG_NAME_MAX_BYTES 200 /* of a node or a cluster */

/* Names, with a NULL at `count` once there is one. */
typedef VEC(char *) config_names;

struct config_patterns {
    VEC(struct pattern) list;
    struct arena arena;
};

struct config {
    struct address listen;
    struct address http, statsd; /* port 0: off */
    struct config_patterns http_hosts;
    enum gauge_signs statsd_signed_gauges;
    char *state_dir; /* NULL: memory only */
    char *node;      /* the short host name, unless --node gave another */
    unsigned threads, max_connections;
    const struct fold *fold;
    struct config_patterns tag_by_node;

    char *tls_cert, *tls_key, *tokens_file; /* NULL: none */
    struct identity identity;               /* from the first two */
    tokens_t tokens;                        /* from the third */
    bool trusted_network;

    /* Only the root's count. */
    char *cluster;
    int64_t interval_ms, stall_timeout_ms;
    struct tiers history;
    uint64_t max_series;
    int64_t expire_ms; /* 0: never */
    char *hostfile;
    config_names expected_hosts; /* the short names in --hostfile, each once */
    config_names logins;         /* for each of those, "[USER@]HOST" and any " port N" */
    bool take_over, accept_loss;

    char *launcher; /* the head's node name, under welford-launch; otherwise NULL */

    /* What config_read acts on by itself. */
    char *file;
    bool check, help, version;
};

enum config_outcome {
    CONFIG_RUN,
    CONFIG_DONE, /* it answered --help, --version or --check-config */
    CONFIG_BAD,
};

/* A flag overrides the file. Call config_free after any outcome. */
enum config_outcome config_read(struct config *config, int argc, char **argv, struct error *error);
void config_free(struct config *config);
