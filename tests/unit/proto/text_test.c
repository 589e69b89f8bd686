#include <stdlib.h>

#include "proto/error.h"
#include "proto/text.h"
#include "tests/unit/unit.h"

TEST(faults_are_named)
{
    assert_null(text_fault(text_of("température 温度 🌡")));
    const char *const controls[] = {"a\n", "\x7f", "\xc2\x9b"};
    for (size_t i = 0; i < sizeof controls / sizeof *controls; i++)
        assert_string_equal(text_fault(text_of(controls[i])), "has a control character");
    assert_string_equal(text_fault((struct text){"a\0b", 3}), "has a control character");
    /* Latin-1, cut off, overlong, a surrogate. */
    const char *const invalid[] = {"\xe9!", "\xe6\xb8", "\xc0\xaf", "\xed\xa0\x80"};
    for (size_t i = 0; i < sizeof invalid / sizeof *invalid; i++)
        assert_string_equal(text_fault(text_of(invalid[i])), "is not valid UTF-8");
}

TEST(escapes_spell_out_bytes)
{
    assert_string_equal(TEXT_EXCERPT(text_of("é\033[2J\xff\xc2\x9b")), "é\\x1b[2J\\xff\\xc2\\x9b");
    assert_string_equal(text_escape(text_of("abcdefghijklmnop"), (char[10]){0}, 10), "abc...");
}

TEST(any_bytes_escape_to_clean_text_that_fits)
{
    uint64_t seed = 1;
    for (int i = 0; i < 20000; i++) {
        char bytes[24];
        for (size_t at = 0; at < sizeof bytes; at++)
            bytes[at] = (char)random_next(&seed);
        size_t size = 8 + random_below(&seed, 100);
        char *out = malloc(size);
        text_escape((struct text){bytes, random_below(&seed, sizeof bytes)}, out, size);
        assert_true(strlen(out) < size);
        assert_null(text_fault(text_of(out)));
        free(out);
    }
}

TEST(texts_order_by_unsigned_bytes)
{
    assert_true(text_compare(text_of("a"), text_of("ab")) < 0);
    assert_true(text_compare(text_of("é"), text_of("z")) > 0);
    assert_int_equal(text_compare(text_of(""), text_of("")), 0);
}

TEST(an_error_is_cut_between_characters)
{
    struct error error;
    error_format(&error, REASON(BAD_KEY), "cause");
    error_prefix(&error, "line %d", 3);
    assert_string_equal(error.text, "line 3: cause");
    assert_string_equal(reason_name(error.reason, (char[REASON_NAME_SIZE]){0}), "bad_key");
    error_format(&error, REASON(FAILED), "%*sé", (int)sizeof error.text - 2, "");
    assert_null(text_fault(text_of(error.text)));
    assert_string_equal(error.text + strspn(error.text, " "), "...");
}

TEST(an_error_keeps_its_cause_after_bytes_that_are_not_utf8)
{
    struct error error;
    error_format(&error, REASON(FAILED), "open %s: no room", "caf\xe9");
    error_prefix(&error, "store %s", "\xff");
    assert_string_equal(error.text, "store \\xff: open caf\\xe9: no room");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(faults_are_named),
        cmocka_unit_test(escapes_spell_out_bytes),
        cmocka_unit_test(any_bytes_escape_to_clean_text_that_fits),
        cmocka_unit_test(texts_order_by_unsigned_bytes),
        cmocka_unit_test(an_error_is_cut_between_characters),
        cmocka_unit_test(an_error_keeps_its_cause_after_bytes_that_are_not_utf8),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
