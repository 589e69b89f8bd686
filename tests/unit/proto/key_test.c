#include <stdio.h>

#include "proto/key.h"
#include "tests/unit/unit.h"

#define TAG(key, value) ((struct tag){text_of(key), text_of(value)})

static struct key_buffer key;
static struct error error;

static void assert_refused(struct text name, struct tag *tags, size_t count, reason_t reason,
                           const char *cause)
{
    assert_false(key_build(&key, name, tags, count, &error));
    assert_int_equal(error.reason, reason);
    assert_contains(error.text, cause);
}

TEST(tags_are_sorted_and_come_back)
{
    struct tag tags[KEY_MAX_TAGS] = {TAG("z", ""), TAG("a", "x=y"), TAG("z", "")};
    assert_true(key_build(&key, text_of("step"), tags, 3, &error));
    assert_string_equal(key.data, "step\1a\2x=y\1z\2");
    assert_string_equal(KEY_EXCERPT(key_text(&key)), "step{a=x=y,z=}");
    assert_true(text_equal(key_name(key_text(&key)), text_of("step")));
    assert_int_equal(key_tags(key_text(&key), tags), 2);
    assert_true(text_equal(tags[0].value, text_of("x=y")));
    assert_true(text_equal(tags[1].key, text_of("z")));
    assert_int_equal(tags[1].value.size, 0);
}

TEST(keys_sort_by_name_before_tags)
{
    struct key_buffer longer;
    assert_true(key_build(&key, text_of("a"), &TAG("z", "z"), 1, &error));
    assert_true(key_build(&longer, text_of("a b"), NULL, 0, &error));
    assert_true(text_compare(key_text(&key), key_text(&longer)) < 0);
}

TEST(bad_keys_name_their_fault)
{
    struct text name = text_of("x");
    assert_refused(text_of(""), NULL, 0, REASON(BAD_KEY), "empty");
    assert_refused(text_of("a\1b"), NULL, 0, REASON(BAD_KEY), "control character");
    assert_refused(text_of("\xff"), NULL, 0, REASON(BAD_KEY), "UTF-8");
    assert_refused(name, &TAG("", "v"), 1, REASON(BAD_KEY), "empty key");
    assert_refused(name, &TAG("a=b", "v"), 1, REASON(BAD_KEY), "'='");
    assert_refused(name, &TAG("k", "\2"), 1, REASON(BAD_KEY), "control character");
    assert_refused(name, (struct tag[]){TAG("k", "1"), TAG("k", "2")}, 2, REASON(BAD_KEY),
                   "two values");
}

TEST(lengths_end_at_their_limits)
{
    char filler[KEY_MAX_BYTES];
    memset(filler, 'a', sizeof filler);
    assert_true(key_build(&key, (struct text){filler, NAME_MAX_BYTES}, NULL, 0, &error));
    assert_refused((struct text){filler, NAME_MAX_BYTES + 1}, NULL, 0, REASON(KEY_TOO_LONG), "512");

    struct tag tag = {text_of("k"), {filler, KEY_MAX_BYTES - 4}};
    assert_true(key_build(&key, text_of("x"), &tag, 1, &error));
    assert_int_equal(key.size, KEY_MAX_BYTES);
    assert_contains(KEY_EXCERPT(key_text(&key)), "aaa...");
    assert_refused(text_of("xy"), &tag, 1, REASON(KEY_TOO_LONG), "4096");
}

TEST(tags_end_at_their_limit)
{
    char names[KEY_MAX_TAGS + 1][4];
    struct tag tags[KEY_MAX_TAGS + 1];
    for (int i = 0; i <= KEY_MAX_TAGS; i++) {
        snprintf(names[i], sizeof names[i], "%d", i);
        tags[i] = TAG(names[i], "v");
    }
    assert_refused(text_of("x"), tags, KEY_MAX_TAGS + 1, REASON(TOO_MANY_TAGS), "64");
    assert_true(key_build(&key, text_of("x"), tags, KEY_MAX_TAGS, &error));
    assert_int_equal(key_tags(key_text(&key), tags), KEY_MAX_TAGS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tags_are_sorted_and_come_back),
        cmocka_unit_test(keys_sort_by_name_before_tags),
        cmocka_unit_test(bad_keys_name_their_fault),
        cmocka_unit_test(lengths_end_at_their_limits),
        cmocka_unit_test(tags_end_at_their_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
