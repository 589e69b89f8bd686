#include "daemon/scrape/scraper.h"

#include "daemon/base/log.h"
#include "daemon/base/system.h"
#include "daemon/scrape/transfer.h"
#include "daemon/server/scheduler.h"

#define LONGEST_WAIT_MS 60000
#define END_WITHIN_SECONDS 1

struct exporter {
    struct scrape scrape;
    struct point_rules rules;
    struct transfer transfer;
    int64_t due_us;

    /* The lock guards the rest. */
    enum {
        EXPORTER_IDLE,
        EXPORTER_ASKED,
        EXPORTER_WHOLE,
        EXPORTER_TAKEN
    } state;
    struct error fault; /* with no text while it is up */
    size_t point_count;
    int64_t read_us; /* when its last whole scrape ended; 0 before the first */
};

struct scraper {
    CURLM *requests;
    int64_t interval_us;
    pthread_t thread;
    pthread_mutex_t lock;
    uv_async_t *bell; /* NULL until the thread starts */
    atomic_bool is_stopped;
    size_t count, next_taken;
    struct exporter exporters[];
};

/* ---- On its own thread ---- */

/* Starts the scrapes that are due, and returns the time until the next. A scrape that overruns its
 * interval is followed by one at once, and not by all that it has missed. */
static int ask_due(struct scraper *scraper)
{
    int64_t now_us = clock_monotonic_us(), wait_ms = LONGEST_WAIT_MS;
    pthread_mutex_lock(&scraper->lock);
    for (size_t i = 0; i < scraper->count; i++) {
        struct exporter *exporter = &scraper->exporters[i];
        if (exporter->state != EXPORTER_IDLE)
            continue;
        if (exporter->due_us > now_us) {
            wait_ms = int64_min(wait_ms, (exporter->due_us - now_us + 999) / 1000);
            continue;
        }
        bool is_behind = now_us - exporter->due_us > scraper->interval_us / 2;
        exporter->due_us = (is_behind ? now_us : exporter->due_us) + scraper->interval_us;
        exporter->state = EXPORTER_ASKED;
        transfer_begin(&exporter->transfer, &exporter->scrape.points);
        curl_multi_add_handle(scraper->requests, exporter->transfer.request);
    }
    pthread_mutex_unlock(&scraper->lock);
    return (int)wait_ms;
}

static void finish(struct scraper *scraper, struct exporter *exporter, CURLcode result)
{
    struct error fault = {0};
    bool is_whole = transfer_end(&exporter->transfer, result, &fault);
    curl_multi_remove_handle(scraper->requests, exporter->transfer.request);
    if (!is_whole)
        points_free(&exporter->scrape.points);
    const char *shown = exporter->scrape.target->shown;
    bool was_up = !exporter->fault.text[0];
    if (was_up && !is_whole)
        log_warning("the exporter at %s is down: %s", shown, fault.text);
    else if (is_whole && !was_up)
        log_info("the exporter at %s is up", shown);

    pthread_mutex_lock(&scraper->lock);
    exporter->fault = is_whole ? (struct error){0} : fault;
    exporter->state = is_whole ? EXPORTER_WHOLE : EXPORTER_IDLE;
    if (is_whole) {
        exporter->point_count = exporter->scrape.points.list.count;
        exporter->read_us = clock_monotonic_us();
        if (!scraper->is_stopped)
            uv_async_send(scraper->bell);
    }
    pthread_mutex_unlock(&scraper->lock);
}

static void finish_ended(struct scraper *scraper)
{
    int left;
    for (const CURLMsg *message;
         !scraper->is_stopped && (message = curl_multi_info_read(scraper->requests, &left));) {
        struct exporter *exporter = scraper->exporters;
        while (exporter->transfer.request != message->easy_handle)
            exporter++;
        finish(scraper, exporter, message->data.result);
    }
}

static void *run(void *argument)
{
    struct scraper *scraper = argument;
    while (!scraper->is_stopped) {
        int running;
        curl_multi_poll(scraper->requests, NULL, 0, ask_due(scraper), NULL);
        curl_multi_perform(scraper->requests, &running);
        finish_ended(scraper);
    }
    for (size_t i = 0; i < scraper->count; i++)
        curl_multi_remove_handle(scraper->requests, scraper->exporters[i].transfer.request);
    return NULL;
}

/* ---- On the other threads ---- */

struct scraper *scraper_new(const struct scrape_settings *settings, const char *node)
{
    size_t count = settings->targets.count;
    struct scraper *scraper = must_zalloc(sizeof *scraper + count * sizeof(struct exporter));
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK ||
        !(scraper->requests = curl_multi_init()))
        log_fatal("cannot start libcurl");
    scraper->interval_us = int64_min(settings->interval_ms, INT32_MAX) * 1000;
    scraper->count = count;
    pthread_mutex_init(&scraper->lock, NULL);
    for (size_t i = 0; i < count; i++) {
        struct exporter *exporter = &scraper->exporters[i];
        const struct target *target = &settings->targets.at[i];
        exporter->rules = (struct point_rules){
            {settings->only.list.at, settings->skip.list.at, settings->only.list.count,
             settings->skip.list.count},
            text_of(node),
            text_of(target->tag),
        };
        exporter->scrape = (struct scrape){target, {.rules = &exporter->rules}};
        transfer_init(&exporter->transfer, target, settings, &scraper->is_stopped);
    }
    return scraper;
}

void scraper_start(struct scraper *scraper, uv_async_t *bell)
{
    scraper->bell = bell;
    scraper->thread = thread_start("scrape", run, scraper);
}

/* The exporters take turns, so that one that is always ready cannot keep the others waiting. */
struct scrape *scraper_take(struct scraper *scraper)
{
    struct scrape *scrape = NULL;
    pthread_mutex_lock(&scraper->lock);
    for (size_t tried = 0; tried < scraper->count && !scrape; tried++) {
        struct exporter *exporter = &scraper->exporters[scraper->next_taken++ % scraper->count];
        if (exporter->state == EXPORTER_WHOLE) {
            exporter->state = EXPORTER_TAKEN;
            scrape = &exporter->scrape;
        }
    }
    pthread_mutex_unlock(&scraper->lock);
    return scrape;
}

void scraper_release(struct scraper *scraper, struct scrape *scrape)
{
    points_free(&scrape->points);
    pthread_mutex_lock(&scraper->lock);
    OWNER_OF(scrape, struct exporter, scrape)->state = EXPORTER_IDLE;
    pthread_mutex_unlock(&scraper->lock);
    curl_multi_wakeup(scraper->requests);
}

void scraper_describe(struct scraper *scraper, size_t place, Welford__Source *source,
                      struct arena *arena)
{
    const struct exporter *exporter = &scraper->exporters[place];
    source->kind = "scrape";
    source->target = exporter->scrape.target->shown;
    pthread_mutex_lock(&scraper->lock);
    source->error = arena_copy_string(arena, exporter->fault.text);
    source->points = exporter->point_count;
    source->age_seconds =
        exporter->read_us ? (double)(clock_monotonic_us() - exporter->read_us) / 1e6 : NAN;
    pthread_mutex_unlock(&scraper->lock);
}

void scraper_stop(struct scraper *scraper)
{
    pthread_mutex_lock(&scraper->lock);
    scraper->is_stopped = true;
    pthread_mutex_unlock(&scraper->lock);
    curl_multi_wakeup(scraper->requests);
}

/* The thread may hang in a read of --scrape-ca. It then keeps its memory, as the process is ending,
 * and once it is stopped it uses no other. */
void scraper_free(struct scraper *scraper)
{
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += END_WITHIN_SECONDS;
    scraper_stop(scraper);
    if (scraper->bell && pthread_timedjoin_np(scraper->thread, NULL, &deadline) != 0) {
        pthread_detach(scraper->thread);
        return;
    }
    for (size_t i = 0; i < scraper->count; i++) {
        transfer_free(&scraper->exporters[i].transfer);
        points_free(&scraper->exporters[i].scrape.points);
    }
    curl_multi_cleanup(scraper->requests);
    curl_global_cleanup();
    free(scraper);
}
