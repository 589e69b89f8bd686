/* The refusals that a status shows. */
#include "daemon/server/refusals.h"
#include "proto/text.h"
#include "tests/unit/unit.h"

TEST(a_long_message_is_cut_between_characters)
{
    static struct refusals refusals;
    refusals_init(&refusals);
    for (size_t shift = 0; shift < 3; shift++) {
        struct error error = {REASON(BAD_KEY), "xx"};
        for (size_t at = shift; at + sizeof "温" < sizeof error.text; at += strlen("温"))
            memcpy(error.text + at, "温", sizeof "温");
        refusals_add(&refusals, &error, "127.0.0.1:1");
        struct arena arena = {0};
        Welford__Refusal **list;
        assert_int_equal(refusals_encode(&refusals, &arena, &list), 1);
        assert_null(text_fault(text_of(list[0]->message)));
        assert_contains(list[0]->message, "(from 127.0.0.1:1)");
        arena_free(&arena);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_long_message_is_cut_between_characters),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
