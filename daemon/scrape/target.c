#include "daemon/scrape/target.h"

#include <arpa/inet.h>
#include <curl/curl.h>
#include <ifaddrs.h>
#include <limits.h>
#include <stdio.h>
#include <strings.h>
#include <unistd.h>

#define USUAL_PATH "/metrics"

/* ---- This host ---- */

/* Gives an IPv4 address in the form that maps it to IPv6. */
static bool widen(const struct sockaddr *address, struct in6_addr *wide)
{
    if (address && address->sa_family == AF_INET6) {
        *wide = ((const struct sockaddr_in6 *)(const void *)address)->sin6_addr;
        return true;
    }
    if (!address || address->sa_family != AF_INET)
        return false;
    *wide = (struct in6_addr){.s6_addr = {[10] = 0xff, [11] = 0xff}};
    memcpy(&wide->s6_addr[12], &((const struct sockaddr_in *)(const void *)address)->sin_addr, 4);
    return true;
}

/* Exporters print 0.0.0.0 or :: as their address, and a connection to either goes to loopback. */
static bool is_loopback(const struct in6_addr *wide)
{
    if (IN6_IS_ADDR_V4MAPPED(wide))
        return wide->s6_addr[12] == IN_LOOPBACKNET || wide->s6_addr32[3] == INADDR_ANY;
    return IN6_IS_ADDR_LOOPBACK(wide) || IN6_IS_ADDR_UNSPECIFIED(wide);
}

bool address_is_own(const struct sockaddr *address)
{
    struct in6_addr wanted, own;
    if (!widen(address, &wanted))
        return false;
    bool is_own = is_loopback(&wanted);
    struct ifaddrs *interfaces;
    if (is_own || getifaddrs(&interfaces) != 0)
        return is_own;
    for (const struct ifaddrs *each = interfaces; each; each = each->ifa_next)
        is_own |= widen(each->ifa_addr, &own) && IN6_ARE_ADDR_EQUAL(&own, &wanted);
    freeifaddrs(interfaces);
    return is_own;
}

static bool has_first_label(const char *host, const char *name)
{
    size_t size = strcspn(name, ".");
    return strcspn(host, ".") == size && strncasecmp(host, name, size) == 0;
}

/* A start must not wait for DNS, so a name is judged by its text here, and by its address at each
 * connection. */
static bool host_is_own(const char *host)
{
    struct sockaddr_in four = {.sin_family = AF_INET};
    struct sockaddr_in6 six = {.sin6_family = AF_INET6};
    char bare[INET6_ADDRSTRLEN] = "", name[HOST_NAME_MAX + 1] = "";
    if (inet_pton(AF_INET, host, &four.sin_addr) == 1)
        return address_is_own((const struct sockaddr *)&four);
    if (host[0] == '[') {
        snprintf(bare, sizeof bare, "%.*s", (int)strcspn(host + 1, "]"), host + 1);
        return inet_pton(AF_INET6, bare, &six.sin6_addr) == 1 &&
               address_is_own((const struct sockaddr *)&six);
    }
    gethostname(name, sizeof name - 1);
    return has_first_label(host, "localhost") || has_first_label(host, name);
}

/* ---- URLs. No message quotes a whole one, since it may hold a password ---- */

#define refuse(...) error_set(error, REASON(BAD_REQUEST), __VA_ARGS__)

/* Each is NULL if the URL lacks it. */
struct parts {
    char *scheme, *user, *password, *host, *port, *path, *query;
};

static char *part_of(CURLU *url, CURLUPart which, unsigned flags)
{
    char *part = NULL, *copy = NULL;
    if (curl_url_get(url, which, &part, flags) == CURLUE_OK)
        copy = must_copy_string(part);
    curl_free(part);
    return copy;
}

/* With no scheme it is http, and with no path /metrics. */
static bool split(const char *text, CURLU *url, struct parts *parts, struct error *error)
{
    char whole[TARGET_MAX_BYTES + sizeof "http://"];
    if (strlen(text) > TARGET_MAX_BYTES)
        return refuse("the URL is longer than %d bytes", TARGET_MAX_BYTES);
    const char *fault = text_fault(text_of(text)), *first = text + strcspn(text, ":/?#");
    if (fault)
        return refuse("the URL %s", fault);
    bool has_scheme = strncmp(first, "://", 3) == 0;
    if (has_scheme && strncasecmp(text, "http:", 5) != 0 && strncasecmp(text, "https:", 6) != 0)
        return refuse("the URL starts with neither http:// nor https://");
    snprintf(whole, sizeof whole, "%s%s", has_scheme ? "" : "http://", text);
    bool is_only_port = !text[strspn(text, "0123456789")]; /* libcurl would make it an address */
    if (is_only_port || strchr(text, ' ') ||
        curl_url_set(url, CURLUPART_URL, whole, 0) != CURLUE_OK)
        return refuse("this is not one URL, such as http://localhost:9100/metrics");
    const char *authority = has_scheme ? first + 3 : text;
    if (authority[strcspn(authority, "/?#")] != '/')
        curl_url_set(url, CURLUPART_PATH, USUAL_PATH, 0);
    *parts = (struct parts){
        part_of(url, CURLUPART_SCHEME, 0),
        part_of(url, CURLUPART_USER, CURLU_URLDECODE),
        part_of(url, CURLUPART_PASSWORD, 0),
        part_of(url, CURLUPART_HOST, 0),
        part_of(url, CURLUPART_PORT, CURLU_DEFAULT_PORT),
        part_of(url, CURLUPART_PATH, 0),
        part_of(url, CURLUPART_QUERY, 0),
    };
    return (parts->scheme && parts->host && parts->port && parts->path) ||
           refuse("the URL has no host");
}

static bool add(targets_t *targets, CURLU *url, const struct parts *parts, struct error *error)
{
    if (parts->password)
        return refuse("the URL has a password, which others could read there. Leave only the "
                      "user in it, and give --scrape-password FILE");
    if (!host_is_own(parts->host))
        return refuse("\"%s\" is not this host. A node tags what it scrapes with its own name, so "
                      "give each host's node the exporters on its own localhost",
                      TEXT_EXCERPT(text_of(parts->host)));
    char tag[TARGET_MAX_BYTES + 64], shown[TARGET_MAX_BYTES + 64];
    snprintf(tag, sizeof tag, "%s%s", parts->port,
             strcmp(parts->path, USUAL_PATH) == 0 ? "" : parts->path);
    snprintf(shown, sizeof shown, "%s://%s:%s%s%s", parts->scheme, parts->host, parts->port,
             parts->path, parts->query ? "?..." : "");
    for (size_t i = 0; i < targets->count; i++)
        if (strcmp(targets->at[i].tag, tag) == 0)
            return refuse("%s has the port and path of an earlier URL, and would count twice",
                          TEXT_EXCERPT(text_of(shown)));
    if (targets->count == TARGETS_MAX)
        return refuse("a node scrapes at most %d URLs", TARGETS_MAX);
    curl_url_set(url, CURLUPART_USER, NULL, 0);
    vec_push(targets, (struct target){part_of(url, CURLUPART_URL, 0),
                                      parts->user ? must_copy_string(parts->user) : NULL,
                                      must_copy_string(shown), must_copy_string(tag)});
    return true;
}

static bool parse_target(const struct config_option *option, const char *text, void *field,
                         struct error *error)
{
    (void)option;
    CURLU *url = curl_url();
    struct parts parts = {0};
    bool is_good = split(text, url, &parts, error) && add(field, url, &parts, error);
    char *all[] = {parts.scheme, parts.user, parts.password, parts.host,
                   parts.port,   parts.path, parts.query};
    for (size_t i = 0; i < LENGTH(all); i++)
        free(all[i]);
    curl_url_cleanup(url);
    return is_good;
}

static void free_targets(void *field)
{
    targets_t *targets = field;
    for (size_t i = 0; i < targets->count; i++) {
        free(targets->at[i].url);
        free(targets->at[i].user);
        free(targets->at[i].shown);
        free(targets->at[i].tag);
    }
    vec_free(targets);
}

static int by_text(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* Hosts compare only ports and paths, since each may write its own name. */
static void describe_targets(const void *field, char out[VALUE_TEXT_SIZE])
{
    const targets_t *targets = field;
    const char *tags[TARGETS_MAX];
    for (size_t i = 0; i < targets->count; i++)
        tags[i] = targets->at[i].tag;
    qsort(tags, targets->count, sizeof *tags, by_text);
    VEC(char) joined = {0};
    for (size_t i = 0; i < targets->count; i++) {
        const char *lead = i == 0 ? ":" : " :";
        vec_append(&joined, lead, strlen(lead));
        vec_append(&joined, tags[i], strlen(tags[i]));
    }
    text_escape(joined.count ? (struct text){joined.at, joined.count} : text_of("not set"), out,
                VALUE_TEXT_SIZE);
    vec_free(&joined);
}

const struct value_type value_targets = {parse_target, free_targets, describe_targets};
