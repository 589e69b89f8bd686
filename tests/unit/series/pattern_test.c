#include "daemon/series/pattern.h"

#include <fnmatch.h>

#include "proto/key.h"
#include "tests/unit/unit.h"

static bool matches(const char *source, const char *text)
{
    struct arena arena = {0};
    struct pattern pattern;
    struct error error;
    assert_true(pattern_compile(&pattern, text_of(source), &arena, &error));
    bool matched = pattern_matches(&pattern, text_of(text));
    arena_free(&arena);
    return matched;
}

static void assert_refused(struct text source, const char *cause)
{
    struct arena arena = {0};
    struct pattern pattern;
    struct error error;
    assert_false(pattern_compile(&pattern, source, &arena, &error));
    assert_int_equal(error.reason, REASON(BAD_REQUEST));
    assert_contains(error.text, cause);
    arena_free(&arena);
}

TEST(a_star_matches_any_text_and_parts_do_not_overlap)
{
    assert_true(matches("*", ""));
    assert_true(matches("step.*", "step."));
    assert_true(matches("*.größe.*", "a.b.größe.c"));
    assert_true(matches("ab*ba", "abba"));
    assert_false(matches("ab*ba", "aba"));
    assert_false(matches("a*bc*c", "abc"));
    assert_false(matches("*aa*aa*", "aaa"));
}

TEST(all_else_is_plain)
{
    assert_true(matches("a?[b].", "a?[b]."));
    assert_false(matches("a?", "ab"));
    assert_false(matches("[a]", "a"));
    assert_false(matches("step", "steps"));
    assert_false(matches("step", "Step"));
    assert_false(matches("", "a"));
}

TEST(a_backslash_makes_the_next_character_plain)
{
    assert_true(matches("a\\*", "a*"));
    assert_false(matches("a\\*", "ab"));
    assert_true(matches("a\\\\*", "a\\b"));
    assert_true(matches("\\é", "é"));
}

TEST(a_bad_pattern_is_refused_with_its_cause)
{
    assert_refused(text_of("a\\"), "ends in a backslash");
    assert_refused(text_of("a\\\\\\"), "ends in a backslash");
    assert_refused(text_of("a\xff"), "UTF-8");
    assert_refused(text_of("a\x01*"), "control");
}

TEST(the_limit_has_room_to_escape_the_longest_key)
{
    static char key[KEY_MAX_BYTES + 1], source[2 * KEY_MAX_BYTES + 2];
    memset(key, '\\', sizeof key - 1);
    memset(source, '\\', sizeof source - 2);
    assert_true(matches(source, key));
    source[sizeof source - 2] = 'a';
    assert_refused(text_of(source), "the limit is 8192");
}

static void compose(char *out, const char *const *words, uint32_t word_count, uint64_t *seed)
{
    *out = '\0';
    for (uint32_t left = random_below(seed, 9); left > 0; left--)
        out = stpcpy(out, words[random_below(seed, word_count)]);
}

/* Without ? and [, the shell's patterns are the same language. */
TEST(random_patterns_agree_with_fnmatch)
{
    static const char *const symbols[] = {"a", "a", "b", "*", "*", "*", "\\*", "\\\\", "\\a"};
    static const char *const letters[] = {"a", "a", "a", "b", "b", "*", "\\"};
    uint64_t seed = 1;
    unsigned matched = 0;
    for (int i = 0; i < 200000; i++) {
        char source[20], text[20];
        compose(source, symbols, sizeof symbols / sizeof *symbols, &seed);
        compose(text, letters, sizeof letters / sizeof *letters, &seed);
        bool expected = fnmatch(source, text, 0) == 0;
        if (matches(source, text) != expected)
            fail_msg("\"%s\" against \"%s\" should give %d", source, text, expected);
        matched += expected;
    }
    assert_in_range(matched, 10000, 190000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_star_matches_any_text_and_parts_do_not_overlap),
        cmocka_unit_test(all_else_is_plain),
        cmocka_unit_test(a_backslash_makes_the_next_character_plain),
        cmocka_unit_test(a_bad_pattern_is_refused_with_its_cause),
        cmocka_unit_test(the_limit_has_room_to_escape_the_longest_key),
        cmocka_unit_test(random_patterns_agree_with_fnmatch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
