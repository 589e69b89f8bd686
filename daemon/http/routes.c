#include "daemon/http/routes.h"

#include "daemon/http/decoder.h"
#include "daemon/http/exchange.h"

static const char *const content_types[][2] = {
    {".html", "text/html; charset=utf-8"},
    {".css", "text/css; charset=utf-8"},
    {".js", "text/javascript; charset=utf-8"},
    {".json", "application/json"},
    {".svg", "image/svg+xml"},
    {".png", "image/png"},
};

static void serve_file(struct exchange *exchange)
{
    const char *ending = strrchr(exchange->file->name, '.');
    exchange->content_type = "application/octet-stream";
    for (size_t i = 0; ending && i < LENGTH(content_types); i++)
        if (strcmp(ending, content_types[i][0]) == 0)
            exchange->content_type = content_types[i][1];
    exchange_finish(exchange, MHD_HTTP_OK);
}

/* Judges the node alone. Another host's trouble must not take a healthy node out of service. */
static bool check_health(const struct worker *worker, struct error *error)
{
    if (!worker_check_can_commit(worker, error))
        return false;
    struct store_status store;
    store_status(worker->service->store, &store);
    return !store.is_slow || error_set(error, REASON(FAILED), "this node's disk is slow or hangs");
}

/* Ill health is an answer, and no refusal to count. */
static void serve_health(struct exchange *exchange)
{
    struct error error;
    struct json_writer json;
    bool healthy = check_health(exchange->worker, &error);
    exchange_start_json(exchange, &json);
    json_put_bool(&json, "healthy", healthy);
    if (!healthy)
        json_put_error(&json, &error);
    json_finish(&json);
    exchange_finish(exchange, healthy ? MHD_HTTP_OK : MHD_HTTP_SERVICE_UNAVAILABLE);
}

static const struct route file_route = {NULL, ACCESS_PUBLIC, .step = serve_file};
static const struct route health_route = {"/healthz", ACCESS_PUBLIC, .step = serve_health};

static const struct route *const routes[] = {
    &query_route,  &compare_route, &status_route,
    &health_route, &metrics_route, &global_metrics_route,
};

static const struct route *route_of_protocol(const struct protocol *protocol,
                                             struct exchange *exchange, const char *path)
{
    for (const struct route *const *each = protocol->routes; each && *each; each++)
        if (strcmp(path, (*each)->path) == 0)
            return *each;
    for (const struct decoder *const *each = protocol->decoders; each && *each; each++) {
        if (strcmp(path, (*each)->path) == 0) {
            exchange->decoder = *each;
            return &push_route;
        }
    }
    return NULL;
}

const struct route *route_find(struct exchange *exchange, const char *path)
{
    for (size_t i = 0; i < LENGTH(routes); i++)
        if (strcmp(path, routes[i]->path) == 0)
            return routes[i];
    for (const struct protocol *const *each = exchange->worker->service->protocols; *each; each++) {
        const struct route *route = route_of_protocol(*each, exchange, path);
        if (route)
            return route;
    }
    if (path[0] != '/')
        return NULL;
    for (const struct file *found = embedded_files; found->name; found++) {
        if (strcmp(path[1] ? path + 1 : "index.html", found->name) == 0) {
            exchange->file = found;
            return &file_route;
        }
    }
    return NULL;
}

bool route_takes(const struct route *route, const char *method)
{
    if (strcmp(method, "POST") == 0)
        return route->receive != NULL;
    return (!route->receive || route->also_takes_get) &&
           (strcmp(method, "GET") == 0 || strcmp(method, "HEAD") == 0);
}

const char *route_methods(const struct route *route)
{
    if (!route->receive)
        return "GET, HEAD";
    return route->also_takes_get ? "GET, HEAD, POST" : "POST";
}
