/* The URLs that --scrape gives, and the rule that each must be of the node's own host. */
#pragma once

#include <sys/socket.h>

#include "daemon/base/alloc.h"
#include "daemon/config/options.h"

#define TARGETS_MAX 16
#define TARGET_MAX_BYTES 2048

struct target {
    char *url;   /* whole, but for its user */
    char *user;  /* or NULL */
    char *shown; /* for logs and statuses: with no query, which may hold a token */
    char *tag;   /* its port, and its path unless that is /metrics; no two targets share it */
};

typedef VEC(struct target) targets_t;

extern const struct value_type value_targets; /* targets_t */

/* Whether a connection to this address would stay on this host. */
bool address_is_own(const struct sockaddr *address);
