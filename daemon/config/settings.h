/* What the user wrote, before its values are parsed, and the two places where it is written. */
#pragma once

#include "daemon/config/config.h"

struct setting {
    const struct config_option *option;
    char *value;   /* owned by the list; "on" for a switch given as a flag */
    unsigned line; /* in the config file; 0 for a flag */
};

typedef VEC(struct setting) settings_t;

/* Both take the names in `options`, and append to `settings` in the order written. */
bool flags_read(int argc, char **argv, const struct config_option *options, settings_t *settings,
                struct error *error);
bool file_read(const char *path, const struct config_option *options, settings_t *settings,
               struct error *error);

/* Whether a setting counts: flags override the file, and the last flag overrides the others. */
bool setting_is_in_force(const settings_t *settings, const struct setting *setting);

/* Fills the config's `compared`, once the settings are applied. */
void compared_list(struct config *config, const settings_t *settings);
