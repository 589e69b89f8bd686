#include "client/cli/run/forward.h"

#include <stdlib.h>

#include "client/cli/run/child.h"
#include "proto/text.h"

#define ENV_LIST "mca_base_env_list"

struct forwarding {
    struct words *command;
    size_t launcher; /* its place in the command, which may start with `time` or the like */
    const struct words *names;
    const char *library;
};

static bool starts_with(const char *text, const char *prefix)
{
    return text_opens_with(text_of(text), prefix);
}

static bool is_word(const struct words *words, size_t at, const char *word)
{
    return at < words->count && strcmp(words->items[at], word) == 0;
}

/* Whether `item` is NAME or NAME=VALUE. */
static bool is_about(const char *item, const char *name)
{
    return starts_with(item, name) && (item[strlen(name)] == '=' || !item[strlen(name)]);
}

static void add_library_to_preloads(struct words *words, const char *library)
{
    for (size_t i = 0; i < words->count; i++)
        if (starts_with(words->items[i], "LD_PRELOAD=") && !strstr(words->items[i], library))
            words_replace(words, i, format_string("%s:%s", words->items[i], library));
}

/* Adds the names to a list of NAME and NAME=VALUE. Returns a string to free. */
static char *extend_list(const struct forwarding *forwarding, const char *list, char separator)
{
    struct words items = words_split(list, separator);
    add_library_to_preloads(&items, forwarding->library);
    for (char **name = forwarding->names->items; *name; name++) {
        bool is_listed = false;
        for (size_t i = 0; i < items.count; i++)
            is_listed |= is_about(items.items[i], *name);
        if (is_listed)
            continue;
        /* Given only a name, Open MPI 4 takes a value that has a = for another NAME=VALUE. */
        const char *value = getenv(*name);
        if (value && strchr(value, '=') && !strchr(value, separator))
            WORDS_ADD(&items, "%s=%s", *name, value);
        else
            WORDS_ADD(&items, "%s", *name);
    }
    char *extended = words_join(&items, separator);
    words_free(&items);
    return extended;
}

/* ---- Slurm ---- */

/* srun passes on everything, unless it is given a list without ALL. Returns a string to free. */
static char *extend_export(const struct forwarding *forwarding, const char *list)
{
    if (strcasecmp(list, "ALL") == 0)
        return format_string("%s", list);
    return extend_list(forwarding, strcasecmp(list, "NONE") == 0 ? "" : list, ',');
}

static void forward_by_srun(const struct forwarding *forwarding)
{
    struct words *command = forwarding->command;
    const char *list = getenv("SLURM_EXPORT_ENV");
    if (list && *list) {
        char *extended = extend_export(forwarding, list);
        setenv("SLURM_EXPORT_ENV", extended, true);
        free(extended);
    }
    /* Past a word that is neither an option nor its value, the options are the program's. */
    for (size_t i = forwarding->launcher + 1; i < command->count; i++) {
        const char *word = command->items[i], *before = command->items[i - 1];
        if (is_word(command, i - 1, "--export")) {
            words_replace(command, i, extend_export(forwarding, word));
        } else if (starts_with(word, "--export=")) {
            char *extended = extend_export(forwarding, strchr(word, '=') + 1);
            words_replace(command, i, format_string("--export=%s", extended));
            free(extended);
        } else if (*word != '-' && (*before != '-' || strchr(before, '=') ||
                                    (before[1] != '-' && strlen(before) > 2))) {
            break;
        }
    }
}

/* ---- Open MPI ---- */

/* Only these names are run to ask for their version. A user's mpirun.sh would start its job. */
static bool is_named_as_mpirun(const char *name)
{
    static const char *const names[] = {"mpirun",          "mpiexec", "mpirun.openmpi",
                                        "mpiexec.openmpi", "orterun", NULL};
    for (const char *const *known = names; *known; known++)
        if (strcmp(name, *known) == 0)
            return true;
    return false;
}

/* MPICH's launcher has the same names. It has no -x, and passes on everything by itself. */
static bool is_of_open_mpi(const char *launcher)
{
    char *version = child_output((const char *[]){launcher, "--version", NULL});
    bool is_open_mpi = strstr(version, "(Open MPI)") || strstr(version, "(OpenRTE)");
    free(version);
    return is_open_mpi;
}

/* Returns Open MPI's settings from its files and the environment, as a string to free. Looking for
 * no plug-ins saves most of the time. */
static char *read_settings(const char *launcher)
{
    const char *slash = strrchr(launcher, '/');
    char *info = format_string("%.*sompi_info", slash ? (int)(slash + 1 - launcher) : 0, launcher);
    char *settings = child_output(
        (const char *[]){"env", "OMPI_MCA_mca_base_component_path=/dev/null", info, "--param",
                         "mca", "base", "--level", "9", "--parsable", NULL});
    free(info);
    return settings;
}

/* Returns a string to free. ompi_info puts quotes around a value that has a colon. */
static char *setting_of(const char *settings, const char *name)
{
    char *key = format_string(":%s:value:", name);
    const char *line = strstr(settings, key), *value = line ? line + strlen(key) : "";
    free(key);
    int size = (int)strcspn(value, "\n"), quotes = size > 1 && *value == '"';
    return format_string("%.*s", size - 2 * quotes, value + quotes);
}

/* Returns the place in the command of the value of `--mca name`, or 0. */
static size_t find_setting(const struct forwarding *forwarding, const char *name)
{
    const struct words *command = forwarding->command;
    for (size_t i = forwarding->launcher + 1; i + 2 < command->count; i++)
        if (*command->items[i] == '-' && strstr(command->items[i], "mca") &&
            is_word(command, i + 1, name))
            return i + 2;
    return 0;
}

/* mpirun refuses -x if it also has a list of variables. Returns whether it has one. */
static bool forward_by_list(const struct forwarding *forwarding)
{
    char **words = forwarding->command->items;
    char *settings = read_settings(words[forwarding->launcher]);
    char *list = setting_of(settings, ENV_LIST);
    char *delimiter = setting_of(settings, ENV_LIST "_delimiter");
    size_t list_at = find_setting(forwarding, ENV_LIST);
    size_t delimiter_at = find_setting(forwarding, ENV_LIST "_delimiter");
    const char *separator = delimiter_at ? words[delimiter_at] : *delimiter ? delimiter : ";";
    char *extended = extend_list(forwarding, list_at ? words[list_at] : list, *separator);
    bool has_list = list_at || *list;
    if (list_at)
        words_replace(forwarding->command, list_at, format_string("%s", extended));
    else if (has_list)
        setenv("OMPI_MCA_" ENV_LIST, extended, true);
    free(extended);
    free(delimiter);
    free(list);
    free(settings);
    return has_list;
}

/* Whether the part of the command from `at` to the next colon has -x for this variable. */
static bool is_exported(const struct words *command, size_t at, const char *name)
{
    for (; at + 1 < command->count && !is_word(command, at, ":"); at++)
        if (is_word(command, at, "-x") && is_about(command->items[at + 1], name))
            return true;
    return false;
}

/* A colon starts another program, which needs options of its own. */
static void forward_by_options(const struct forwarding *forwarding)
{
    struct words *command = forwarding->command;
    for (size_t i = forwarding->launcher; i + 1 < command->count; i++) {
        if (i > forwarding->launcher && !is_word(command, i, ":"))
            continue;
        for (char **name = forwarding->names->items; *name; name++) {
            if (!is_exported(command, i + 1, *name)) {
                words_insert(command, i + 1, format_string("%s", *name));
                words_insert(command, i + 1, format_string("-x"));
            }
        }
    }
}

void forward_variables(struct words *command, const struct words *names, const char *library)
{
    struct forwarding forwarding = {command, 0, names, library};
    for (; forwarding.launcher < command->count; forwarding.launcher++) {
        const char *path = command->items[forwarding.launcher], *slash = strrchr(path, '/');
        const char *name = slash ? slash + 1 : path;
        if (strcmp(name, "srun") == 0) {
            forward_by_srun(&forwarding);
            break;
        }
        if (is_named_as_mpirun(name)) {
            if (is_of_open_mpi(path) && !forward_by_list(&forwarding))
                forward_by_options(&forwarding);
            break;
        }
    }
    add_library_to_preloads(command, library);
}
