#include "daemon/config/hostfile.h"

#include <arpa/inet.h>
#include <stdio.h>

#include "daemon/config/lines.h"
#include "daemon/config/ranges.h"
#include "daemon/config/values.h"
#include "proto/token.h"

#define SPACES " \t"

struct reading {
    const char *self;
    config_names *hosts, *logins, excluded;
    bool in_comment; /* a C comment is open */
    size_t ranged;   /* how many hosts its ranges have stood for */
};

/* What a line says of each of its hosts. */
struct entry {
    bool is_excluded, has_slots;
    struct text user, port; /* the user has its @ */
};

static bool is_address(const char *host)
{
    return strchr(host, ':') || inet_pton(AF_INET, host, &(struct in_addr){0}) == 1;
}

void host_shorten(char *host)
{
    if (!is_address(host))
        host[strcspn(host, ".")] = '\0';
}

static bool hosts_have(const config_names *hosts, const char *host)
{
    for (size_t i = 0; i < hosts->count; i++) {
        if (strcmp(hosts->at[i], host) == 0)
            return true;
    }
    return false;
}

void hosts_free(config_names *hosts)
{
    for (size_t i = 0; i < hosts->count; i++)
        free(hosts->at[i]);
    vec_free(hosts);
}

/* Open MPI takes the comments of the shell and of C. */
static void blank_comments(char *line, bool *in_comment)
{
    for (char *at = line; *at; at++) {
        if (strncmp(at, *in_comment ? "*/" : "/*", 2) == 0) {
            *in_comment = !*in_comment;
            memset(at, ' ', 2);
        } else if (*in_comment) {
            *at = ' ';
        } else if (*at == '#' || strncmp(at, "//", 2) == 0) {
            *at = '\0';
            return;
        }
    }
}

/* Checks the KEY=VALUE pairs after a host, so that a second host there is not missed. */
static bool read_attributes(const char *at, bool *has_slots, struct text *port, struct error *error)
{
    while (*(at += strspn(at, SPACES))) {
        struct text key = {at, strcspn(at, SPACES "=")};
        const char *equals = at + key.size + strspn(at + key.size, SPACES);
        if (*equals != '=')
            return error_set(error, REASON(BAD_REQUEST),
                             "expected one host a line, then such as slots=4, not \"%s\"",
                             TEXT_EXCERPT(token_hide(key)));
        struct text value = {equals + 1 + strspn(equals + 1, SPACES), 0};
        value.size = strcspn(value.data, SPACES);
        if (text_equal(key, text_of("slots")) && text_equal(value, text_of("0")))
            *has_slots = false;
        if (text_equal(key, text_of("port")))
            *port = value;
        at = value.data + value.size;
    }
    return true;
}

static bool check_host(const char *host, struct error *error)
{
    struct in6_addr address;
    if (strchr(host, ':') && inet_pton(AF_INET6, host, &address) != 1)
        return error_set(error, REASON(BAD_REQUEST), "\"%s\" is not a host: write HOST slots=N",
                         TEXT_EXCERPT(text_of(host)));
    /* Taken for a name, a mistyped address would be cut at its first dot. */
    if (strchr(host, '.') && !host[strspn(host, "0123456789.")] &&
        inet_pton(AF_INET, host, &address) != 1)
        return error_set(error, REASON(BAD_REQUEST), "\"%s\" is not an IP address",
                         TEXT_EXCERPT(text_of(host)));
    return name_check(host, error);
}

static bool is_loopback(const char *host)
{
    return strcmp(host, "localhost") == 0 || strcmp(host, "127.0.0.1") == 0 ||
           strcmp(host, "::1") == 0;
}

static char *describe_login(const struct entry *entry, const char *host)
{
    struct text user = entry->user, port = entry->port;
    size_t size = user.size + strlen(host) + sizeof " port " + port.size;
    char *text = must_alloc(size);
    snprintf(text, size, "%.*s%s%s%.*s", (int)user.size, user.data, host, port.size ? " port " : "",
             (int)port.size, port.data);
    return text;
}

static void add_host(struct reading *reading, const struct entry *entry, char *host)
{
    config_names *list = entry->is_excluded ? &reading->excluded : reading->hosts;
    char *login = describe_login(entry, host);
    host_shorten(host);
    const char *name = is_loopback(host) ? reading->self : host;
    bool is_new = entry->has_slots && !hosts_have(list, name);
    if (is_new)
        vec_push(list, must_copy_string(name));
    if (is_new && !entry->is_excluded)
        vec_push(reading->logins, login);
    else
        free(login);
}

/* Takes the brackets off an IPv6 address, which are no range. */
static char *unwrap_address(char *pattern)
{
    char *end = strchr(pattern, ']');
    if (*pattern != '[' || !end || end[1] || !strchr(pattern, ':'))
        return pattern;
    *end = '\0';
    return pattern + 1;
}

/* A node's name has no domain, so hosts that differ only there would pass for one. */
static bool check_domain(const char *pattern, const char *host, struct error *error)
{
    const char *dot = strchr(pattern, '.');
    return !dot || !strchr(dot, '[') || is_address(host) ||
           error_set(error, REASON(BAD_REQUEST),
                     "\"%s\" has a range after a dot, but nodes are named without their domain",
                     TEXT_EXCERPT(text_of(pattern)));
}

static bool list_hosts(struct reading *reading, char *patterns, config_names *hosts,
                       struct error *error)
{
    while (patterns) {
        const char *pattern = unwrap_address(ranges_cut_pattern(&patterns));
        size_t next = hosts->count;
        if (!ranges_expand(pattern, hosts, &reading->ranged, error))
            return false;
        for (; next < hosts->count; next++)
            if (!check_host(hosts->at[next], error) ||
                !check_domain(pattern, hosts->at[next], error))
                return false;
    }
    return true;
}

static bool on_line(void *context, char *line, unsigned number, struct error *error)
{
    (void)number;
    struct reading *reading = context;
    blank_comments(line, &reading->in_comment);
    char *rest, *word = strtok_r(line, SPACES, &rest);
    if (!word)
        return true;
    struct entry entry = {.is_excluded = *word == '^', .has_slots = true, .port = text_of("")};
    word += entry.is_excluded;
    const char *at_sign = strchr(word, '@');
    entry.user = (struct text){word, at_sign ? (size_t)(at_sign + 1 - word) : 0};
    if (memchr(word, ',', entry.user.size) || memchr(word, '[', entry.user.size))
        return error_set(error, REASON(BAD_REQUEST),
                         "a line has one user, before all its hosts: USER@HOST");
    config_names hosts = {0};
    bool ok = list_hosts(reading, word + entry.user.size, &hosts, error) &&
              read_attributes(rest, &entry.has_slots, &entry.port, error);
    for (size_t i = 0; ok && i < hosts.count; i++)
        add_host(reading, &entry, hosts.at[i]);
    hosts_free(&hosts);
    return ok;
}

static void remove_excluded(config_names *hosts, config_names *logins, const config_names *excluded)
{
    size_t count = 0;
    for (size_t i = 0; i < hosts->count; i++) {
        if (hosts_have(excluded, hosts->at[i])) {
            free(hosts->at[i]);
            free(logins->at[i]);
        } else {
            logins->at[count] = logins->at[i];
            hosts->at[count++] = hosts->at[i];
        }
    }
    vec_push(hosts, NULL);
    hosts->at[count] = NULL;
    hosts->count = logins->count = count;
}

bool hostfile_read(const char *path, const char *self, config_names *hosts, config_names *logins,
                   struct error *error)
{
    struct reading reading = {.self = self, .hosts = hosts, .logins = logins};
    bool ok = lines_read(path, on_line, &reading, error);
    remove_excluded(hosts, logins, &reading.excluded);
    hosts_free(&reading.excluded);
    if (ok && reading.in_comment)
        return error_set(error, REASON(BAD_REQUEST), "%s: a /* comment is never closed", path);
    if (ok && hosts->count == 0)
        return error_set(error, REASON(BAD_REQUEST), "%s: the hostfile names no host", path);
    return ok;
}
