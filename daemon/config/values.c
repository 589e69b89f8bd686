#include "daemon/config/values.h"

#include <ctype.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <strings.h>

#include "daemon/config/config.h"
#include "proto/duration.h"
#include "proto/number.h"

/* A keeper holds a descriptor for each of the archive's files, which is one a day and about 100. */
#define ARCHIVE_MAX_DAYS 400

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

#define PARSER(name)                                                                               \
    static bool name(const struct config_option *option __attribute__((unused)), const char *text, \
                     void *field __attribute__((unused)), struct error *error)

/* Is false, with an error that starts with the text. */
#define refuse(text, format, ...)                                                                  \
    error_set(error, REASON(BAD_REQUEST), "\"%s\" " format, TEXT_EXCERPT(text_of(text)),           \
              ##__VA_ARGS__)

bool name_check(const char *name, struct error *error)
{
    size_t size = strlen(name);
    if (size == 0 || size > CONFIG_NAME_MAX_BYTES)
        return refuse(name, "is not from 1 to %d bytes long", CONFIG_NAME_MAX_BYTES);
    if (strspn(name, LETTERS DIGITS "._-:") < size || name[0] == '.' || name[0] == '-')
        return refuse(name, "is not a name: use ASCII letters, digits and . _ - : "
                            "and start with neither a dot nor a dash");
    return true;
}

PARSER(parse_switch)
{
    return text_parse_switch(text, field) || refuse(text, "is neither on nor off");
}

/* Digits only, because "250.000" and "1,5" mean different things in different places. */
PARSER(parse_uint64)
{
    uint64_t value = strtoull(text, NULL, 10);
    if (text[strspn(text, DIGITS)] || value < option->min || value > option->max)
        return refuse(text, "is not a whole number from %" PRIu64 " to %" PRIu64 ", in digits only",
                      option->min, option->max);
    *(uint64_t *)field = value;
    return true;
}

PARSER(parse_unsigned)
{
    uint64_t value;
    if (!parse_uint64(option, text, &value, error))
        return false;
    *(unsigned *)field = (unsigned)value;
    return true;
}

PARSER(parse_duration)
{
    int64_t *ms = field;
    return duration_parse(text_of(text), ms, error) && (*ms > 0 || refuse(text, "is under 1ms"));
}

PARSER(parse_lifetime)
{
    *(int64_t *)field = 0;
    return strcasecmp(text, "never") == 0 || strcasecmp(text, "off") == 0 ||
           parse_duration(option, text, field, error);
}

PARSER(parse_archive)
{
    int64_t *ms = field;
    *ms = 0;
    if (strcasecmp(text, "off") == 0)
        return true;
    return parse_duration(option, text, field, error) &&
           ((*ms >= HOUR_MS && *ms <= ARCHIVE_MAX_DAYS * DAY_MS) ||
            refuse(text, "is not from 1h to %dd. Write off for no archive", ARCHIVE_MAX_DAYS));
}

/* A size needs its unit, since a bare 10 meant as gigabytes would empty an archive. A point before
 * three digits may be either kind of separator. */
PARSER(parse_size)
{
    static const struct {
        const char *name;
        double bytes;
    } units[] = {{"B", 1},        {"kB", 1e3},     {"MB", 1e6},     {"GB", 1e9},     {"TB", 1e12},
                 {"KiB", 0x1p10}, {"MiB", 0x1p20}, {"GiB", 0x1p30}, {"TiB", 0x1p40}, {"K", 0x1p10},
                 {"M", 0x1p20},   {"G", 0x1p30},   {"T", 0x1p40}};
    struct text digits = {text, strspn(text, DIGITS ".")};
    const char *unit = text + digits.size + strspn(text + digits.size, " ");
    const char *point = memchr(text, '.', digits.size);
    double number;
    if (point && point + 4 == text + digits.size && text[0] != '0')
        return refuse(text, "may or may not have a decimal point: write it with fewer digits");
    for (size_t i = 0; i < LENGTH(units); i++) {
        if (strcasecmp(unit, units[i].name) == 0 && number_parse(text, digits.size, &number) &&
            number * units[i].bytes < 0x1p60) {
            *(uint64_t *)field = (uint64_t)(number * units[i].bytes);
            return *(uint64_t *)field >= option->min ||
                   refuse(text, "leaves room for nothing. For no limit, give a large size");
        }
    }
    return refuse(text, "is not a size with its unit, such as 500MB, 10GB or 2GiB");
}

PARSER(parse_history)
{
    return tiers_parse(text_of(text), field, error);
}

PARSER(parse_patterns)
{
    struct config_patterns *patterns = field;
    struct pattern pattern;
    if (!pattern_compile(&pattern, text_of(text), &patterns->arena, error))
        return false;
    vec_push(&patterns->list, pattern);
    return true;
}

static void free_patterns(void *field)
{
    struct config_patterns *patterns = field;
    vec_free(&patterns->list);
    arena_free(&patterns->arena);
}

PARSER(parse_port)
{
    struct port *port = field;
    port->option = option;
    return address_parse(text_of(text), &port->address, error);
}

PARSER(parse_port_or_off)
{
    *(struct port *)field = (struct port){0};
    return strcasecmp(text, "off") == 0 || parse_port(option, text, field, error);
}

PARSER(parse_path)
{
    const char *fault = text_fault(text_of(text));
    if (fault)
        return refuse(text, "%s", fault);
    if (strlen(text) >= PATH_MAX)
        return refuse(text, "is longer than a path can be, %d bytes", PATH_MAX - 1);
    if (text[0] == '~' || text[0] == '$')
        return refuse(text, "starts with %c, which only a shell expands: write the path out",
                      text[0]);
    *(char **)field = must_copy_string(text);
    return true;
}

PARSER(parse_name)
{
    if (!name_check(text, error))
        return false;
    *(char **)field = must_copy_string(text);
    return true;
}

PARSER(parse_fold)
{
    const struct fold *fold = fold_choose(text);
    if (!fold)
        return refuse(text, "is not a fold that this CPU runs: auto chooses %s here",
                      fold_choose("auto")->name);
    *(const struct fold **)field = fold;
    return true;
}

PARSER(parse_hosts)
{
    char lower[256] = "";
    size_t size = strlen(text);
    if (size == 0 || size >= sizeof lower || strspn(text, LETTERS DIGITS "._-*") < size)
        return refuse(text, "is not one host name, with no scheme or port; * is a wildcard");
    for (size_t i = 0; i < size - (text[size - 1] == '.'); i++)
        lower[i] = (char)tolower(text[i]);
    return parse_patterns(option, lower, field, error);
}

static void free_string(void *field)
{
    free(*(char **)field);
}

#define DESCRIBER(name) static void name(const void *field, char out[VALUE_TEXT_SIZE])

DESCRIBER(describe_switch)
{
    stpcpy(out, *(const bool *)field ? "on" : "off");
}

DESCRIBER(describe_duration)
{
    int64_t ms = *(const int64_t *)field;
    stpcpy(out, ms > 0 ? duration_format(ms, (char[DURATION_TEXT_SIZE]){0}) : "never");
}

DESCRIBER(describe_archive)
{
    int64_t ms = *(const int64_t *)field;
    stpcpy(out, ms > 0 ? duration_format(ms, (char[DURATION_TEXT_SIZE]){0}) : "off");
}

DESCRIBER(describe_size)
{
    snprintf(out, VALUE_TEXT_SIZE, "%gMB", (double)*(const uint64_t *)field / 1e6);
}

DESCRIBER(describe_history)
{
    const struct tiers *tiers = field;
    stpcpy(out, tiers->count > 0 ? "" : "off");
    for (unsigned i = 0; i < tiers->count; i++)
        snprintf(out + strlen(out), VALUE_TEXT_SIZE - strlen(out), "%s%" PRIu32 "x%s", i ? "," : "",
                 tiers->buckets[i],
                 duration_format(tiers->width_ms[i], (char[DURATION_TEXT_SIZE]){0}));
}

/* Addresses and paths are a host's own, so hosts compare only whether they have one. */
DESCRIBER(describe_port)
{
    stpcpy(out, ((const struct port *)field)->address.port ? "on" : "off");
}

DESCRIBER(describe_path)
{
    stpcpy(out, *(char *const *)field ? "set" : "not set");
}

const struct value_type value_switch = {parse_switch, NULL, describe_switch};
const struct value_type value_unsigned = {parse_unsigned, NULL, NULL};
const struct value_type value_uint64 = {parse_uint64, NULL, NULL};
const struct value_type value_duration = {parse_duration, NULL, describe_duration};
const struct value_type value_lifetime = {parse_lifetime, NULL, describe_duration};
const struct value_type value_archive = {parse_archive, NULL, describe_archive};
const struct value_type value_size = {parse_size, NULL, describe_size};
const struct value_type value_history = {parse_history, NULL, describe_history};
const struct value_type value_patterns = {parse_patterns, free_patterns, NULL};
const struct value_type value_port = {parse_port, NULL, describe_port};
const struct value_type value_port_or_off = {parse_port_or_off, NULL, describe_port};
const struct value_type value_path = {parse_path, free_string, describe_path};
const struct value_type value_name = {parse_name, free_string, NULL};
const struct value_type value_fold = {parse_fold, NULL, NULL};
const struct value_type value_hosts = {parse_hosts, free_patterns, NULL};
