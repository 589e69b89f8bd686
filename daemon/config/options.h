/* The options, which the flags, the config file and --help all follow. The node's own are rows in
 * options.c, with fields in struct config. Each protocol brings a table and a struct of its own. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "proto/address.h"
#include "proto/error.h"
#include "proto/text.h"

#define VALUE_TEXT_SIZE 96

struct config_option;

struct value_type {
    bool (*parse)(const struct config_option *option, const char *text, void *field,
                  struct error *error);
    void (*free)(void *field); /* NULL if the field owns nothing */
    /* Writes what hosts compare of the field. If NULL, they compare the text that was given. */
    void (*describe)(const void *field, char out[VALUE_TEXT_SIZE]);
};

struct config_option {
    const char *name;
    const char *argument; /* as --help names it; NULL for a switch */
    const char *help;
    const struct value_type *type; /* one of values.h */
    size_t offset;                 /* of its field, in the struct that its table fills */
    const char *by_default;        /* the default, as a user would write it; or NULL */
    uint64_t min, max;             /* the range of a whole number; a size has only `min` */
    bool repeatable;               /* each value is parsed, not only the last */
    bool is_not_compared;          /* a status does not say where hosts differ in it */
    const char *flag_only;         /* why a config file may not set it; or NULL */
    const char *heading;           /* starts a group in --help */

    /* config_read sets these two, in its own copy of the row. */
    const struct option_table *table;
    void *field;
};

/* A protocol's options. */
struct option_table {
    const char *title;                /* the protocol's name, as messages write it */
    const struct config_option *rows; /* the last has no name */
    size_t settings_size;             /* the size of the struct that they fill */
    /* Whether the protocol speaks TLS and checks tokens. If not, its port may be off loopback only
     * with --trusted-network. */
    bool is_securable;
    /* Optional: checks the settings together, once all are read. */
    bool (*check)(const void *settings, struct error *error);
};

/* Where a protocol listens. */
struct port {
    struct address address; /* with the port 0 if it is off */
    const struct config_option *option;
};

extern const struct option_table node_options;

/* Both take rows that end with one that has no name. option_find returns NULL unless `name` is the
 * whole name of an option. */
const struct config_option *option_find(const struct config_option *options, struct text name);
void options_print_help(const struct config_option *options);
