/* A source is a cursor over series in key order, each with its records: a volume, or the unfiled
 * samples of one epoch. One thread uses it. */
#pragma once

#include "daemon/replica/record.h"

struct source {
    struct text key;  /* of the current series; empty at the end */
    uint64_t epoch;   /* it has undergone the deletes up to this one */
    bool has_failed;  /* it has passed over something that is damaged */
    bool is_for_keys; /* a merge reads none of its records */

    /* Goes to the first series that is not below `key`, or to the next one. */
    void (*seek)(struct source *source, struct text key);
    void (*next)(struct source *source);
    /* Gives the series' next record, which is valid until the next call. */
    bool (*read)(struct source *source, struct record *record);

    /* These have the disk begin on what a seek or a read will need, so that the reads of many
     * sources overlap. They may be NULL. */
    void (*expect_seek)(struct source *source, struct text key);
    void (*expect_read)(struct source *source);

    void (*free)(struct source *source);
};
