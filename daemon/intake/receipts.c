#include "daemon/intake/receipts.h"

#include <search.h>

struct receipt_entry {
    /* The receipt as last committed. It comes first, so that a bare receipt can be a search key. */
    struct receipt receipt;
    unsigned marks; /* how many of its marks are not yet committed */
    bool is_taken, is_stored, is_expired;
    bool is_restored; /* it was read from the store and not used since, so its age is unknown */
    int64_t idle_since_ms;
    uint64_t mark_sequence; /* the seal that has its newest mark */
    size_t mark_place;      /* that mark's index in the seal */
    TAILQ_ENTRY(receipt_entry) link;
};

static int by_key(const void *a, const void *b)
{
    const struct receipt *first = a, *second = b;
    return memcmp(first->key, second->key, sizeof first->key);
}

static void free_entry(void *entry)
{
    tally_free(((struct receipt_entry *)entry)->receipt.refusals);
    free(entry);
}

void receipts_init(struct receipts *receipts)
{
    *receipts = (struct receipts){0};
    TAILQ_INIT(&receipts->idle);
}

void receipts_free(struct receipts *receipts)
{
    tdestroy(receipts->by_key, free_entry);
}

static struct receipt_entry *add(struct receipts *receipts, const struct receipt *receipt)
{
    struct receipt_entry *entry = must_zalloc(sizeof *entry);
    entry->receipt = receipt_copy(receipt);
    if (!tsearch(entry, &receipts->by_key, by_key))
        abort();
    return entry;
}

static size_t refusal_bytes(const struct receipt_entry *entry)
{
    const struct tally *tally = entry->receipt.refusals;
    size_t bytes = tally ? sizeof *tally : 0;
    for (unsigned reason = 0; tally && reason < REASON_COUNT; reason++)
        if (tally->reasons[reason].message)
            bytes += strlen(tally->reasons[reason].message);
    return bytes;
}

static bool is_held(const struct receipt_entry *entry)
{
    return entry->is_taken || entry->marks > 0;
}

/* Once nothing holds the entry, it is listed as idle if the store has it, and otherwise freed. */
static void settle(struct receipts *receipts, struct receipt_entry *entry, int64_t now_ms)
{
    if (is_held(entry))
        return;
    if (!entry->is_stored) {
        tdelete(entry, &receipts->by_key, by_key);
        free_entry(entry);
        return;
    }
    entry->idle_since_ms = now_ms;
    TAILQ_INSERT_TAIL(&receipts->idle, entry, link);
    receipts->idle_count++;
    receipts->idle_refusal_bytes += refusal_bytes(entry);
}

static void unlist(struct receipts *receipts, struct receipt_entry *entry)
{
    TAILQ_REMOVE(&receipts->idle, entry, link);
    receipts->idle_count--;
    receipts->idle_refusal_bytes -= refusal_bytes(entry);
}

void receipts_restore(struct receipts *receipts, const struct receipt *receipt, int64_t now_ms)
{
    struct receipt_entry *entry = add(receipts, receipt);
    entry->is_stored = entry->is_restored = true;
    settle(receipts, entry, now_ms);
}

enum receipt_outcome receipts_take(struct receipts *receipts, struct receipt *receipt,
                                   struct receipt_entry **entry)
{
    struct receipt_entry **found = tfind(receipt, &receipts->by_key, by_key);
    if (!found) {
        *entry = add(receipts, receipt);
        (*entry)->is_taken = true;
        return RECEIPT_NEW;
    }
    struct receipt_entry *known = *found;
    if (known->receipt.body != receipt->body && !known->is_expired)
        return RECEIPT_OTHER_BODY;
    if (is_held(known))
        return RECEIPT_BUSY;
    unlist(receipts, known);
    known->is_taken = true;
    known->is_restored = false;
    *receipt = receipt_copy(&known->receipt);
    *entry = known;
    return RECEIPT_KNOWN;
}

void receipt_mark(struct receipt_entry *entry, const struct receipt *receipt, struct intake *intake)
{
    if (entry->marks == 0 || entry->mark_sequence != intake->sequence) {
        entry->marks++;
        entry->mark_sequence = intake->sequence;
        entry->mark_place = intake->receipts.count;
        vec_push(&intake->receipts, (struct receipt_mark){.entry = entry});
    }
    struct receipt_mark *newest = &intake->receipts.at[entry->mark_place];
    tally_free(newest->receipt.refusals);
    newest->receipt = receipt_copy(receipt);
    newest->forget = entry->is_expired;
}

void receipts_release(struct receipts *receipts, struct receipt_entry *entry, int64_t now_ms)
{
    entry->is_taken = false;
    settle(receipts, entry, now_ms);
}

void receipts_committed(struct receipts *receipts, const struct receipt_mark *mark, int64_t now_ms)
{
    struct receipt_entry *entry = mark->entry;
    tally_free(entry->receipt.refusals);
    entry->receipt = receipt_copy(&mark->receipt);
    entry->is_stored = !mark->forget;
    entry->marks--;
    settle(receipts, entry, now_ms);
}

bool receipts_expire(struct receipts *receipts, struct intake *intake, int64_t now_ms)
{
    bool was_recent = false;
    for (struct receipt_entry *oldest; (oldest = TAILQ_FIRST(&receipts->idle));) {
        int64_t age_ms = now_ms - oldest->idle_since_ms;
        if (receipts->idle_count <= RECEIPTS_MAX && age_ms < RECEIPT_KEEP_MS &&
            receipts->idle_refusal_bytes <= RECEIPTS_MAX_REFUSAL_BYTES)
            break;
        was_recent |= age_ms < RECEIPT_RECENT_MS && !oldest->is_restored;
        unlist(receipts, oldest);
        oldest->is_expired = true;
        receipt_mark(oldest, &oldest->receipt, intake);
    }
    return was_recent;
}
