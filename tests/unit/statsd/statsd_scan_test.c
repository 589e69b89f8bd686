/* Each scanner that this CPU runs against the whole grammar, and the table that they search. */
#include "tests/unit/statsd/check.h"

#define EACH_SCANNER                                                                               \
    for (const struct statsd_scanner *const *next = receiver_scanners(), *scanner;                 \
         (scanner = *next++);)

static struct statsd_group group;

static struct receiver *receiver_with(const struct statsd_scanner *scanner)
{
    struct receiver *receiver = receiver_new(ROOMY);
    receiver->statsd.scanner = scanner;
    return receiver;
}

/* Scans the first lines into `group`, and adds nothing. */
static void scan_padded(struct receiver *receiver, struct text text)
{
    struct statsd *statsd = &receiver->statsd;
    statsd->scanner->scan(&group, text, &statsd->secret, &statsd->cache, statsd->intake);
}

static void scan(struct receiver *receiver, const bytes_t *bytes)
{
    static char padded[GROUP_BYTES + STATSD_PADDING];
    size_t size = size_min(bytes->count, GROUP_BYTES);
    scan_padded(receiver, (struct text){memcpy(padded, bytes->at, size), size});
}

static void add_many(bytes_t *bytes, char byte, size_t count)
{
    while (count-- > 0)
        vec_push(bytes, byte);
}

/* Appends a decimal of 1 to 19 bytes, with the point anywhere or nowhere. */
static void add_decimal(bytes_t *bytes, uint64_t *seed)
{
    uint32_t size = 1 + random_below(seed, 19), point = random_below(seed, size + 2);
    uint32_t least = random_below(seed, 8) ? 0 : 9;
    for (uint32_t at = 0; at < size; at++)
        vec_push(
            bytes,
            (char)(at == point && size > 1 ? '.' : '0' + least + random_below(seed, 10 - least)));
}

TEST(decimals_round_as_strtod_does)
{
    EACH_SCANNER {
        struct receiver *receiver = receiver_with(scanner);
        bytes_t bytes = {0};
        for (uint64_t seed = 1, turn = 0; turn < 4000; turn++, bytes.count = 0) {
            for (size_t i = 0; i < 50; i++) {
                add(&bytes, "t:");
                add_decimal(&bytes, &seed);
                add(&bytes, "|ms\n");
            }
            scan(receiver, &bytes);
            assert_int_equal(group.count, 50);
            for (size_t i = 0; i < group.count; i++) {
                assert_int_equal(group.sizes[i], strlen("t:|ms"));
                assert_double_is(group.values[i],
                                 strtod(statsd_group_line(&group, i).data + 2, NULL));
            }
        }
        receiver_free(receiver);
        vec_free(&bytes);
    }
}

/* Few enough to come again: around the ends of blocks, and of what a scanner takes. */
static size_t random_size(uint64_t *seed)
{
    static const size_t near[] = {1, 1, 1, 1, 24, 44, 52, 62, 125};
    return random_below(seed, 200) ? near[random_below(seed, LENGTH(near))] + random_below(seed, 4)
                                   : (size_t)2030 << random_below(seed, 4);
}

static void add_random_line(bytes_t *bytes, uint64_t *seed)
{
    static const char *const values[] = {"",      ".",   "-",     "-7.5",     "+2", "1e3",
                                         "1e200", "nan", "1.2.3", "1:2",      "0",  "/",
                                         "4 ",    ":3",  "3:",    "-2.500000"};
    static const char *const tails[] = {"|ms",     "|ms",   "|ms", "|c", "|g",
                                        "|h|@0.5", "|ms\r", "|",   ""};
    static const char strays[] = "\n:|.9-\0\xff,#[=";
    size_t start = bytes->count;
    add_many(bytes, 'n', random_size(seed));
    add(bytes, ":");
    if (random_below(seed, 8))
        add_decimal(bytes, seed);
    else
        add(bytes, values[random_below(seed, LENGTH(values))]);
    add(bytes, tails[random_below(seed, LENGTH(tails))]);
    if (random_below(seed, 4) == 0) {
        add(bytes, "|#");
        add_many(bytes, 'k', random_size(seed));
    }
    if (random_below(seed, 10) == 0)
        bytes->at[start + random_below(seed, (uint32_t)(bytes->count - start))] =
            strays[random_below(seed, sizeof strays - 1)];
    add_many(bytes, '\n', random_below(seed, 100) ? 1 : random_below(seed, 200));
}

static void check_against_the_grammar(const struct statsd_scanner *scanner, uint64_t first_seed)
{
    struct receiver *quick = receiver_with(scanner), *slow = receiver_with(&receiver_no_scanner);
    bytes_t bytes = {0};
    for (uint64_t seed = first_seed, turn = 0; turn < 40; turn++, bytes.count = 0) {
        for (uint32_t lines = 1 + random_below(&seed, 300); lines > 0; lines--)
            add_random_line(&bytes, &seed);
        bytes.count -= turn % 2;
        receiver_read(quick, text_in(&bytes));
        receiver_read(slow, text_in(&bytes));
        receiver_close(quick);
        receiver_close(slow);
        if (turn % 10 == 9 && !receivers_agree(quick, slow))
            fail_msg("%s differs from the grammar with the seed %d", scanner->name,
                     (int)first_seed);
    }
    assert_int_equal(quick->intake.counts.scalar_samples, slow->intake.counts.scalar_samples);
    assert_true(quick->intake.counts.scalar_samples > 2000 && quick->bad_lines > 500);
    receiver_free(quick);
    receiver_free(slow);
    vec_free(&bytes);
}

TEST(random_lines_give_the_same_bits_as_through_the_whole_grammar)
{
    EACH_SCANNER
        for (uint64_t seed = 0; seed < 8; seed++)
            check_against_the_grammar(scanner, seed);
}

TEST(a_colon_or_a_bar_past_the_end_of_a_line_is_not_its_own)
{
    static const char text[32 + STATSD_PADDING] = "a\nb:1|c\nc:\n2|c\nd:12.5|ms";
    const size_t last_start = strlen(text) - strlen("d:12.5|ms");
    EACH_SCANNER {
        struct receiver *receiver = receiver_with(scanner);
        scan_padded(receiver, text_of(text));
        assert_int_equal(group.count, 4);
        assert_memory_equal(group.sizes, ((uint32_t[]){0, 4, 0, 0}), 4 * sizeof *group.sizes);
        for (size_t size = 1; size <= strlen("d:12.5|"); size++) {
            scan_padded(receiver, (struct text){text + last_start, size});
            assert_int_equal(group.sizes[0], size == strlen("d:12.5|") ? strlen("d:|") : 0);
        }
        receiver_free(receiver);
    }
}

/* A scanner that found no spelling would be right too, only slow. */
TEST(every_scanner_finds_the_spellings_that_the_portable_one_kept)
{
    struct receiver *receiver = receiver_with(statsd_scanner_choose(fold_choose("portable")));
    bytes_t bytes = {0};
    for (uint64_t seed = 1, name = 1; name < 200; name++, bytes.count = 0) {
        for (size_t tag = 0; tag < 20; tag++) {
            add_many(&bytes, 'n', name);
            add(&bytes, ":");
            add_decimal(&bytes, &seed);
            add(&bytes, "|ms|#");
            add_many(&bytes, 'k', tag * name % 70);
            add(&bytes, "\n");
        }
        receiver_read(receiver, text_in(&bytes));
        EACH_SCANNER {
            receiver->statsd.scanner = scanner;
            scan(receiver, &bytes);
            assert_int_equal(group.count, 20);
            for (size_t i = 0; i < group.count; i++)
                assert_int_not_equal(group.plain_slots[i], NO_ID);
        }
        statsd_cache_free(&receiver->statsd.cache, &receiver->intake);
    }
    receiver_free(receiver);
    vec_free(&bytes);
}

static void keep(struct receiver *receiver, struct text text, uint32_t hash)
{
    struct spelling spelling = {.weight = 1};
    struct error error;
    assert_true(intake_hold(&receiver->intake, text_of("t"), &spelling.slot, &error));
    statsd_cache_keep(&receiver->statsd.cache, &receiver->intake, &spelling, text, hash);
}

/* Whether the line is taken for `other`, when that has its hash. */
static bool is_taken_for(struct receiver *receiver, const bytes_t *line, struct text other)
{
    scan(receiver, line);
    keep(receiver, other, group.hashes[0]);
    scan(receiver, line);
    statsd_cache_free(&receiver->statsd.cache, &receiver->intake);
    return group.known[0] != NULL;
}

TEST(a_spelling_with_the_same_hash_must_have_every_byte_too)
{
    EACH_SCANNER {
        struct receiver *receiver = receiver_with(scanner);
        bytes_t line = {0};
        char other[140] = "t:|";
        add(&line, "t:1|");
        for (size_t size = strlen(other); size < sizeof other; size++, vec_push(&line, '\0')) {
            assert_true(is_taken_for(receiver, &line, (struct text){other, size}));
            assert_false(is_taken_for(receiver, &line, (struct text){other, size - 1}));
            assert_false(is_taken_for(receiver, &line, (struct text){other, size + 1}));
            for (size_t at = 0; at < size; other[at++] ^= 1) {
                other[at] ^= 1;
                assert_false(is_taken_for(receiver, &line, (struct text){other, size}));
            }
        }
        receiver_free(receiver);
        vec_free(&line);
    }
}

TEST(names_that_differ_in_a_number_nearly_all_find_a_place)
{
    const unsigned count = 32768; /* the table is at its fullest */
    bytes_t bytes = {0};
    for (unsigned i = 0; i < count; i++) {
        char line[32];
        snprintf(line, sizeof line, "host.%u:1|ms\n", i);
        add(&bytes, line);
    }
    EACH_SCANNER {
        struct receiver *receiver = receiver_with(scanner);
        receiver_read(receiver, text_in(&bytes));
        receiver_read(receiver, text_in(&bytes));
        assert_in_range(receiver->statsd.cache.count, count - 10, count);
        receiver_seal(receiver);
        assert_int_equal(receiver->seal->changes.count, count);
        struct changes_cursor cursor = {.changes = &receiver->seal->changes};
        for (const struct moments *got; (got = changes_next(&cursor, &(struct text){0}));)
            assert_double_is(got->count.hi, 2);
        receiver_free(receiver);
    }
    vec_free(&bytes);
}

static void check_order_and_windows(const struct statsd_cache *cache)
{
    uint32_t count = 0, last = 0;
    for (uint32_t at = 0; at < cache->places; at++) {
        uint32_t hash = cache->hashes[at];
        assert_true(!hash == !cache->spellings[at]);
        if (!hash)
            continue;
        assert_true(hash > last && at - statsd_cache_window(cache, hash) < STATSD_CACHE_WINDOW);
        assert_memory_equal(cache->spellings[at]->text, &hash, sizeof hash);
        last = hash;
        count++;
    }
    assert_int_equal(count, cache->count);
}

TEST(crowded_hashes_stay_in_their_windows_or_out)
{
    struct receiver *receiver = receiver_new(ROOMY);
    for (uint64_t seed = 1, turn = 0; turn < 4000; turn++) {
        /* Most are near one end of the table or the other. */
        uint32_t hash = (uint32_t)(random_next(&seed) >> 32 >> random_below(&seed, 33));
        hash = turn % 2 ? hash : ~hash;
        keep(receiver, (struct text){(const char *)&hash, sizeof hash}, hash);
        if (turn % 16 == 0)
            statsd_cache_sweep(&receiver->statsd.cache, &receiver->intake);
        check_order_and_windows(&receiver->statsd.cache);
    }
    assert_in_range(receiver->statsd.cache.count, 100, 1000);
    receiver_free(receiver);
}

int main(void)
{
    EACH_SCANNER
        print_message("This CPU runs the %s scanner\n", scanner->name);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(decimals_round_as_strtod_does),
        cmocka_unit_test(random_lines_give_the_same_bits_as_through_the_whole_grammar),
        cmocka_unit_test(a_colon_or_a_bar_past_the_end_of_a_line_is_not_its_own),
        cmocka_unit_test(every_scanner_finds_the_spellings_that_the_portable_one_kept),
        cmocka_unit_test(a_spelling_with_the_same_hash_must_have_every_byte_too),
        cmocka_unit_test(names_that_differ_in_a_number_nearly_all_find_a_place),
        cmocka_unit_test(crowded_hashes_stay_in_their_windows_or_out),
    };
    return cmocka_run_group_tests(tests, set_index_secret, NULL);
}
