/* The mailbox: its order, its bound, and who frees a letter. */
#include "daemon/base/mailbox.h"

#include <stdatomic.h>

#include "tests/unit/unit.h"

#define NEVER_US (INT64_MAX / 2)
#define LETTERS 20000
#define LETTER_BYTES (MAILBOX_MAX_BYTES / 4)

static struct mailbox mailbox;
static atomic_int discarded;

static void discard(void *letter)
{
    discarded += *(int *)letter;
}

static void open_mailbox(void)
{
    discarded = 0;
    mailbox_init(&mailbox, sizeof(int), discard);
}

static void *post_all(void *unused)
{
    for (int i = 0; i < LETTERS; i++)
        mailbox_post(&mailbox, &i, LETTER_BYTES);
    return unused;
}

TEST(large_letters_arrive_in_order_and_within_the_bound)
{
    open_mailbox();
    pthread_t sender = thread_start("sender", post_all, NULL);
    for (int next = 0; next < LETTERS;) {
        size_t count;
        mailbox_wait(&mailbox, NEVER_US);
        const int *letters = mailbox_take(&mailbox, &count);
        assert_in_range(count, 0, MAILBOX_MAX_BYTES / LETTER_BYTES + 1);
        for (size_t i = 0; i < count; i++)
            assert_int_equal(letters[i], next++);
    }
    pthread_join(sender, NULL);
    mailbox_free(&mailbox);
    assert_int_equal(discarded, 0);
}

TEST(closing_frees_the_sender_and_each_letter_is_discarded_once)
{
    open_mailbox();
    pthread_t sender = thread_start("sender", post_all, NULL);
    mailbox_wait(&mailbox, NEVER_US);
    mailbox_close(&mailbox);
    pthread_join(sender, NULL);
    mailbox_free(&mailbox);
    assert_int_equal(discarded, LETTERS * (LETTERS - 1) / 2);
}

TEST(a_wait_with_no_letter_ends_at_its_deadline)
{
    open_mailbox();
    int64_t deadline_us = clock_monotonic_us() + 1000;
    mailbox_wait(&mailbox, deadline_us);
    assert_true(clock_monotonic_us() >= deadline_us);
    mailbox_free(&mailbox);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(large_letters_arrive_in_order_and_within_the_bound),
        cmocka_unit_test(closing_frees_the_sender_and_each_letter_is_discarded_once),
        cmocka_unit_test(a_wait_with_no_letter_ends_at_its_deadline),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
