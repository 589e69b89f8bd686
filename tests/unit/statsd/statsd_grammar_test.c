/* Random lines of every dialect, against samples that are known from how the lines were written. */
#include "tests/unit/statsd/check.h"

static const char *const names[] = {"t", "A::B.c", "db:80.x", "C#m", "q[3]", "db:80"};
static const char *const tags[] = {"b", "h:80", "http://h/p", "[::1]:80"};
static const char *const types[] = {"ms", "c", "g", "h", "d"}; /* first as in enum statsd_type */

/* Each form takes the tag's value. */
static const struct dialect {
    const char *in_name, *in_field;
    bool ends_in_tag;
} dialects[] = {
    {",k=%s", "", true},   {";k=%s", "", true},   {"#k=%s", "", true},
    {"[k=%s]", "", false}, {"", "|#k:%s", false}, {"", "|#dd.internal.entity_id:7,#k:%s", false},
};

struct sent {
    bytes_t bytes;
    struct total {
        double count, sum;
    } totals[LENGTH(names)][LENGTH(tags)][STATSD_SET];
    size_t ambiguous;
};

static void add_formatted(bytes_t *bytes, const char *form, const char *argument)
{
    const char *mark = strstr(form, "%s");
    if (!mark)
        return;
    vec_append(bytes, form, (size_t)(mark - form));
    add(bytes, argument);
    add(bytes, mark + 2);
}

/* Returns their sum. An empty value may come between two. */
static double add_values(bytes_t *bytes, uint32_t count, uint64_t *seed)
{
    double sum = 0;
    for (uint32_t i = 0; i < count; i++) {
        double value = random_below(seed, 40000) / 4.0;
        char text[32];
        snprintf(text, sizeof text, "%s%.2f", i > 0 && random_below(seed, 4) == 0 ? "::" : ":",
                 value);
        add(bytes, text);
        sum += value;
    }
    return sum;
}

static void send_random_line(struct sent *sent, uint64_t *seed)
{
    uint32_t written_type = random_below(seed, LENGTH(types));
    enum statsd_type type = written_type < STATSD_SET ? written_type : STATSD_TIMING;
    bool packs = type == STATSD_TIMING, has_rate = random_below(seed, 3) == 0;
    /* The last name ends in a number, which a timing would take for a sample. */
    uint32_t name = random_below(seed, LENGTH(names) - packs);
    uint32_t tag = random_below(seed, LENGTH(tags));
    uint32_t count = packs && random_below(seed, 2) ? 2 + random_below(seed, 3) : 1;
    const struct dialect *dialect = &dialects[random_below(seed, LENGTH(dialects))];

    add(&sent->bytes, names[name]);
    add_formatted(&sent->bytes, dialect->in_name, tags[tag]);
    double sum = add_values(&sent->bytes, count, seed);
    add_formatted(&sent->bytes, has_rate ? "|%s|@0.5" : "|%s", types[written_type]);
    add_formatted(&sent->bytes, dialect->in_field, tags[tag]);
    bool may_run_on = written_type < STATSD_SET && !*dialect->in_field;
    if (!may_run_on || random_below(seed, 3))
        add(&sent->bytes, "\n");

    if (packs && dialect->ends_in_tag && (count > 1 || strstr(tags[tag], ":80"))) {
        sent->ambiguous++;
        return;
    }
    double weight = has_rate && type != STATSD_GAUGE ? 2 : 1;
    sent->totals[name][tag][type].count += weight * count;
    sent->totals[name][tag][type].sum += weight * sum;
}

static void check_totals(const struct receiver *receiver, const struct sent *sent)
{
    static const char *const type_tags[] = {"", ",metric_type=counter", ",metric_type=gauge"};
    size_t series_count = 0;
    for (size_t name = 0; name < LENGTH(names); name++) {
        for (size_t tag = 0; tag < LENGTH(tags); tag++) {
            for (size_t type = 0; type < STATSD_SET; type++) {
                struct total total = sent->totals[name][tag][type];
                if (total.count == 0)
                    continue;
                char series[96];
                snprintf(series, sizeof series, "%s{k=%s%s}", names[name], tags[tag],
                         type_tags[type]);
                assert_double_is(series_of(receiver, series)->count.hi, total.count);
                assert_double_is(series_of(receiver, series)->sum.hi, total.sum);
                series_count++;
            }
        }
    }
    assert_int_equal(receiver->seal->changes.count, series_count);
    assert_int_equal(receiver->bad_lines, sent->ambiguous);
}

/* Reads of up to `most` bytes. */
static void check_scanner(const struct statsd_scanner *scanner, const struct sent *sent,
                          uint32_t most, uint64_t *seed)
{
    struct receiver *receiver = receiver_new(ROOMY);
    receiver->statsd.scanner = scanner;
    for (size_t at = 0, step; at < sent->bytes.count; at += step) {
        step = size_min(1 + random_below(seed, most), sent->bytes.count - at);
        receiver_read(receiver, (struct text){sent->bytes.at + at, step});
    }
    receiver_close(receiver);
    receiver_seal(receiver);
    check_totals(receiver, sent);
    receiver_free(receiver);
}

TEST(every_scanner_and_cut_of_the_stream_gives_the_samples_that_were_written)
{
    for (uint64_t seed = 1, turn = 0; turn < 16; turn++) {
        struct sent sent = {0};
        for (int i = 0; i < 3000; i++)
            send_random_line(&sent, &seed);
        assert_in_range(sent.ambiguous, 100, 1000);
        check_scanner(&receiver_no_scanner, &sent, 2u << turn, &seed);
        for (const struct statsd_scanner *const *scanner = receiver_scanners(); *scanner; scanner++)
            check_scanner(*scanner, &sent, 2u << turn, &seed);
        vec_free(&sent.bytes);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_scanner_and_cut_of_the_stream_gives_the_samples_that_were_written),
    };
    return cmocka_run_group_tests(tests, set_index_secret, NULL);
}
