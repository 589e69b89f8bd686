#include "daemon/config/config.h"

#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "daemon/config/exposure.h"
#include "daemon/config/hostfile.h"
#include "daemon/config/settings.h"
#include "daemon/config/tree_key.h"
#include "daemon/config/values.h"
#include "daemon/series/version.h"

static void add_options(struct config *config, const struct option_table *table, void *settings)
{
    for (const struct config_option *row = table->rows; row && row->name; row++) {
        struct config_option option = *row;
        option.table = table;
        option.field = (char *)settings + row->offset;
        vec_push(&config->options, option);
    }
}

bool setting_is_in_force(const settings_t *settings, const struct setting *setting)
{
    for (const struct setting *other = settings->at; other < settings->at + settings->count;
         other++) {
        if (other->option != setting->option || other->line)
            continue;
        if (setting->line || (other > setting && !setting->option->repeatable))
            return false;
    }
    return true;
}

static bool apply(struct config *config, const struct setting *setting, struct error *error)
{
    const struct config_option *option = setting->option;
    if (!*setting->value)
        error_format(error, REASON(BAD_REQUEST), "the value is empty");
    else if (option->type->parse(option, setting->value, option->field, error))
        return true;
    if (setting->line)
        return error_wrap(error, "%s:%u: %s", config->file, setting->line, option->name);
    return error_wrap(error, "--%s", option->name);
}

/* Applies the settings in force from `first` on. */
static bool apply_from(struct config *config, const settings_t *settings, size_t first,
                       struct error *error)
{
    for (size_t i = first; i < settings->count; i++) {
        if (setting_is_in_force(settings, &settings->at[i]) &&
            !apply(config, &settings->at[i], error))
            return false;
    }
    return true;
}

static bool is_set(const settings_t *settings, const struct config_option *option)
{
    for (size_t i = 0; i < settings->count; i++) {
        if (settings->at[i].option == option)
            return true;
    }
    return false;
}

/* A lasting node loses nothing when its job ends, so it gives up on a silent host sooner. */
static const char *default_of(const struct config *config, const struct config_option *option)
{
    return config->launcher && option->field == &config->stall_timeout_ms ? "4s"
                                                                          : option->by_default;
}

static void add_defaults(const struct config *config, settings_t *settings)
{
    for (const struct config_option *option = config->options.at; option->name; option++) {
        if (option->by_default && !is_set(settings, option))
            vec_push(settings,
                     (struct setting){option, must_copy_string(default_of(config, option)), 0});
    }
}

static bool name_after_host(struct config *config, struct error *error)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    host_shorten(host);
    config->node = must_copy_string(host);
    return name_check(host, error) || error_wrap(error, "give --node, because of the host name");
}

/* The rank comes from mpirun's environment, since MPI has not started yet. */
static bool is_root(void)
{
    const char *rank = getenv("OMPI_COMM_WORLD_RANK");
    return !rank || strcmp(rank, "0") == 0;
}

static bool read_secrets(struct config *config, struct error *error)
{
    if (!config->tls_cert != !config->tls_key)
        return error_set(error, REASON(BAD_REQUEST), "--tls-cert and --tls-key need each other");
    if (config->tls_cert &&
        !(config->identity = identity_read(config->tls_cert, config->tls_key, error)))
        return false;
    return !config->tokens_file || tokens_read(config->tokens_file, &config->tokens, error) ||
           error_wrap(error, "--tokens");
}

/* With the flags already applied, applies the file and the defaults, and checks the whole. */
static bool check_protocols(const struct config *config, struct error *error)
{
    for (const struct config_option *option = config->options.at; option->name; option++) {
        const struct option_table *table = option->table;
        bool is_last = table != option[1].table;
        if (is_last && table->check && !table->check((char *)option->field - option->offset, error))
            return false;
    }
    return true;
}

static bool complete(struct config *config, settings_t *settings, struct error *error)
{
    size_t flags = settings->count;
    if (config->file && !file_read(config->file, config->options.at, settings, error))
        return false;
    add_defaults(config, settings);
    if (!apply_from(config, settings, flags, error))
        return false;
    if (config->accept_loss && !config->take_over)
        return error_set(error, REASON(BAD_REQUEST), "--accept-loss needs --take-over");
    if (config->restore && !config->state_dir && is_root())
        return error_set(error, REASON(BAD_REQUEST), "--restore needs --state-dir");
    if (!check_protocols(config, error) || !read_secrets(config, error) ||
        !exposure_check(config, error))
        return false;
    /* A node reads its tree key later, as it joins a job. */
    if (config->check && config->tree_key_file &&
        !tree_key_read(config->tree_key_file, &(struct tree_key){0}, error))
        return false;
    if (!config->node && !name_after_host(config, error))
        return false;
    compared_list(config, settings);
    /* The other ranks of a plain job need no copy of the hostfile. */
    return !config->hostfile || !is_root() ||
           hostfile_read(config->hostfile, config->node, &config->expected_hosts, &config->logins,
                         error);
}

static void print_setting(const struct setting *setting)
{
    const char *value = setting->value, *quote = "";
    if (strpbrk(value, " #;'\""))
        quote = strchr(value, '"') ? "'" : "\"";
    printf("%s = %s%s%s\n", setting->option->name, quote, value, quote);
}

/* Prints the settings as a config file. welford-launch reads this output, its comments too. */
static void print_settings(const struct config *config, const settings_t *settings)
{
    printf("# The settings are valid for node %s.\n", config->node);
    for (const struct config_option *option = config->options.at; option->name; option++) {
        for (size_t i = 0; i < settings->count && !option->flag_only; i++) {
            if (settings->at[i].option == option && setting_is_in_force(settings, &settings->at[i]))
                print_setting(&settings->at[i]);
        }
    }
    for (size_t i = 0; i < config->expected_hosts.count; i++)
        printf("# expects %s at %s\n", config->expected_hosts.at[i], config->logins.at[i]);
}

static enum config_outcome decide(struct config *config, settings_t *settings, struct error *error)
{
    if (!apply_from(config, settings, 0, error))
        return CONFIG_BAD;
    if (config->help)
        options_print_help(config->options.at);
    else if (config->version)
        printf("welfordd %s\n", release_version);
    else if (config->versions)
        printf("release %s\ntree %u\n", release_version, tree_version);
    else if (!complete(config, settings, error))
        return CONFIG_BAD;
    else if (config->check)
        print_settings(config, settings);
    else
        return CONFIG_RUN;
    return CONFIG_DONE;
}

enum config_outcome config_read(struct config *config, const struct option_table *const *protocols,
                                int argc, char **argv, struct error *error)
{
    *config = (struct config){0};
    for (; *protocols; protocols++) {
        void *own = must_zalloc((*protocols)->settings_size);
        vec_push(&config->protocol_settings, own);
        add_options(config, *protocols, own);
    }
    add_options(config, &node_options, config);
    vec_push(&config->options, (struct config_option){0});
    settings_t settings = {0};
    enum config_outcome outcome = flags_read(argc, argv, config->options.at, &settings, error)
                                      ? decide(config, &settings, error)
                                      : CONFIG_BAD;
    for (size_t i = 0; i < settings.count; i++)
        free(settings.at[i].value);
    vec_free(&settings);
    return outcome;
}

void config_free(struct config *config)
{
    for (const struct config_option *option = config->options.at; option && option->name;
         option++) {
        if (option->type->free)
            option->type->free(option->field);
    }
    for (size_t i = 0; i < config->protocol_settings.count; i++)
        free(config->protocol_settings.at[i]);
    vec_free(&config->protocol_settings);
    vec_free(&config->options);
    hosts_free(&config->expected_hosts);
    identity_release(config->identity);
    for (size_t i = 0; i < config->compared.count; i++)
        message_free(config->compared.at[i]);
    vec_free(&config->compared);
    vec_free(&config->tokens);
    hosts_free(&config->logins);
    *config = (struct config){0};
}
