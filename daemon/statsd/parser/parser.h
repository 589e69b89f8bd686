/* Turns StatsD lines into samples in one worker's intake. It allocates nothing for a series that it
 * has seen lately. */
#pragma once

#include "daemon/statsd/parser/cache.h"
#include "daemon/statsd/parser/gauges.h"
#include "daemon/statsd/parser/scan.h"

#define STATSD_WAITING_GAUGES 256

struct statsd;

struct statsd_hooks {
    /* Must call statsd_add_gauges while it holds the lock on the node's gauges. */
    void (*lend_gauges)(struct statsd *statsd);
    /* Reports a bad line, which is already counted in the intake's refusals. */
    void (*refused)(struct statsd *statsd, struct text line, const struct error *error);
};

struct statsd {
    struct intake *intake;
    const struct statsd_scanner *scanner;
    const struct statsd_hooks *hooks;
    enum gauge_signs gauge_signs;
    unsigned worker;
    bool is_repeatable; /* the sender of these lines sends them again after a crash */

    struct statsd_secret secret;
    struct statsd_cache cache;
    struct statsd_line line;

    /* Gauges wait here, each with a hold on its slot, so that many share one turn at the lock. */
    struct waiting_gauge {
        struct gauge_update update;
        int64_t time_us;
        uint32_t slot;
    } gauges[STATSD_WAITING_GAUGES];
    size_t gauge_count;
    uint64_t others_at_last_gauge; /* samples and refusals so far, when the last gauge was queued */
};

struct statsd_counts {
    uint64_t accepted; /* samples */
    uint64_t refused;  /* bad lines, and samples that the intake refused */
};

void statsd_init(struct statsd *statsd, struct intake *intake, const struct statsd_scanner *scanner,
                 const struct statsd_hooks *hooks);

/* Takes whole lines, of which the last needs no newline: a datagram, a body, or the lines of one
 * read. STATSD_PADDING bytes after `text` must be readable, whatever they hold. The reasons for
 * what is refused are left in the intake's `refusals`. */
struct statsd_counts statsd_feed(struct statsd *statsd, struct text text);

/* Counts and reports as refused a line that the caller could not feed. */
void statsd_refuse(struct statsd *statsd, struct text line, const struct error *error);

/* Applies the waiting gauges to their readings, and adds the results to the intake as samples. */
void statsd_add_gauges(struct statsd *statsd, struct statsd_gauges *gauges);

/* Call it before the intake is freed, because the cache holds slots there. */
void statsd_free(struct statsd *statsd);
