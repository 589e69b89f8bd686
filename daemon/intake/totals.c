#include "daemon/intake/totals.h"

#include <math.h>

/* A total that falls by less than this share was not reset: some, such as Linux's iowait, wobble.
 * Taking that for a reset would count the whole total again. */
#define WOBBLE 1e-3
#define EXPIRED_AT_ONCE 4096
#define TOTALS_A_PIECE 512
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
    uint64_t step;         /* the last that moved it */
    double value, sum;
    struct extremes extremes;
    struct sketch bins;
    double dated, heard; /* the latest timestamp, and when its last point came */
    double deleted_to;   /* the latest timestamp of what is being sent anew; 0 if nothing is */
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

#define DIGEST_OF(entry) key_view((const struct key *)((entry) + 1))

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
    totals->forgotten = size_max(totals->forgotten, total->step);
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

/* Counts one more total of the sender. `earliest_start` is for one that is new. */
static struct sender *sender_of(struct totals *totals, struct text digest, double earliest_start)
{
    struct sender *sender = find(&totals->senders, digest);
    if (!sender) {
        sender = insert(totals, &totals->senders, digest, sizeof *sender);
        sender->earliest_start = earliest_start;
    }
    sender->total_count++;
    return sender;
}

/* ---- Copies ---- */

/* The message borrows the total's bytes. */
static Piece__Total describe(const struct total *total)
{
    Piece__Total copy = PIECE__TOTAL__INIT;
    copy.digest = text_to_bytes(DIGEST_OF(total));
    if (total->sender) {
        copy.sender = text_to_bytes(DIGEST_OF(total->sender));
        copy.earliest_start = total->sender->earliest_start;
    }
    copy.step = total->step;
    copy.value = total->value;
    copy.sum = total->sum;
    copy.min = total->extremes.min;
    copy.max = total->extremes.max;
    copy.min_is_bound = total->extremes.min_is_bound;
    copy.max_is_bound = total->extremes.max_is_bound;
    copy.bins = text_to_bytes(sketch_view(&total->bins));
    copy.dated = total->dated;
    copy.heard = total->heard;
    copy.deleted_to = total->deleted_to;
    return copy;
}

static void take_copy(struct totals *totals, const Piece__Total *copy)
{
    struct total *total = find(&totals->by_key, text_of_bytes(copy->digest));
    if (!total) {
        total = insert(totals, &totals->by_key, text_of_bytes(copy->digest), sizeof *total);
        if (copy->sender.len > 0)
            total->sender = sender_of(totals, text_of_bytes(copy->sender), -INFINITY);
    } else if (total->step < copy->step) {
        TAILQ_REMOVE(&totals->by_use, total, link);
    } else {
        return;
    }
    TAILQ_INSERT_TAIL(&totals->by_use, total, link);
    if (total->sender)
        total->sender->earliest_start = fmax(total->sender->earliest_start, copy->earliest_start);
    total->step = copy->step;
    total->value = copy->value;
    total->sum = copy->sum;
    total->extremes =
        (struct extremes){copy->min, copy->max, copy->min_is_bound, copy->max_is_bound};
    keep_bins(totals, total, text_of_bytes(copy->bins));
    total->dated = copy->dated;
    total->heard = copy->heard;
    total->deleted_to = copy->deleted_to;
    totals->steps = size_max(totals->steps, copy->step);
}

void totals_encode(const struct totals *totals, struct pieces *out)
{
    for (const struct total *total = TAILQ_FIRST(&totals->by_use); total;) {
        Piece__Total copies[TOTALS_A_PIECE], *list[TOTALS_A_PIECE];
        Piece__Totals message = PIECE__TOTALS__INIT;
        message.forgotten = totals->forgotten;
        message.totals = list;
        for (; total && message.n_totals < TOTALS_A_PIECE; total = TAILQ_NEXT(total, link)) {
            copies[message.n_totals] = describe(total);
            list[message.n_totals] = &copies[message.n_totals];
            message.n_totals++;
        }
        vec_push(out, piece_pack(PIECE_TOTALS, &message));
    }
}

void totals_decode(struct totals *totals, const struct piece *piece)
{
    Piece__Totals *message = piece_unpack(piece);
    for (size_t i = 0; i < message->n_totals; i++)
        take_copy(totals, message->totals[i]);
    totals->forgotten = size_max(totals->forgotten, message->forgotten);
    while (!TAILQ_EMPTY(&totals->by_use) && TAILQ_FIRST(&totals->by_use)->step <= totals->forgotten)
        forget(totals, TAILQ_FIRST(&totals->by_use));
    message_free(message);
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

static struct total *begin_total(struct totals *totals, const struct total_point *point,
                                 struct text digest, size_t max_bytes)
{
    double now = point->now_unix_seconds;
    while (totals->bytes >= max_bytes)
        if (!forget_oldest(totals, now - TOTALS_KEPT_WHEN_FULL_SECONDS))
            return NULL;
    struct total *total = insert(totals, &totals->by_key, digest, sizeof *total);
    if (!isnan(point->start_unix_seconds))
        total->sender =
            sender_of(totals, DIGEST_TEXT(point->sender),
                      fmax(totals->began_unix_seconds, now - TOTALS_FIRST_WITHIN_SECONDS));
    total->dated = -INFINITY;
    TAILQ_INSERT_TAIL(&totals->by_use, total, link);
    return total;
}

/* What was deleted is being sent anew, so the total goes back to before its first point. */
static void rewind_total(struct totals *totals, struct total *total)
{
    total->deleted_to = fmax(total->deleted_to, total->dated);
    total->dated = -INFINITY;
    remember(totals, total, &(struct amount){0});
}

enum total_outcome totals_step(struct totals *totals, const struct total_point *point,
                               struct amount *amount, size_t max_bytes, struct totals *moved)
{
    double now = point->now_unix_seconds;
    double dated =
        point->unix_seconds <= now + TOTALS_MAX_AHEAD_SECONDS ? point->unix_seconds : NAN;
    XXH128_hash_t digest =
        XXH3_128bits_withSeed(point->key.data, point->key.size, point->sender ^ point->instance);
    struct total *total = find(&totals->by_key, DIGEST_TEXT(digest));
    if (total && total->heard <= now - TOTALS_KEPT_SECONDS) { /* the node was down for that long */
        forget(totals, total);
        total = NULL;
    }
    if (total &&
        total->dated > now + TOTALS_MAX_AHEAD_SECONDS) /* the node's clock has stepped back */
        total->dated = -INFINITY;
    bool is_baseline = false;
    if (!total) {
        if (!(total = begin_total(totals, point, DIGEST_TEXT(digest), max_bytes)))
            return TOTAL_NO_ROOM;
        is_baseline = !counts_from_zero(total, point);
    } else if (dated < total->dated || (dated == total->dated && amount->value <= total->value)) {
        if (total->heard >= point->deleted_unix_seconds)
            return TOTAL_REPEATED;
        rewind_total(totals, total);
        is_baseline = !counts_from_zero(total, point);
    } else if (total->deleted_to > 0 && !(dated <= total->deleted_to)) {
        is_baseline = total->dated < total->deleted_to; /* the rest of that stays deleted */
        total->deleted_to = 0;
    }
    TAILQ_REMOVE(&totals->by_use, total, link);
    TAILQ_INSERT_TAIL(&totals->by_use, total, link);
    total->step = ++totals->steps;
    total->heard = now;
    total->dated = fmax(total->dated, dated);

    if (is_baseline)
        remember(totals, total, amount);
    else if (amount->is_histogram)
        gain_histogram(totals, total, amount);
    else
        gain_value(total, amount);
    if (moved) {
        Piece__Total copy = describe(total);
        take_copy(moved, &copy);
        moved->forgotten = totals->forgotten;
    }
    return is_baseline ? TOTAL_BASELINE : TOTAL_GAINED;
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
