/* The hosts in an Open MPI hostfile, which may also have ranges, named as their nodes name
 * themselves. */
#pragma once

#include "daemon/config/config.h"

/* Fills `hosts` and `logins` in the file's order, each host once. "localhost" and its addresses
 * become `self`. The caller frees both with hosts_free, also after a failure. */
bool hostfile_read(const char *path, const char *self, config_names *hosts, config_names *logins,
                   struct error *error);
void hosts_free(config_names *hosts);

/* Cuts the domain off a host name. An IP address stays whole. */
void host_shorten(char *host);
