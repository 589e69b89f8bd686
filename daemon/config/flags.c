#include <getopt.h>

#include "daemon/config/settings.h"

static struct option *getopt_table(const struct config_option *options)
{
    VEC(struct option) table = {0};
    for (const struct config_option *option = options; option->name; option++) {
        int argument = option->argument ? required_argument : no_argument;
        vec_push(&table, (struct option){option->name, argument, NULL, 0});
    }
    vec_push(&table, (struct option){0});
    return table.at;
}

/* getopt_long takes abbreviations, which a later flag would make ambiguous. This does not. */
static const struct config_option *option_of(const struct config_option *options, const char *word)
{
    if (strcmp(word, "-h") == 0)
        word = "--help";
    if (strncmp(word, "--", 2) != 0)
        return NULL;
    return option_find(options, (struct text){word + 2, strcspn(word + 2, "=")});
}

static bool read_flag(int argc, char **argv, const struct config_option *options,
                      const struct option *table, settings_t *settings, struct error *error)
{
    const char *word = argv[optind];
    const struct config_option *option = option_of(options, word);
    if (!option)
        return error_set(error, REASON(BAD_REQUEST), "%s \"%s\"; see welfordd --help",
                         word[0] == '-' ? "unknown flag" : "unexpected argument",
                         TEXT_EXCERPT(text_of(word)));
    int code = getopt_long(argc, argv, "+:h", table, NULL);
    if (code == '?')
        return error_set(error, REASON(BAD_REQUEST), "--%s takes no value", option->name);
    /* In `--state-dir $UNSET --take-over`, the second flag is not meant as a folder. */
    if (code == ':' || (option->argument && strncmp(optarg, "--", 2) == 0))
        return error_set(error, REASON(BAD_REQUEST), "--%s needs a value: --%s %s", option->name,
                         option->name, option->argument);
    char *value = must_copy_string(option->argument ? optarg : "on");
    vec_push(settings, (struct setting){option, value, 0});
    return true;
}

bool flags_read(int argc, char **argv, const struct config_option *options, settings_t *settings,
                struct error *error)
{
    struct option *table = getopt_table(options);
    bool ok = true;
    for (optind = 1; ok && optind < argc;)
        ok = read_flag(argc, argv, options, table, settings, error);
    free(table);
    return ok;
}
