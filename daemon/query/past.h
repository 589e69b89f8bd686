/* What an answer sees of the archive. archive/ implements it, so that query/ touches no file. */
#pragma once

#include "daemon/query/select.h"
#include "daemon/replica/record.h"
#include "daemon/series/spans.h"

struct past {
    struct spans buckets; /* of all the files and unfiled samples; they may overlap */
    struct spans gaps;    /* in which it may lack samples */

    /* Starts before the first series that matches and has a bucket that overlaps the span. With
     * `looks_back`, it also gives the series that have only earlier buckets. */
    void (*begin)(struct past *past, const struct selector *selector, struct time_span span,
                  bool looks_back);

    /* Moves on to the next series, and takes the work off `budget`. Returns false once the budget
     * is spent or `ended` is set. `key` is valid until the next call. */
    bool (*next)(struct past *past, size_t *budget, struct text *key);
    bool ended;

    /* Gives the series' next record that overlaps the span, which is valid until the next call. Of
     * two records that overlap each other, the later has the samples that came later. */
    bool (*read)(struct past *past, struct record *record);
    /* Once all are read, with `looks_back`: whether the series has a bucket before the span. */
    bool has_earlier;

    /* For a walk's copy of a key. It is here so that the many questions with no past stay small. */
    _Alignas(struct key) char key_space[sizeof(struct key) + KEY_MAX_BYTES + 1];
};
