/* The receipts of HTTP pushes: who may hold one, and when it is forgotten. */
#include "daemon/intake/receipts.h"
#include "tests/unit/core.h"

static struct snapshot roomy = {.max_series = 1000};
static struct receipts receipts;
static struct intake intake;

/* What the last call of `take` gave. */
static struct receipt receipt;
static struct receipt_entry *entry;

static void begin(void)
{
    receipts_init(&receipts);
    intake = (struct intake){.fold = fold_choose("auto"), .snapshot = &roomy};
}

static void commit(struct seal *seal, int64_t now_ms)
{
    for (size_t i = 0; i < seal->receipts.count; i++)
        receipts_committed(&receipts, &seal->receipts.at[i], now_ms);
    seal_free(seal);
}

static void end(void)
{
    seal_free(intake_seal(&intake));
    intake_free(&intake);
    receipts_free(&receipts);
}

static enum receipt_outcome take(uint64_t key, uint64_t body)
{
    receipt = (struct receipt){{7, key}, .body = body};
    return receipts_take(&receipts, &receipt, &entry);
}

static void mark(uint64_t fed)
{
    receipt.fed = fed;
    receipt_mark(entry, &receipt, &intake);
}

/* A whole push, committed. `refusals` may be NULL. */
static void push(uint64_t key, struct tally *refusals, int64_t now_ms)
{
    assert_int_equal(take(key, 0), RECEIPT_NEW);
    receipt.refusals = refusals;
    mark(1);
    receipts_release(&receipts, entry, now_ms);
    commit(intake_seal(&intake), now_ms);
}

TEST(the_next_try_waits_for_every_mark_and_goes_on_from_the_last)
{
    begin();
    assert_int_equal(take(1, 5), RECEIPT_NEW);
    mark(10);
    mark(20);
    struct seal *first = intake_seal(&intake);
    assert_int_equal(first->receipts.count, 1);
    assert_int_equal(first->receipts.at[0].receipt.fed, 20);
    mark(30);
    assert_false(intake_is_empty(&intake));
    assert_int_equal(take(1, 5), RECEIPT_BUSY);
    assert_int_equal(take(1, 6), RECEIPT_OTHER_BODY);
    receipts_release(&receipts, entry, 0);
    commit(first, 0);
    assert_int_equal(take(1, 5), RECEIPT_BUSY);

    commit(intake_seal(&intake), 0);
    assert_int_equal(take(1, 6), RECEIPT_OTHER_BODY);
    assert_int_equal(take(1, 5), RECEIPT_KNOWN);
    assert_int_equal(receipt.fed, 30);
    assert_int_equal(take(1, 5), RECEIPT_BUSY);
    end();
}

TEST(a_try_that_fed_nothing_leaves_its_key_free)
{
    begin();
    assert_int_equal(take(1, 5), RECEIPT_NEW);
    receipts_release(&receipts, entry, 0);
    assert_true(intake_is_empty(&intake));
    assert_int_equal(take(1, 6), RECEIPT_NEW);
    end();
}

TEST(a_receipt_is_forgotten_a_day_after_its_last_try_and_a_held_one_never)
{
    begin();
    for (uint64_t key = 1; key <= 3; key++)
        push(key, NULL, 0);
    assert_int_equal(take(1, 0), RECEIPT_KNOWN);
    receipts_release(&receipts, entry, 1);
    assert_int_equal(take(2, 0), RECEIPT_KNOWN);
    assert_false(receipts_expire(&receipts, &intake, RECEIPT_KEEP_MS - 1));
    assert_true(intake_is_empty(&intake));

    assert_false(receipts_expire(&receipts, &intake, RECEIPT_KEEP_MS));
    assert_int_equal(intake.receipts.count, 1);
    assert_int_equal(intake.receipts.at[0].receipt.key[1], 3);
    assert_true(intake.receipts.at[0].forget);
    receipts_expire(&receipts, &intake, 9 * RECEIPT_KEEP_MS);
    assert_int_equal(intake.receipts.count, 2);
    assert_int_equal(intake.receipts.at[1].receipt.key[1], 1);
    end();
}

/* If the key were free sooner, the old row's removal, in another worker's seal, could take the new
 * row with it. */
TEST(a_key_is_free_again_only_once_its_removal_is_committed)
{
    begin();
    push(1, NULL, 0);
    receipts_expire(&receipts, &intake, RECEIPT_KEEP_MS);
    assert_int_equal(take(1, 0), RECEIPT_BUSY);
    assert_int_equal(take(1, 9), RECEIPT_BUSY);
    commit(intake_seal(&intake), RECEIPT_KEEP_MS);
    assert_null(receipts.by_key);
    assert_int_equal(take(1, 9), RECEIPT_NEW);
    end();
}

TEST(past_the_cap_the_oldest_go_early_and_a_recent_one_is_reported)
{
    begin();
    receipts_restore(&receipts, &(struct receipt){.key = {7, 0}}, 0);
    for (uint64_t key = 1; key <= RECEIPTS_MAX; key++)
        push(key, NULL, 0);
    assert_false(receipts_expire(&receipts, &intake, 0));
    push(RECEIPTS_MAX + 1, NULL, 0);
    assert_true(receipts_expire(&receipts, &intake, RECEIPT_RECENT_MS - 1));
    push(RECEIPTS_MAX + 2, NULL, 0);
    assert_false(receipts_expire(&receipts, &intake, RECEIPT_RECENT_MS));
    commit(intake_seal(&intake), 0);
    assert_int_equal(receipts.idle_count, RECEIPTS_MAX);
    assert_int_equal(take(2, 0), RECEIPT_NEW);
    assert_int_equal(take(3, 0), RECEIPT_KNOWN);
    end();
}

TEST(the_messages_of_refusals_have_a_bound_of_their_own)
{
    struct error error = {0};
    memset(error.text, 'x', sizeof error.text - 1);
    struct tally *refusals = NULL;
    for (error.reason = 0; error.reason < 10; error.reason++)
        tally_add(&refusals, &error, 1);
    size_t fitting = RECEIPTS_MAX_REFUSAL_BYTES / (sizeof *refusals + 10 * strlen(error.text));
    begin();
    for (uint64_t key = 0; key < fitting + 3; key++)
        push(key, refusals, 0);
    assert_true(receipts_expire(&receipts, &intake, 0));
    assert_int_equal(intake.receipts.count, 3);
    tally_free(refusals);
    end();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_next_try_waits_for_every_mark_and_goes_on_from_the_last),
        cmocka_unit_test(a_try_that_fed_nothing_leaves_its_key_free),
        cmocka_unit_test(a_receipt_is_forgotten_a_day_after_its_last_try_and_a_held_one_never),
        cmocka_unit_test(a_key_is_free_again_only_once_its_removal_is_committed),
        cmocka_unit_test(past_the_cap_the_oldest_go_early_and_a_recent_one_is_reported),
        cmocka_unit_test(the_messages_of_refusals_have_a_bound_of_their_own),
    };
    return cmocka_run_group_tests(tests, set_index_secret, NULL);
}
