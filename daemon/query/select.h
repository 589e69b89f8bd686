/* Finds the series of a snapshot that a name pattern and tag patterns match, in key order. */
#pragma once

#include "daemon/replica/snapshot.h"
#include "daemon/series/pattern.h"
#include "proto/key.h"

struct tag_filter {
    struct text key;
    struct pattern value;
};

struct selector {
    struct pattern name;
    struct tag_filter *tags;
    size_t tag_count;
};

/* An empty `name` matches every name. The selector lives in `arena`. */
bool selector_compile(struct selector *selector, struct text name, Welford__Tag *const *tags,
                      size_t tag_count, struct arena *arena, struct error *error);
/* Compiles a delete's selector. It refuses an empty name, so that deleting everything must be asked
 * for with a *. */
bool selector_compile_delete(struct selector *selector, const Welford__Delete *request,
                             struct arena *arena, struct error *error);
/* The same for a packed request that the root has compiled before. */
struct selector selector_of_past_delete(struct text packed, struct arena *arena);
bool selector_check_tag_key(struct text key, struct error *error);

bool selector_matches(const struct selector *selector, struct text key);

/* A search of any sorted keys, from pattern_prefix of the selector's name on. It leaps over ranges
 * of keys that cannot match, so finding one series by its tags does not read every series of its
 * name. */
struct search {
    const struct selector *selector;
    unsigned misses; /* how many keys in a row have not matched */
};

enum finding {
    FINDING_MATCH,
    FINDING_MISS, /* go on with the next key */
    FINDING_LEAP, /* go on with the first key that is not below the target */
    FINDING_END,  /* no later key can match */
};

struct leap_target {
    size_t size;
    char data[KEY_MAX_BYTES + PATTERN_MAX_BYTES];
};

enum finding search_look_at(struct search *search, struct text key, struct leap_target *target);

/* A search of a snapshot's keys. */
struct selection {
    struct search search;
    const struct order *order;
    struct order_cursor cursor;
    bool ended;
};

void selection_begin(struct selection *selection, const struct selector *selector,
                     const struct snapshot *snapshot);

/* Returns the next key that matches, and takes each key that it looks at off `budget`. Returns NULL
 * once the budget is spent, or the walk has `ended`. */
const struct key *selection_next(struct selection *selection, size_t *budget);
