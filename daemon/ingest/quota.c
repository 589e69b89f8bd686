#include "daemon/ingest/quota.h"

#include <ctype.h>

#include "proto/key.h"

#define RESERVE_REFUSAL                                                                            \
    "a new series, and the last tenth of --max-series %zu is kept for %s that hold few"

#define ID_MIN_DIGITS 4
#define AFTER_ANY_TAG (KEY_TAG_MARK + 1)
#define AFTER_ANY_TEXT '\xff' /* UTF-8 has no such byte */

static size_t prefix_cost(struct quota *quota, const struct snapshot *snapshot, struct text prefix,
                          char next_below)
{
    for (; quota->ordered < quota->unconfirmed.count; quota->ordered++)
        order_insert(&quota->cow, &quota->order, quota->unconfirmed.at[quota->ordered].key);
    return order_prefix_cost(snapshot->order, prefix, next_below) +
           order_prefix_cost(quota->order, prefix, next_below);
}

/* Cuts the name before its first id: a run of hexadecimal digits, not all of them letters. */
static bool cut_at_id(struct text *name)
{
    size_t run = 0;
    bool has_decimal = false;
    for (size_t at = 0; at < name->size; at++) {
        unsigned char byte = (unsigned char)name->data[at];
        run = isxdigit(byte) ? run + 1 : 0;
        has_decimal = run > 0 && (has_decimal || isdigit(byte));
        if (run >= ID_MIN_DIGITS && has_decimal) {
            name->size = at + 1 - run;
            return true;
        }
    }
    return false;
}

/* Names such as request.12345.time hold one series each. Where there are more of them than the
 * whole reserve, they count as one name. */
static size_t name_cost(struct quota *quota, const struct snapshot *snapshot, struct text name)
{
    struct text stem = name;
    size_t family = cut_at_id(&stem) ? prefix_cost(quota, snapshot, stem, AFTER_ANY_TEXT) : 0;
    return family > cap_reserve(snapshot) ? family
                                          : prefix_cost(quota, snapshot, name, AFTER_ANY_TAG);
}

/* The first series is always little, so that the reserve can be used to its end. */
static bool is_little(size_t held, size_t cost, size_t left)
{
    return held == 0 || held + cost <= left / 2;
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
        !is_little(name_cost(quota, snapshot, key_name(key_view(key))), cost, left))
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
