/* Passing a question on, with the replies written by the test. */
#include "daemon/query/referral.h"
#include "tests/unit/core.h"

static VEC(Piece__Call *) asks;

static void keep_asks(void *context, struct piece *piece)
{
    (void)context;
    Piece__Call *call = piece_unpack(piece);
    piece_release(piece);
    if (call->kind == CALL(ASK))
        vec_push(&asks, call);
    else
        message_free(call);
}

static void reply_to(struct referral *referral, const Piece__Call *ask, int64_t now_ms)
{
    Piece__Call page = call_reply(ask, CALL(PAGE));
    struct piece *piece = piece_pack(PIECE_CALL, &page);
    referral_receive(referral, piece, now_ms);
    piece_release(piece);
}

/* The pages of the two would be from different epochs. */
TEST(a_late_page_is_not_taken_for_that_of_a_second_ask_of_the_same_node)
{
    struct snapshot alone = {.is_keeper = true, .holds_history = true, .has_no_job = true};
    struct referral referral = {.switchboard.send = keep_asks, .ends_here = true};
    struct arena arena = {0};
    Welford__Reply *reply;
    referral_begin(&referral, 1, NEED_ARCHIVE, &alone, 0);
    assert_int_equal(referral_next(&referral, &alone, CALL_SILENCE_MS, &arena, &reply),
                     REFERRAL_WAITING);
    assert_int_equal(asks.count, 2);

    reply_to(&referral, asks.at[0], CALL_SILENCE_MS);
    assert_int_equal(referral_next(&referral, &alone, CALL_SILENCE_MS, &arena, &reply),
                     REFERRAL_WAITING);
    reply_to(&referral, asks.at[1], CALL_SILENCE_MS);
    assert_int_equal(referral_next(&referral, &alone, CALL_SILENCE_MS, &arena, &reply),
                     REFERRAL_REPLY);

    referral_end(&referral);
    arena_free(&arena);
    for (size_t i = 0; i < asks.count; i++)
        message_free(asks.at[i]);
    vec_free(&asks);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_late_page_is_not_taken_for_that_of_a_second_ask_of_the_same_node),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
