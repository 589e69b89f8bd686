#include "daemon/server/refusals.h"

#include <inttypes.h>
#include <stdio.h>

#include "daemon/base/log.h"
#include "daemon/base/system.h"
#include "proto/text.h"

/* For each reason, the log takes a burst of lines, and then one line in each period. */
#define LOG_BURST 10
#define LOG_PERIOD_US INT64_C(10000000)

void refusals_init(struct refusals *refusals)
{
    memset(refusals, 0, sizeof *refusals);
    pthread_mutex_init(&refusals->lock, NULL);
}

static void log_if_allowed(struct refusals *refusals, unsigned reason)
{
    struct refusal_count *counted = &refusals->reasons[reason];
    int64_t now_us = clock_monotonic_us();
    if (counted->log_debt_us > now_us + (LOG_BURST - 1) * LOG_PERIOD_US)
        return;
    counted->log_debt_us =
        LOG_PERIOD_US + (counted->log_debt_us > now_us ? counted->log_debt_us : now_us);
    log_warning("refused %" PRIu64 " (%s): %s", counted->count - counted->logged,
                reason_name((reason_t)reason, (char[REASON_NAME_SIZE]){0}), counted->latest);
    counted->logged = counted->count;
}

static void add(struct refusals *refusals, unsigned reason, uint64_t count, const char *message,
                const char *sender)
{
    pthread_mutex_lock(&refusals->lock);
    struct refusal_count *counted = &refusals->reasons[reason];
    refusals->total += count;
    counted->count += count;
    char start[680];
    snprintf(counted->latest, sizeof counted->latest, "%s (from %.64s)",
             text_escape(text_of(message), start, sizeof start), sender);
    log_if_allowed(refusals, reason);
    pthread_mutex_unlock(&refusals->lock);
}

void refusals_add(struct refusals *refusals, const struct error *error, const char *sender)
{
    add(refusals, error->reason, 1, error->text, sender);
}

void refusals_add_tally(struct refusals *refusals, const struct tally *tally, const char *sender)
{
    for (unsigned reason = 0; reason < REASON_COUNT; reason++)
        if (tally->reasons[reason].count > 0)
            add(refusals, reason, tally->reasons[reason].count, tally->reasons[reason].message,
                sender);
}

void refusals_tick(struct refusals *refusals)
{
    pthread_mutex_lock(&refusals->lock);
    for (unsigned reason = 0; reason < REASON_COUNT; reason++)
        if (refusals->reasons[reason].logged < refusals->reasons[reason].count)
            log_if_allowed(refusals, reason);
    pthread_mutex_unlock(&refusals->lock);
}

uint64_t refusals_total(struct refusals *refusals)
{
    pthread_mutex_lock(&refusals->lock);
    uint64_t total = refusals->total;
    pthread_mutex_unlock(&refusals->lock);
    return total;
}

size_t refusals_encode(struct refusals *refusals, struct arena *arena, Welford__Refusal ***list)
{
    struct tally tally = {0};
    pthread_mutex_lock(&refusals->lock);
    for (unsigned reason = 0; reason < REASON_COUNT; reason++) {
        tally.reasons[reason].count = refusals->reasons[reason].count;
        tally.reasons[reason].message = refusals->reasons[reason].latest;
    }
    size_t count = tally_encode(&tally, arena, list);
    pthread_mutex_unlock(&refusals->lock);
    return count;
}
