#include "daemon/intake/quota.h"

#include <ctype.h>

#include "proto/key.h"

#define RESERVE_REFUSAL                                                                            \
    "a new series, and the last tenth of --max-series %zu is kept for %s that hold few"

#define AFTER_ANY_TAG (KEY_TAG_MARK + 1)
#define AFTER_ANY_TEXT '\xff' /* UTF-8 has no such byte */
#define CROWD_PARTS 16

/* The series under one prefix. */
struct holding {
    size_t cost;
    struct order_range most; /* the snapshot's keys or the unconfirmed ones, whichever cost more */
};

static struct holding find_holding(struct quota *quota, const struct snapshot *snapshot,
                                   struct text prefix, char next_below)
{
    for (; quota->ordered < quota->unconfirmed.count; quota->ordered++)
        order_insert(&quota->cow, &quota->order, quota->unconfirmed.at[quota->ordered].key);
    struct order_range counted = order_prefix(snapshot->order, prefix, next_below);
    struct order_range unconfirmed = order_prefix(quota->order, prefix, next_below);
    return (struct holding){counted.cost + unconfirmed.cost,
                            counted.cost > unconfirmed.cost ? counted : unconfirmed};
}

/* Whether a name or a node that has `held` may take `cost` more, with `left` remaining under the
 * cap. Its first series is always allowed, so that the reserve can be used to its end. */
static bool is_little(size_t held, size_t cost, size_t left)
{
    return held == 0 || held + cost <= left / 2;
}

/* The word of `name` that starts at `from`. It ends after a separator, or before a digit that
 * follows something else. */
static struct text word_at(struct text name, size_t from)
{
    const unsigned char *bytes = (const unsigned char *)name.data;
    size_t end = from;
    while (end < name.size) {
        unsigned char byte = bytes[end++];
        if ((isascii(byte) && !isalnum(byte)) ||
            (!isdigit(byte) && end < name.size && isdigit(bytes[end])))
            break;
    }
    return (struct text){name.data + from, end - from};
}

/* Whether the names in the range go on from their prefix with an id, as in request.4711. It reads
 * the next word at evenly spaced keys: ids differ at each step, while a common word repeats. That
 * holds whatever an id looks like. */
static bool is_crowd(struct order_range range, size_t prefix_size)
{
    struct text before = {0};
    for (size_t part = 0; part <= CROWD_PARTS; part++) {
        const struct key *key = order_range_key(range, (range.cost - 1) * part / CROWD_PARTS);
        struct text word = word_at(key_name(key_view(key)), prefix_size);
        if (part > 0 && text_equal(word, before))
            return false;
        before = word;
    }
    return true;
}

/* Whether the name may take from the reserve. Names such as request.4711.time hold one series each,
 * so a crowd of them under one prefix counts as one name. The shortest prefix is one byte, for
 * names that begin with their id. */
static bool name_holds_little(struct quota *quota, const struct snapshot *snapshot,
                              struct text name, size_t cost, size_t left)
{
    if (!is_little(find_holding(quota, snapshot, name, AFTER_ANY_TAG).cost, cost, left))
        return false;
    for (size_t size = 1; size < name.size; size += word_at(name, size).size) {
        struct holding family =
            find_holding(quota, snapshot, (struct text){name.data, size}, AFTER_ANY_TEXT);
        if (is_little(family.cost, cost, left))
            break;
        if (is_crowd(family.most, size))
            return false;
    }
    return true;
}

/* A node that has added under half of its even share may add to any name, up to the middle of the
 * reserve. So a host that joins is seen, also under a name that another host has flooded. */
static bool node_holds_little(const struct quota *quota, const struct snapshot *snapshot,
                              size_t used)
{
    size_t workers = (size_t)snapshot->nodes_reporting * (quota->other_workers + 1);
    return snapshot->nodes_reporting > 1 &&
           used <= snapshot->max_series - cap_reserve(snapshot) / 2 &&
           quota->admitted_cost * workers <= snapshot->max_series / 2;
}

static bool take_from_reserve(struct quota *quota, const struct snapshot *snapshot,
                              const struct key *key, size_t used, struct error *error)
{
    size_t cost = key_cost(key), left = snapshot->max_series - used;
    if (snapshot->nodes_reporting > 1 &&
        !is_little(quota->reserve_cost, cost, left / (quota->other_workers + 1)))
        return error_set(error, REASON(SERIES_LIMIT), RESERVE_REFUSAL, snapshot->max_series,
                         "nodes");
    if (!node_holds_little(quota, snapshot, used + cost) &&
        !name_holds_little(quota, snapshot, key_name(key_view(key)), cost, left))
        return error_set(error, REASON(SERIES_LIMIT), RESERVE_REFUSAL, snapshot->max_series,
                         "names");
    quota->reserve_cost += cost;
    return true;
}

bool quota_admit(struct quota *quota, const struct snapshot *snapshot, struct admission admission,
                 struct error *error)
{
    size_t cost = key_cost(admission.key), used = cap_used(snapshot) + quota->unconfirmed_cost;
    if (used + cost > snapshot->max_series)
        return error_set(error, REASON(SERIES_LIMIT),
                         "a new series%s, and the cluster is at its --max-series of %zu",
                         cost > 1 ? ", which counts as several for its length" : "",
                         snapshot->max_series);
    if (used + cost > cap_reserve_start(snapshot) &&
        !take_from_reserve(quota, snapshot, admission.key, used, error))
        return false;
    vec_push(&quota->unconfirmed, admission);
    quota->unconfirmed_cost += cost;
    quota->admitted_cost += cost;
    return true;
}

void quota_confirm(struct quota *quota, const struct snapshot *snapshot, uint64_t sequence,
                   void (*each)(void *context, const struct key *key), void *context)
{
    size_t count = 0;
    for (; count < quota->unconfirmed.count && quota->unconfirmed.at[count].sequence < sequence;
         count++) {
        quota->unconfirmed_cost -= key_cost(quota->unconfirmed.at[count].key);
        each(context, quota->unconfirmed.at[count].key);
    }
    if (count > 0) {
        vec_remove(&quota->unconfirmed, 0, count);
        order_clear(&quota->cow, &quota->order);
        quota->ordered = 0;
    }
    if (quota->unconfirmed.count == 0)
        vec_free(&quota->unconfirmed);

    /* Removals give the reserve back. */
    size_t used = cap_used(snapshot) + quota->unconfirmed_cost, start = cap_reserve_start(snapshot);
    quota->reserve_cost = size_min(quota->reserve_cost, used > start ? used - start : 0);
}

void quota_free(struct quota *quota)
{
    order_clear(&quota->cow, &quota->order);
    vec_free(&quota->unconfirmed);
}
