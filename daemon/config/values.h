/* The kinds of value that an option can take, each with the type of its field. The field of an
 * option that is not given, and has no default, is zero or NULL. For any other kind, write a struct
 * value_type beside the option. */
#pragma once

#include "daemon/config/options.h"

extern const struct value_type value_switch;      /* bool */
extern const struct value_type value_unsigned;    /* unsigned, from the row's min to its max */
extern const struct value_type value_uint64;      /* uint64_t, in that range too */
extern const struct value_type value_duration;    /* int64_t milliseconds, above 0 */
extern const struct value_type value_lifetime;    /* int64_t milliseconds, or 0 for "never" */
extern const struct value_type value_archive;     /* int64_t milliseconds, or 0 for "off" */
extern const struct value_type value_size;        /* uint64_t bytes */
extern const struct value_type value_history;     /* struct tiers */
extern const struct value_type value_patterns;    /* struct config_patterns */
extern const struct value_type value_port;        /* struct port */
extern const struct value_type value_port_or_off; /* struct port, which may be "off" */
extern const struct value_type value_path;        /* char * */
extern const struct value_type value_name;        /* char *, of ASCII letters, digits and . _ - : */
extern const struct value_type value_fold;        /* const struct fold * */
extern const struct value_type value_hosts;       /* struct config_patterns, in lower case */

/* Whether a node or a cluster may have this name, which goes into paths and log lines. */
bool name_check(const char *name, struct error *error);
