/* The table of options, which the flags, the config file and --help all follow. A new option is a
 * row in options.c and a field in struct config. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "proto/error.h"
#include "proto/text.h"

struct config_option;

struct value_type {
    bool (*parse)(const struct config_option *option, const char *text, void *field,
                  struct error *error);
    void (*free)(void *field); /* NULL if the field owns nothing */
};

struct config_option {
    const char *name;
    const char *argument; /* as --help names it; NULL for a switch */
    const char *help;
    const struct value_type *type;
    size_t offset;         /* of its field in struct config */
    const char *fallback;  /* the default, as a user would write it; or NULL */
    uint64_t min, max;     /* of a whole number */
    bool repeatable;       /* each value is parsed, not only the last */
    const char *flag_only; /* why a config file may not set it; or NULL */
    const char *heading;   /* starts a group in --help */
};

/* Ends with a row that has no name. */
extern const struct config_option config_options[];

/* NULL unless `name` is the whole name of an option. */
const struct config_option *option_find(struct text name);

void options_print_help(void);
