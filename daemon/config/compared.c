/* The settings as a node gives them for comparison with other hosts'. */
#include <gnutls/crypto.h>
#include <stdio.h>

#include "daemon/config/config.h"
#include "daemon/config/settings.h"
#include "daemon/series/version.h"

static int by_text(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* A text that is too long ends in a digest of the whole, so that it still differs from others. */
static void shorten(struct text whole, char out[VALUE_TEXT_SIZE])
{
    text_escape(whole, out, VALUE_TEXT_SIZE - sizeof " (012345)");
    uint8_t digest[32];
    if (!text_equal(text_of(out), whole) &&
        gnutls_hash_fast(GNUTLS_DIG_SHA256, whole.data, whole.size, digest) == 0)
        snprintf(out + strlen(out), sizeof " (012345)", " (%02x%02x%02x)", digest[0], digest[1],
                 digest[2]);
}

/* The option's values as they were written, in sorted order. */
static void describe_written(const settings_t *settings, const struct config_option *option,
                             char out[VALUE_TEXT_SIZE])
{
    VEC(const char *) values = {0};
    for (size_t i = 0; i < settings->count; i++)
        if (settings->at[i].option == option && setting_is_in_force(settings, &settings->at[i]))
            vec_push(&values, settings->at[i].value);
    if (values.count == 0)
        vec_push(&values, "not set");
    qsort(values.at, values.count, sizeof *values.at, by_text);
    VEC(char) joined = {0};
    for (size_t i = 0; i < values.count; i++) {
        vec_append(&joined, values.at[i], strlen(values.at[i]));
        vec_push(&joined, ' ');
    }
    shorten((struct text){joined.at, joined.count - 1}, out);
    vec_free(&joined);
    vec_free(&values);
}

static void add(struct config *config, const char *name, const char *value)
{
    Piece__Setting setting = PIECE__SETTING__INIT;
    setting.name = (char *)name;
    setting.value = (char *)value;
    vec_push(&config->compared, message_copy(&setting));
}

void compared_list(struct config *config, const settings_t *settings)
{
    add(config, "the version", release_version);
    for (const struct config_option *option = config->options.at; option->name; option++) {
        char value[VALUE_TEXT_SIZE];
        if (option->flag_only || option->is_not_compared)
            continue;
        if (option->type->describe)
            option->type->describe(option->field, value);
        else
            describe_written(settings, option, value);
        add(config, option->name, value);
    }
}
