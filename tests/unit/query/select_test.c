#include "daemon/query/select.h"

#include <fnmatch.h>
#include <stdio.h>

#include "proto/key.h"
#include "tests/unit/unit.h"

/* The series: each name, with each value of the tags "j" and "jo". NULL leaves a tag out. The names
 * are prefixes of each other, followed by the lowest and by a high byte. */
static const char *const names[] = {"a", "a b", "a*", "a.b", "a.b.c", "aé", "ab", "b", "é"};
static const char *const values[] = {NULL, "1", "10", "2", "a", "a*", "b", "é"};
static const char *const tag_keys[] = {"j", "jo"};

#define SERIES (LENGTH(names) * LENGTH(values) * LENGTH(values))

static struct arena arena;
static struct cow cow;
static struct snapshot snapshot;
static struct row {
    const char *name, *values[2];
} rows[SERIES];

static int fill(void **state)
{
    (void)state;
    for (uint32_t id = 0; id < SERIES; id++) {
        size_t pair = id / LENGTH(names);
        rows[id] = (struct row){names[id % LENGTH(names)],
                                {values[pair % LENGTH(values)], values[pair / LENGTH(values)]}};
        struct tag tags[2];
        size_t count = 0;
        for (size_t i = 0; i < 2; i++)
            if (rows[id].values[i])
                tags[count++] = (struct tag){text_of(tag_keys[i]), text_of(rows[id].values[i])};
        struct key_buffer key;
        assert_true(key_build(&key, text_of(rows[id].name), tags, count, &(struct error){0}));
        void *memory = arena_alloc(&arena, key_bytes(key_text(&key)));
        order_insert(&cow, &snapshot.order, key_place(memory, key_text(&key), id));
    }
    return 0;
}

static int empty(void **state)
{
    (void)state;
    order_clear(&cow, &snapshot.order);
    arena_free(&arena);
    return 0;
}

static Welford__Tag *filter(const char *key, const char *value)
{
    Welford__Tag *tag = arena_message(&arena, &welford__tag__descriptor);
    tag->key = text_to_bytes(text_of(key));
    tag->value = text_to_bytes(text_of(value));
    return tag;
}

struct walk {
    bool found[SERIES];
    size_t count, keys_seen;
};

/* Also checks that the keys ascend, and that only a spent budget pauses the walk. */
static struct walk walk(const struct snapshot *from, const char *name, Welford__Tag *const *tags,
                        size_t tag_count, size_t page_budget)
{
    struct selector selector;
    struct selection selection;
    assert_true(
        selector_compile(&selector, text_of(name), tags, tag_count, &arena, &(struct error){0}));
    selection_begin(&selection, &selector, from);
    struct walk walked = {0};
    struct text previous = text_of("");
    while (!selection.ended) {
        size_t budget = page_budget;
        for (const struct key *key; (key = selection_next(&selection, &budget)); walked.count++) {
            assert_true(text_compare(previous, key_view(key)) < 0);
            previous = key_view(key);
            walked.found[key->id] = true;
        }
        assert_true(budget == 0 || selection.ended);
        walked.keys_seen += page_budget - budget;
    }
    return walked;
}

TEST(no_name_selects_all)
{
    assert_int_equal(walk(&snapshot, "", NULL, 0, 100).count, SERIES);
    assert_int_equal(walk(&(struct snapshot){0}, "", NULL, 0, 100).count, 0);
}

TEST(a_walk_looks_at_one_key_past_its_prefix)
{
    static const struct {
        const char *pattern;
        size_t names;
    } cases[] = {{"a", 1}, {"a.b", 1}, {"a.*", 2}, {"a\\*", 1}, {"a*", 7}, {"a.", 0}, {"é", 1}};
    for (size_t i = 0; i < LENGTH(cases); i++) {
        struct walk walked = walk(&snapshot, cases[i].pattern, NULL, 0, 100);
        assert_int_equal(walked.count, cases[i].names * SERIES / LENGTH(names));
        assert_int_equal(walked.keys_seen, walked.count + 1);
    }
}

TEST(keys_that_do_not_match_use_up_the_budget)
{
    struct walk walked = walk(&snapshot, "*", (Welford__Tag *[]){filter("job", "*")}, 1, 7);
    assert_int_equal(walked.count, 0);
    assert_true(walked.keys_seen > 7);
}

TEST(a_walk_leaps_over_keys_that_cannot_match)
{
    struct walk walked =
        walk(&snapshot, "a.b", (Welford__Tag *[]){filter("jo", "b"), filter("j", "b")}, 2, 100);
    assert_int_equal(walked.count, 1);
    assert_in_range(walked.keys_seen, 2, SERIES / LENGTH(names) / 3);
    assert_in_range(walk(&snapshot, "*z", NULL, 0, 100).keys_seen, 1, 4 * LENGTH(names) + 1);
}

TEST(random_selectors_agree_with_a_scan_whatever_the_budget)
{
    static const char *const name_patterns[] = {"*",  "a",   "a*", "a\\*", "a.b", "a.*", "*b",
                                                "*é", "a*c", "b",  "c",    "0",   "é*",  "*1*"};
    static const char *const value_patterns[] = {"*", "1", "1*", "*0", "a*", "a\\*", "é", ""};
    uint64_t seed = 1;
    size_t total = 0;
    for (int trial = 0; trial < 1000; trial++) {
        const char *name = name_patterns[random_below(&seed, LENGTH(name_patterns))];
        bool expected[SERIES];
        for (size_t id = 0; id < SERIES; id++)
            expected[id] = fnmatch(name, rows[id].name, 0) == 0;
        Welford__Tag *tags[3];
        size_t tag_count = random_below(&seed, LENGTH(tags) + 1);
        for (size_t i = 0; i < tag_count; i++) {
            size_t which = random_below(&seed, LENGTH(tag_keys));
            const char *value = value_patterns[random_below(&seed, LENGTH(value_patterns))];
            tags[i] = filter(tag_keys[which], value);
            for (size_t id = 0; id < SERIES; id++)
                expected[id] &=
                    rows[id].values[which] ? !fnmatch(value, rows[id].values[which], 0) : !*value;
        }
        struct walk walked = walk(&snapshot, name, tags, tag_count, 1 + random_below(&seed, 70));
        assert_memory_equal(walked.found, expected, sizeof expected);
        total += walked.count;
    }
    assert_true(total > 10000);
}

TEST(a_selector_outlives_its_request)
{
    char name[] = "a*", key[] = "j", value[] = "1*";
    struct selector selector;
    assert_true(selector_compile(&selector, text_of(name), (Welford__Tag *[]){filter(key, value)},
                                 1, &arena, &(struct error){0}));
    name[0] = key[0] = value[0] = 'x';
    struct selection selection;
    selection_begin(&selection, &selector, &snapshot);
    assert_string_equal(selection_next(&selection, &(size_t){SERIES})->data, "a\001j\0021");
}

static void assert_refused(Welford__Tag *tag, size_t copies, const char *cause)
{
    Welford__Tag *tags[KEY_MAX_TAGS + 1];
    for (size_t i = 0; i < copies; i++)
        tags[i] = tag;
    struct error error;
    assert_false(
        selector_compile(&(struct selector){0}, text_of("a"), tags, copies, &arena, &error));
    assert_int_equal(error.reason, REASON(BAD_REQUEST));
    assert_contains(error.text, cause);
}

TEST(a_bad_filter_is_refused_with_its_cause)
{
    assert_refused(filter("j", "*"), KEY_MAX_TAGS + 1, "65 tag patterns; the limit is 64");
    assert_refused(filter("", "*"), 1, "no tag can have the key \"\"");
    assert_refused(filter("j\x02", "*"), 1, "\"j\\x02\"");
    assert_refused(filter("j", "1\\"), 1, "ends in a backslash");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_name_selects_all),
        cmocka_unit_test(a_walk_looks_at_one_key_past_its_prefix),
        cmocka_unit_test(keys_that_do_not_match_use_up_the_budget),
        cmocka_unit_test(a_walk_leaps_over_keys_that_cannot_match),
        cmocka_unit_test(random_selectors_agree_with_a_scan_whatever_the_budget),
        cmocka_unit_test(a_selector_outlives_its_request),
        cmocka_unit_test(a_bad_filter_is_refused_with_its_cause),
    };
    return cmocka_run_group_tests(tests, fill, empty);
}
