/* The config file. inih splits each line; keys, quotes and trailing comments are read here. */
#include <ctype.h>
#include <ini.h>

#include "daemon/config/lines.h"
#include "daemon/config/settings.h"
#include "proto/token.h"

#define LINE_MAX_BYTES 8192

struct reading {
    const struct config_option *options;
    settings_t *settings;
    unsigned line;
    bool ok;
    struct error *error;
};

/* Takes "max-series", "--max-series", "max_series" and "MAX_SERIES" alike. */
static const struct config_option *option_of(const struct config_option *options, const char *key)
{
    char *name = must_copy_string(strncmp(key, "--", 2) == 0 ? key + 2 : key);
    for (char *at = name; *at; at++)
        *at = (char)(*at == '_' ? '-' : tolower((unsigned char)*at));
    const struct config_option *option = option_find(options, text_of(name));
    free(name);
    return option;
}

/* Whether only a comment follows, if anything. A # within a word is part of the word. */
static bool at_end(const char *at)
{
    size_t spaces = strspn(at, " \t");
    return !at[spaces] || (spaces > 0 && strchr("#;", at[spaces]));
}

/* The value without its quotes or its comment; NULL if its quotes do not enclose it. */
static char *copy_value(const char *raw)
{
    const char *end = raw;
    if (*raw == '"' || *raw == '\'') {
        end = strchr(raw + 1, *raw);
        if (!end || !at_end(end + 1))
            return NULL;
        raw++;
    } else if (*raw != '#' && *raw != ';') {
        while (!at_end(end))
            end++;
    }
    char *value = must_copy_string(raw);
    value[end - raw] = '\0';
    return value;
}

static bool may_set(const settings_t *settings, const struct config_option *option,
                    struct error *error)
{
    if (option->flag_only)
        return error_set(error, REASON(BAD_REQUEST),
                         "%s cannot be in a config file: %s. Give --%s on the command line",
                         option->name, option->flag_only, option->name);
    for (size_t i = 0; i < settings->count && !option->repeatable; i++) {
        if (settings->at[i].option == option && settings->at[i].line)
            return error_set(error, REASON(BAD_REQUEST), "%s is already set on line %u",
                             option->name, settings->at[i].line);
    }
    return true;
}

/* Text pasted from a web page has these, and at the start of a path they would pass unseen. */
static const char *lookalike_in(const char *key, const char *raw)
{
    if (strstr(key, "\u00a0") || strncmp(raw, "\u00a0", 2) == 0)
        return "a no-break space";
    if (strncmp(raw, "\u201c", 3) == 0 || strncmp(raw, "\u2018", 3) == 0)
        return "a typographic quote";
    return NULL;
}

static bool add_setting(struct reading *reading, const char *key, const char *raw)
{
    struct error *error = reading->error;
    const struct config_option *option = option_of(reading->options, key);
    if (option && !may_set(reading->settings, option, error))
        return false;
    if (!raw || strpbrk(key, " \t"))
        return error_set(error, REASON(BAD_REQUEST), "expected KEY = VALUE, not \"%s\"",
                         TEXT_EXCERPT(token_hide(text_of(key))));
    const char *lookalike = lookalike_in(key, raw);
    if (lookalike)
        return error_set(error, REASON(BAD_REQUEST), "the line has %s: type a plain one",
                         lookalike);
    if (!option)
        return error_set(error, REASON(BAD_REQUEST),
                         "unknown key \"%s\"; the keys are the flags in welfordd --help",
                         TEXT_EXCERPT(token_hide(text_of(key))));
    char *value = copy_value(raw);
    if (!value)
        return error_set(error, REASON(BAD_REQUEST), "%s: the quotes do not enclose the value %s",
                         option->name, TEXT_EXCERPT(text_of(raw)));
    vec_push(reading->settings, (struct setting){option, value, reading->line});
    return true;
}

static int on_pair(void *context, const char *section, const char *key, const char *raw)
{
    (void)section;
    struct reading *reading = context;
    reading->ok = add_setting(reading, key, raw);
    return reading->ok;
}

static bool on_line(void *context, char *line, unsigned number, struct error *error)
{
    static const char section[] = "[welfordd]";
    if (*line == '#' || *line == ';')
        return true;
    if (*line == '[')
        return (strncmp(line, section, strlen(section)) == 0 && at_end(line + strlen(section))) ||
               error_set(error, REASON(BAD_REQUEST), "the only section is %s, not %s", section,
                         TEXT_EXCERPT(text_of(line)));
    /* inih would read the rest of a longer line as a line of its own. */
    if (strlen(line) > LINE_MAX_BYTES)
        return error_set(error, REASON(BAD_REQUEST), "the line is over %d bytes", LINE_MAX_BYTES);
    struct reading *reading = context;
    reading->line = number;
    if (ini_parse_string(line, on_pair, reading) != 0 && reading->ok)
        return error_set(error, REASON(BAD_REQUEST), "expected KEY = VALUE");
    return reading->ok;
}

bool file_read(const char *path, const struct config_option *options, settings_t *settings,
               struct error *error)
{
    ini_max_line = LINE_MAX_BYTES + 3;
    ini_allow_no_value = true;
    ini_allow_inline_comments = false; /* it would find them inside quotes too */
    struct reading reading = {options, settings, 0, true, error};
    return lines_read(path, on_line, &reading, error);
}
