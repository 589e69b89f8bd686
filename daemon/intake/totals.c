#include "daemon/intake/totals.h"

#include <math.h>

/* A total that falls by less than this share was not reset: some, such as Linux's iowait, wobble.
 * Taking that for a reset would count the whole total again. */
#define WOBBLE 1e-3
/* A point that is dated further ahead would make all that follow look old. */
#define MAX_AHEAD_SECONDS 60
#define EXPIRED_AT_ONCE 4096
#define ENTRY_OVERHEAD_BYTES 64 /* in the index and the allocator */

/* A sender of totals that state their start. Its key, a digest, follows it in memory, as does a
 * total's. */
struct sender {
    double earliest_start; /* of a new total that counts from 0 */
    size_t total_count;
};

struct total {
    TAILQ_ENTRY(total) link;
    struct sender *sender; /* NULL if it states no start */
    double value, sum;
    struct extremes extremes;
    struct sketch bins;
    double dated, heard; /* the latest timestamp, and when its last point came */
};

#define DIGEST_TEXT(digest) ((struct text){(const char *)&(digest), sizeof(digest)})

/* ---- The two tables ---- */

static void *find(const struct index *index, struct text digest)
{
    const struct index_entry *entry = index_find_entry(index, digest, index_hash(digest));
    return entry ? (char *)entry->key - entry->id : NULL;
}

/* A key's id is the size of the entry before it. */
static void *insert(struct totals *totals, struct index *index, struct text digest, size_t size)
{
    char *entry = must_zalloc(size + key_bytes(digest));
    index_insert(index, key_place(entry + size, digest, (uint32_t)size), index_hash(digest));
    totals->bytes += ENTRY_OVERHEAD_BYTES + size + key_bytes(digest);
    return entry;
}

static void discard(struct totals *totals, struct index *index, void *entry, size_t size)
{
    const struct key *key = (const struct key *)((char *)entry + size);
    index_remove(index, key);
    totals->bytes -= ENTRY_OVERHEAD_BYTES + size + key_bytes(key_view(key));
    free(entry);
}

static void keep_bins(struct totals *totals, struct total *total, struct text bins)
{
    totals->bytes += bins.size - sketch_view(&total->bins).size;
    sketch_replace(&total->bins, bins);
}

static void forget(struct totals *totals, struct total *total)
{
    struct sender *sender = total->sender;
    if (sender && --sender->total_count == 0)
        discard(totals, &totals->senders, sender, sizeof *sender);
    else if (sender)
        sender->earliest_start = fmax(sender->earliest_start, fmax(total->heard, total->dated));
    TAILQ_REMOVE(&totals->by_use, total, link);
    totals->bytes -= sketch_view(&total->bins).size;
    sketch_free(&total->bins);
    discard(totals, &totals->by_key, total, sizeof *total);
}

static bool forget_oldest(struct totals *totals, double heard_before)
{
    struct total *oldest = TAILQ_FIRST(&totals->by_use);
    if (!oldest || oldest->heard > heard_before)
        return false;
    forget(totals, oldest);
    return true;
}

static struct sender *sender_of(struct totals *totals, const struct total_point *point)
{
    struct text digest = DIGEST_TEXT(point->sender);
    struct sender *sender = find(&totals->senders, digest);
    if (!sender) {
        sender = insert(totals, &totals->senders, digest, sizeof *sender);
        sender->earliest_start =
            fmax(totals->began_unix_seconds, point->now_unix_seconds - TOTALS_FIRST_WITHIN_SECONDS);
    }
    sender->total_count++;
    return sender;
}

/* ---- Gains ---- */

/* Whether nobody can have counted any of a total that is new here. */
static bool counts_from_zero(const struct total *total, const struct total_point *point)
{
    double age = point->unix_seconds - point->start_unix_seconds;
    /* The sender's clock may be ahead, so its start is also worked out by this node's. */
    double began = fmin(point->start_unix_seconds, point->now_unix_seconds - age);
    return age > 0 && began >= total->sender->earliest_start;
}

static void remember(struct totals *totals, struct total *total, const struct amount *amount)
{
    total->value = amount->value;
    total->sum = amount->sum;
    total->extremes = amount->extremes;
    char bytes[SKETCH_MAX_BYTES];
    if (amount->bins && amount->bins->count > 0)
        keep_bins(totals, total, histogram_write(amount->bins, bytes));
    else if (sketch_view(&total->bins).size > 0)
        keep_bins(totals, total, NO_SKETCH);
}

/* An extreme that has not moved is that of an earlier sample. */
static void subtract_extremes(struct extremes *extremes, struct extremes before)
{
    extremes->min_is_bound |= before.min_is_bound || extremes->min == before.min;
    extremes->max_is_bound |= before.max_is_bound || extremes->max == before.max;
}

/* After a reset, the gain is all of the amount. */
static void gain_histogram(struct totals *totals, struct total *total, struct amount *amount)
{
    if (amount->value == total->value) { /* a sum that ran ahead of its count waits for it */
        amount->value = 0;
        return;
    }
    const struct total before = *total;
    struct histogram earlier;
    histogram_read(&earlier, sketch_view(&total->bins));
    remember(totals, total, amount);
    if (amount->value < before.value || before.value == 0)
        return;
    if (amount->bins && earlier.count == 0) {
        amount->bins = NULL; /* it is not known which of them are new */
    } else if (amount->bins && !histogram_subtract(amount->bins, &earlier)) {
        histogram_read(amount->bins, sketch_view(&total->bins));
        return;
    }
    amount->value -= before.value;
    amount->sum -= before.sum;
    subtract_extremes(&amount->extremes, before.extremes);
}

static void gain_value(struct total *total, struct amount *amount)
{
    double before = total->value;
    if (amount->value < before * (1 - WOBBLE)) {
        total->value = amount->value;
    } else {
        total->value = fmax(before, amount->value);
        amount->value = total->value - before;
    }
}

enum total_outcome totals_step(struct totals *totals, const struct total_point *point,
                               struct amount *amount, size_t max_bytes)
{
    double now = point->now_unix_seconds;
    double dated = point->unix_seconds <= now + MAX_AHEAD_SECONDS ? point->unix_seconds : NAN;
    XXH128_hash_t digest =
        XXH3_128bits_withSeed(point->key.data, point->key.size, point->sender ^ point->instance);
    struct total *total = find(&totals->by_key, DIGEST_TEXT(digest));
    bool is_new = !total;
    if (total && total->dated > now + MAX_AHEAD_SECONDS) /* the node's clock has stepped back */
        total->dated = -INFINITY;
    if (is_new) {
        while (totals->bytes >= max_bytes)
            if (!forget_oldest(totals, now - TOTALS_KEPT_WHEN_FULL_SECONDS))
                return TOTAL_NO_ROOM;
        total = insert(totals, &totals->by_key, DIGEST_TEXT(digest), sizeof *total);
        total->sender = isnan(point->start_unix_seconds) ? NULL : sender_of(totals, point);
        total->dated = -INFINITY;
    } else if (dated < total->dated || (dated == total->dated && amount->value <= total->value)) {
        return TOTAL_REPEATED;
    } else {
        TAILQ_REMOVE(&totals->by_use, total, link);
    }
    TAILQ_INSERT_TAIL(&totals->by_use, total, link);
    total->heard = now;
    total->dated = fmax(total->dated, dated);

    if (is_new && !counts_from_zero(total, point)) {
        remember(totals, total, amount);
        return TOTAL_BASELINE;
    }
    if (amount->is_histogram)
        gain_histogram(totals, total, amount);
    else
        gain_value(total, amount);
    return TOTAL_GAINED;
}

void totals_init(struct totals *totals, double now_unix_seconds)
{
    *totals = (struct totals){.began_unix_seconds = now_unix_seconds};
    TAILQ_INIT(&totals->by_use);
}

void totals_expire(struct totals *totals, double now_unix_seconds)
{
    for (int i = 0; i < EXPIRED_AT_ONCE; i++)
        if (!forget_oldest(totals, now_unix_seconds - TOTALS_KEPT_SECONDS))
            return;
}

void totals_free(struct totals *totals)
{
    while (forget_oldest(totals, INFINITY))
        continue;
    index_free(&totals->by_key);
    index_free(&totals->senders);
}
