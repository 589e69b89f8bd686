/* An answer as it is printed, page by page: in JSON, in CSV, or as a table for people. */
#pragma once

#include "client/cli/command.h"
#include "client/cli/field.h"
#include "client/cli/table.h"
#include "proto/key.h"

/* Prints what an answer covers. Prints nothing unless `page` is the answer's first. */
void listing_heading(FILE *out, const Welford__Answer *page);

/* Warns of the groups and series that a comparison of `statistic` leaves out. */
void listing_left_out(FILE *out, const Welford__Comparison *comparison, const char *statistic);

struct listing {
    /* Adds a page's rows to the table, which it starts while `series_count` is 0. NULL gives the
     * usual tables. It is not called for JSON or CSV. */
    void (*print)(struct listing *listing, const Welford__Answer *page);
    struct table *table;
    const Welford__Query *query;
    bool json, begun, complete, has_epoch, no_keeper, failed;
    struct error failure; /* why a page could not be taken */
    size_t series_count;  /* on earlier pages */
    uint64_t left_out;    /* of a comparison */
    bool has_by[KEY_MAX_TAGS];
};

/* Asks the query and prints its answer. An answer with no series is a failure. The caller sets only
 * `print`, and zeroes the rest. */
enum exit_status listing_ask(struct listing *listing, const struct invocation *invocation,
                             const Welford__Request *request, struct error *error);
