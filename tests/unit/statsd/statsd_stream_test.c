/* Lines across reads, and the bounds on what the parser keeps. */
#include "tests/unit/statsd/check.h"

/* A good line of `size` bytes. */
static void add_long_line(bytes_t *bytes, size_t size)
{
    add(bytes, "t:1|ms|");
    for (size_t i = strlen("t:1|ms|"); i < size; i++)
        vec_push(bytes, 'x');
}

static void add_random_line(bytes_t *bytes, uint64_t *seed)
{
    static const char *const tails[] = {
        "|ms", "|ms",  "|h|@0.25", "|c",        "|g",     "|g", "|d|#b:2,a:1", ":3:4|d",
        "|zz", "x|ms", "|s",       "|c:200|ms", "|ms|T1", "",   "|c|@0.5",
    };
    static const char *const signs[] = {"", "", "+", "-"}, *const ends[] = {"\n", "\r\n", "\n\n",
                                                                            ""};
    char line[128];
    /* No value is 0, so no pair sets a negative gauge. */
    snprintf(line, sizeof line, "s%u:%s%.*f%s", random_below(seed, 20),
             signs[random_below(seed, LENGTH(signs))], (int)random_below(seed, 10),
             1 + 1000 * random_unit(seed), tails[random_below(seed, LENGTH(tails))]);
    if (random_below(seed, 300) == 0)
        add_long_line(bytes, LINE_MAX_BYTES - 2 + random_below(seed, 5));
    else
        add(bytes, line);
    add(bytes, ends[random_below(seed, LENGTH(ends))]);
}

TEST(a_stream_cut_at_random_bytes_gives_the_same_bits_as_the_whole)
{
    for (uint64_t first = 0; first < 60; first++) {
        uint64_t seed = first;
        bytes_t bytes = {0};
        for (int i = 0; i < 600; i++)
            add_random_line(&bytes, &seed);
        bytes.count -= random_below(&seed, 3);
        struct receiver *whole = receiver_new(ROOMY), *cut = receiver_new(ROOMY);
        receiver_read(whole, text_in(&bytes));
        for (size_t at = 0, step; at < bytes.count; at += step) {
            bool in_long_line = bytes.count - at > 300 && !memchr(bytes.at + at, '\n', 300);
            step = 1 + random_below(&seed, in_long_line ? 300 : 1u << first % 12);
            step = size_min(step, bytes.count - at);
            receiver_read(cut, (struct text){bytes.at + at, step});
        }
        receiver_close(whole);
        receiver_close(cut);
        if (!receivers_agree(whole, cut))
            fail_msg("the seed %d gives two results", (int)first);
        assert_true(whole->seal->changes.count > 40 && whole->bad_lines > 40);
        receiver_free(whole);
        receiver_free(cut);
        vec_free(&bytes);
    }
}

TEST(a_last_line_needs_no_newline_unless_the_connection_breaks)
{
    struct receiver *receiver = receiver_new(ROOMY);
    receiver_read(receiver, text_of("t:1|ms\nt:2|ms"));
    receiver_close(receiver);
    receiver_read(receiver, text_of("t:4|ms\nt:8|ms"));
    line_stream_abort(&receiver->stream, &statsd_line_hooks, &receiver->statsd,
                      &(struct error){REASON(LINE_CUT_SHORT), "reset"});
    receiver_seal(receiver);
    assert_series(receiver, "t", 3, 7, 4);
    assert_int_equal(refused_for(receiver, REASON(LINE_CUT_SHORT)), 1);
    receiver_free(receiver);
}

TEST(a_negative_gauge_needs_no_last_newline_and_a_break_keeps_its_zero)
{
    struct receiver *receiver = receiver_new(ROOMY);
    receiver_read(receiver, text_of("t:1|ms\ng:0|g\ng:-5|g"));
    receiver_close(receiver);
    receiver_read(receiver, text_of("h:0|g\nh:-5|g"));
    line_stream_abort(&receiver->stream, &statsd_line_hooks, &receiver->statsd,
                      &(struct error){REASON(LINE_CUT_SHORT), "reset"});
    receiver_seal(receiver);
    assert_series(receiver, "g{metric_type=gauge}", 1, -5, -5);
    assert_series(receiver, "h{metric_type=gauge}", 1, 0, 0);
    assert_int_equal(receiver->bad_lines, 1);
    receiver_free(receiver);
}

TEST(a_line_over_the_limit_is_refused_once_and_reading_goes_on)
{
    const size_t sizes[] = {LINE_MAX_BYTES, LINE_MAX_BYTES + 1, 1000000};
    bytes_t bytes = {0};
    for (size_t i = 0; i < 2 * LENGTH(sizes); i++) {
        add_long_line(&bytes, sizes[i / 2]);
        add(&bytes, i % 2 ? "\r\nt:10|ms\n" : "\nt:10|ms\n");
    }
    struct receiver *receiver = receiver_new(ROOMY);
    receiver_read(receiver, text_in(&bytes));
    receiver_seal(receiver);
    assert_series(receiver, "t", 8, 62, 10);
    assert_int_equal(refused_for(receiver, REASON(LINE_TOO_LONG)), 4);
    assert_int_equal(receiver->bad_lines, 4);
    receiver_free(receiver);
    vec_free(&bytes);
}

static enum spoken recognise(struct text start)
{
    struct receiver *receiver = receiver_new(ROOMY);
    for (size_t at = 0; at < start.size; at++)
        receiver_read(receiver, (struct text){start.data + at, 1});
    enum spoken spoken = receiver->spoken;
    receiver_free(receiver);
    return spoken;
}

TEST(only_the_first_line_can_show_another_protocol)
{
    assert_int_equal(recognise((struct text){"\0\0\0\4\x0a\2\x08\1", 8}), SPOKEN_NATIVE);
    assert_int_equal(recognise(text_of("POST /v1/push HTTP/1.1\r\n")), SPOKEN_HTTP);
    assert_int_equal(recognise(text_of("\x16\x03\x01\x02")), SPOKEN_TLS);
    assert_int_equal(recognise(text_of("t:1|ms\nGET / HTTP/1.1\r\n")), SPOKEN_LINES);
    assert_int_equal(recognise(text_of("GET:1|c|#as: HTTP/1.1\r\n")), SPOKEN_LINES);
    assert_int_equal(recognise((struct text){"\0\0 junk\n", 8}), SPOKEN_LINES);
}

TEST(a_body_is_answered_with_its_counts)
{
    static const char body[64 + STATSD_PADDING] = "a:1:2|ms\nbad\nb:1|g\nc:1:2|ms\na:3|ms";
    struct receiver *receiver = receiver_new(1);
    for (int turn = 0; turn < 2; turn++) {
        struct statsd_counts counts = statsd_feed(&receiver->statsd, text_of(body));
        assert_int_equal(counts.accepted, 3);
        assert_int_equal(counts.refused, 4);
    }
    /* Series for which there is no room leave nothing behind. */
    assert_int_equal(receiver->intake.index.count, 1);
    assert_int_equal(receiver->gauges.index.count, 0);
    receiver_free(receiver);
}

static void read_numbered(struct receiver *receiver, const char *form, unsigned number)
{
    char line[2000];
    snprintf(line, sizeof line, form, number);
    receiver_read(receiver, text_of(line));
}

TEST(memory_stays_flat_as_series_come_and_go)
{
    struct receiver *receiver = receiver_new(ROOMY);
    const struct text steady = text_of("steady");
    receiver_read(receiver, text_of("steady:1|ms\n"));
    for (unsigned sweep = 0; sweep < 20 * STATSD_CACHE_SWEEPS_A_LAP; sweep++) {
        for (unsigned i = 0; i < 10; i++)
            read_numbered(receiver, i % 2 ? "job.%u:1|ms\n" : "job.%u:1:2|ms\n", 10 * sweep + i);
        receiver_read(receiver, text_of("steady:1|ms\n"));
        receiver_seal(receiver);
        statsd_cache_sweep(&receiver->statsd.cache, &receiver->intake);
        assert_int_not_equal(index_find(&receiver->intake.index, steady, index_hash(steady)),
                             NO_ID);
        assert_in_range(receiver->intake.slots.count, 1, 10 * 2 * STATSD_CACHE_SWEEPS_A_LAP);
    }
    for (unsigned sweep = 0; sweep < 3 * STATSD_CACHE_SWEEPS_A_LAP; sweep++)
        statsd_cache_sweep(&receiver->statsd.cache, &receiver->intake);
    assert_int_equal(receiver->intake.index.count, 0);
    receiver_free(receiver);
}

TEST(a_timestamp_in_each_line_makes_no_new_spellings)
{
    struct receiver *receiver = receiver_new(ROOMY);
    for (unsigned i = 0; i < 100; i++)
        read_numbered(receiver, "t:1|ms|T%u\n", i);
    assert_int_equal(receiver->statsd.cache.count, 1);
    receiver_free(receiver);
}

TEST(a_full_cache_loses_no_sample)
{
    const unsigned count = STATSD_CACHE_MAX_BYTES / 1900;
    struct receiver *receiver = receiver_new(ROOMY);
    for (unsigned i = 0; i < count; i++)
        read_numbered(receiver, "t:1|ms|c:%01900u\n", i);
    assert_in_range(receiver->statsd.cache.count, count / 2, count - 100);
    assert_true(receiver->statsd.cache.bytes <= STATSD_CACHE_MAX_BYTES);
    receiver_seal(receiver);
    assert_series(receiver, "t", count, count, 1);
    receiver_free(receiver);
}

TEST(the_gauge_unused_for_longest_is_forgotten_first)
{
    struct receiver *receiver = receiver_new(5);
    receiver_read(receiver, text_of("old:7|g\n"));
    for (unsigned i = 0; i < 100; i++) {
        read_numbered(receiver, "job.%u:1|g\nbusy:+1|g\n", i);
        receiver_seal(receiver);
    }
    assert_int_equal(receiver->gauges.index.count, 10);
    receiver_read(receiver, text_of("old:+1|g\nbusy:+1|g\n"));
    receiver_seal(receiver);
    assert_series(receiver, "old{metric_type=gauge}", 1, 1, 1);
    assert_series(receiver, "busy{metric_type=gauge}", 1, 101, 101);
    receiver_free(receiver);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stream_cut_at_random_bytes_gives_the_same_bits_as_the_whole),
        cmocka_unit_test(a_last_line_needs_no_newline_unless_the_connection_breaks),
        cmocka_unit_test(a_negative_gauge_needs_no_last_newline_and_a_break_keeps_its_zero),
        cmocka_unit_test(a_line_over_the_limit_is_refused_once_and_reading_goes_on),
        cmocka_unit_test(only_the_first_line_can_show_another_protocol),
        cmocka_unit_test(a_body_is_answered_with_its_counts),
        cmocka_unit_test(memory_stays_flat_as_series_come_and_go),
        cmocka_unit_test(a_timestamp_in_each_line_makes_no_new_spellings),
        cmocka_unit_test(a_full_cache_loses_no_sample),
        cmocka_unit_test(the_gauge_unused_for_longest_is_forgotten_first),
    };
    return cmocka_run_group_tests(tests, set_index_secret, NULL);
}
