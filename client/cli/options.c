#include "client/cli/options.h"

#include <ctype.h>
#include <stdlib.h>

#include "proto/duration.h"
#include "proto/number.h"

/* A mistyped number, such as -1,5, is an operand too: the message about values explains more. */
static bool is_option(const char *argument)
{
    double number;
    return argument[0] == '-' && argument[1] != '\0' && argument[1] != '.' &&
           !isdigit((unsigned char)argument[1]) &&
           !number_parse(argument, strlen(argument), &number);
}

static bool option_matches(const struct option *option, const char *argument, const char **value)
{
    if (argument[1] != '-') {
        *value = argument[2] ? argument + 2 : NULL;
        return argument[1] == option->letter && !(option->flag && *value);
    }
    const char *end = strchrnul(argument, '=');
    *value = *end ? end + 1 : NULL;
    return text_equal((struct text){argument + 2, (size_t)(end - argument) - 2},
                      text_of(option->name));
}

const struct option *options_find(const struct option *const *tables, const char *argument,
                                  const char **value)
{
    if (!is_option(argument))
        return NULL;
    for (; *tables; tables++)
        for (const struct option *option = *tables; option->name; option++)
            if (option_matches(option, argument, value))
                return option;
    return NULL;
}

static bool list_add(struct string_list *list, const char *item, size_t most, struct error *error)
{
    if (!list->items)
        list->items = calloc(most + 1, sizeof *list->items);
    if (!list->items)
        return error_set(error, REASON(FAILED), "out of memory");
    list->items[list->count++] = item;
    return true;
}

static bool option_set(const struct option *option, const char *value, size_t most,
                       struct error *error)
{
    if (option->flag) {
        *option->flag = true;
        return !value || error_set(error, REASON(BAD_REQUEST), "--%s takes no value", option->name);
    }
    if (!value)
        return error_set(error, REASON(BAD_REQUEST), "--%s needs a value: %s", option->name,
                         option->value_name);
    if (option->list)
        return list_add(option->list, value, most, error);
    if (option->duration_ms)
        return duration_parse(text_of(value), option->duration_ms, error) ||
               error_wrap(error, "--%s", option->name);
    if (*option->string)
        return error_set(error, REASON(BAD_REQUEST), "--%s is given twice", option->name);
    *option->string = value;
    return true;
}

bool options_parse(const struct option *const *tables, const char *const *arguments, size_t count,
                   struct string_list *operands, struct error *error)
{
    struct error later;
    bool options_ended = false, all_ok = true;
    for (size_t i = 0; i < count; i++) {
        struct error *report = all_ok ? error : &later;
        const char *argument = arguments[i], *value = NULL;
        const struct option *option = options_find(tables, argument, &value);
        if (options_ended || !is_option(argument)) {
            all_ok &= list_add(operands, argument, count, report);
        } else if (strcmp(argument, "--") == 0) {
            options_ended = true;
        } else if (!option) {
            all_ok = error_set(report, REASON(BAD_REQUEST), "unknown option \"%s\"",
                               TEXT_EXCERPT(text_of(argument)));
        } else {
            if (!option->flag && !value && i + 1 < count)
                value = arguments[++i];
            all_ok &= option_set(option, value, count, report);
        }
    }
    return all_ok;
}

void options_free(const struct option *const *tables, struct string_list *operands)
{
    for (; *tables; tables++) {
        for (const struct option *option = *tables; option->name; option++) {
            if (option->list) {
                free(option->list->items);
                *option->list = (struct string_list){0};
            }
        }
    }
    free(operands->items);
    *operands = (struct string_list){0};
}

void options_describe(const struct option *table, FILE *out)
{
    for (const struct option *option = table; option->name; option++) {
        char letter[] = {'-', option->letter, ',', '\0'}, form[64];
        snprintf(form, sizeof form, "--%s %s", option->name,
                 option->flag ? "" : option->value_name);
        fprintf(out, "  %3s %-20s %s\n", option->letter ? letter : "", form, option->help);
    }
}
