/* The thread that asks the exporters, each on its own schedule, and reads their answers into
 * points. No exporter can hold up a worker, which only takes scrapes that are whole. An exporter is
 * not asked again until its last scrape has been released, so at most one of each waits. */
#pragma once

#include <uv.h>

#include "daemon/scrape/parser/points.h"
#include "daemon/scrape/settings.h"

struct scrape {
    const struct target *target;
    struct points points;
};

/* Both arguments must outlive the scraper. */
struct scraper *scraper_new(const struct scrape_settings *settings, const char *node);

/* Starts the thread, which rings `bell` whenever a scrape is whole. */
void scraper_start(struct scraper *scraper, uv_async_t *bell);

/* Returns a whole scrape, or NULL. It is the caller's until scraper_release. */
struct scrape *scraper_take(struct scraper *scraper);
void scraper_release(struct scraper *scraper, struct scrape *scrape);

/* Says how the target of that place is. Any thread may call it. */
void scraper_describe(struct scraper *scraper, size_t place, Welford__Source *source,
                      struct arena *arena);

/* From now on the bell is not rung. It does not wait. */
void scraper_stop(struct scraper *scraper);
void scraper_free(struct scraper *scraper);
