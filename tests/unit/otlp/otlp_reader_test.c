#include "tests/unit/otlp/requests.h"

#define MALFORMED REASON(MALFORMED_FRAME)
#define BYTES(literal) ((struct text){literal, sizeof(literal) - 1})

/* `count` copies of `item` between `before` and `after`. The caller frees it. */
static char *repeated(const char *before, const char *item, size_t count, const char *after)
{
    char *text = must_alloc(strlen(before) + count * strlen(item) + strlen(after) + 1);
    char *at = stpcpy(text, before);
    for (size_t i = 0; i < count; i++)
        at = stpcpy(at, item);
    stpcpy(at, after);
    return text;
}

#define OPENING                                                                                    \
    "{'resourceMetrics':[{'scopeMetrics':[{'metrics':[{'name':'g','gauge':{'dataPoints':["
#define CLOSING "]}}]}]}]}"

TEST(json_is_read_however_senders_spell_it)
{
    post_json("\xef\xbb\xbf {\r\n 'resource_metrics' : [ { 'scope_metrics':[{'metrics':[{'sum':{"
              "'is_monotonic':true,'aggregation_temporality':'AGGREGATION_TEMPORALITY_DELTA',"
              "'data_points':[ {'as_int':1} , {'asInt':'2'},{'asInt':4.0},{'asInt':'8e0'},"
              "{'asDouble':'16','exemplars':[{'x':'\\\\'}],'flags':null} ]},'unit':'}]\\\"',"
              "'gauge':null,'later':[{'a':[1]}],'name':'n'}],'scope':null}],\n"
              "'resource':{'attributes':[" STRING("k", "v") "]} } ] }\r\n");
    post_json(REQUEST(GAUGE("large", "{'asDouble':100000000000000000000}")));
    post_json("{}");
    post_json("{'resourceMetrics':[]}");
    assert_series("n{k=v,metric_type=counter}", 5, 31);
    assert_series("large{metric_type=gauge}", 1, 1e20);
    assert_int_equal(sink_refused(json_sink), 0);
}

TEST(json_that_is_wrong_is_refused_with_its_cause)
{
    static const char *const cases[][2] = {
        {"", "at byte 0: it is cut short"},
        {"[]", "an object is expected"},
        {"{}{}", "at byte 2: more follows"},
        {"{'resourceSpans':[{}]}", "no resource_metrics"},
        {"{'resourceMetrics':{}}", "at byte 19: a list is expected"},
        {"{'resourceMetrics':[{}{}]}", "a comma is missing"},
        {"{'resourceMetrics':[{},]}", "a value is missing"},
        {"{'resourceMetrics' []}", "a colon is missing"},
        {"{resourceMetrics:[]}", "double quotes"},
        {REQUEST("{'name':'g','gauge':{},'sum':{}}"), "must have one gauge"},
        {REQUEST("{'name':7,'gauge':{'dataPoints':[{}]}}"), "name is not a string"},
        {OPENING "7" CLOSING, "\"g\": data_points at byte 84: data_points is not an object"},
        {OPENING "{'asInt':1.5}" CLOSING, "as_int is not a whole number"},
        {OPENING "{'asInt':'9223372036854775808'}" CLOSING, "as_int is not a whole number"},
        {OPENING "{'flags':4294967296}" CLOSING, "flags is not a whole number"},
        {OPENING "{'timeUnixNano':'-1'}" CLOSING, "time_unix_nano is not a whole number"},
        {OPENING "{'asDouble':'1,5'}" CLOSING, "as_double is not a number"},
        {OPENING "{'attributes':{}}" CLOSING, "attributes is not a list"},
        {OPENING "{'asInt':1,}" CLOSING, "not valid JSON"},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        post_json(cases[i][0]);
        assert_refusal(json_sink, MALFORMED, 1, cases[i][1]);
    }
    assert_int_equal(sink_accepted(json_sink), 0);
}

TEST(protobuf_that_is_wrong_is_refused_with_its_cause)
{
    const struct {
        struct text body;
        const char *words;
    } cases[] = {
        {BYTES("{}"), "it looks like JSON"},
        {BYTES("\x00\x00"), "no valid number"},
        {BYTES("\x0f"), "no valid wire type"},
        {BYTES("\x08\x01"), "the wrong wire type"},
        {BYTES("\x0a\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"), "cut short"},
        {BYTES("\x0a\x02\x12\x01"), "at byte 2: a field is cut short"},
        {BYTES("\x0a\x0c\x12\x0a\x12\x08\x0a\x01g\x2a\x03\x0a\x01\x21"), "not valid protobuf"},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        sink_post(protobuf_sink, &otlp_protobuf, cases[i].body, SLICE_BYTES, SIZE_MAX);
        assert_refusal(protobuf_sink, MALFORMED, 1, cases[i].words);
    }
    /* An empty request, and one with an unknown field of each wire type. */
    sink_post(protobuf_sink, &otlp_protobuf, BYTES(""), SLICE_BYTES, SIZE_MAX);
    sink_post(protobuf_sink, &otlp_protobuf,
              BYTES("\x10\x80\x01\x11________\x12\x01_\x15____\x0a\x00"), SLICE_BYTES, SIZE_MAX);
    assert_true(sink_refused(protobuf_sink) == 0 && sink_accepted(protobuf_sink) == 0);
}

#define POINTS "{'asInt':1},{'asInt':2,'timeUnixNano':1500000000000},{},{'asInt':4}"
#define SEVERAL(name) GAUGE(name, POINTS) ",{}," METRIC(name, "sum", POINTS, DELTA)
static const char mixed[] = RESOURCES(
    IN_RESOURCE(STRING("k", "1"), SEVERAL("a")) ",{}," IN_RESOURCE(STRING("k", "2"), SEVERAL("b")));
#define MIXED_RECORDS 18

static void for_both_forms(const char *request,
                           void (*check)(const struct otlp_form *, struct text))
{
    struct text json = json_of(request), protobuf = protobuf_of(request);
    check(&otlp_json, json);
    check(&otlp_protobuf, protobuf);
    free((char *)json.data);
    free((char *)protobuf.data);
}

static void check_cuts(const struct otlp_form *form, struct text body)
{
    for (size_t size = 1; size < body.size; size++) {
        sink_post(json_sink, form, (struct text){body.data, size}, 1, SIZE_MAX);
        assert_refusal(json_sink, MALFORMED, 1, "not OTLP's metrics");
    }
    assert_int_equal(sink_accepted(json_sink), 0);
}

TEST(nothing_counts_of_a_request_that_is_cut_short)
{
    for_both_forms(REQUEST(SEVERAL("a")), check_cuts);
}

static void check_slices(const struct otlp_form *form, struct text body)
{
    struct sink *whole = sink_new(100);
    sink_post(whole, form, body, SLICE_BYTES, SIZE_MAX);
    assert_true(whole->slices == 1 && sink_accepted(whole) == 12 && sink_refused(whole) == 6);
    uint64_t left = MIXED_RECORDS;
    for (size_t at = 0; at < body.size; at++) {
        struct sink *sliced = sink_new(100);
        sink_post(sliced, form, body, 1 + at % 3 * 300, at);
        assert_true(sliced->slices > 1 && sinks_agree(whole, sliced));
        sink_free(sliced);
        uint64_t count = otlp_body_count(form, body, at);
        assert_true(count == left || (at > 0 && count == left - 1));
        left = count;
    }
    assert_true(left <= 1);
    assert_true(otlp_body_has_dated(form, body, 1501) && !otlp_body_has_dated(form, body, 1500));
    sink_free(whole);
}

TEST(slices_and_retries_from_any_byte_give_the_same_result)
{
    for_both_forms(mixed, check_slices);
}

TEST(a_slice_that_waits_is_given_again)
{
    struct text body =
        json_of(OPENING "{'asInt':1,'timeUnixNano':1500000000000},{'asInt':2}" CLOSING);
    struct otlp_reader reader = {.form = &otlp_json};
    struct text slice;
    while ((slice = otlp_reader_slice(&reader, body, 0, 1)).size == 0)
        otlp_reader_decode(&reader, &json_sink->feed);
    assert_true(otlp_reader_has_dated(&reader, 1600));
    assert_int_equal(otlp_reader_slice(&reader, body, 0, SLICE_BYTES).size, slice.size);
    otlp_reader_decode(&reader, &json_sink->feed);
    assert_int_equal(sink_accepted(json_sink), 1);
    otlp_reader_slice(&reader, body, slice.size, SLICE_BYTES);
    assert_true(reader.records.count == 1 && !otlp_reader_has_dated(&reader, 1600));
    otlp_reader_free(&reader);
    free((char *)body.data);
}

TEST(many_small_parts_take_many_slices)
{
    char *points = repeated(OPENING, "{'asInt':1},", 9999, "{'asInt':1}" CLOSING);
    char *empty = repeated("{'resourceMetrics':[", "{},", 50000, "{}]}");
    post(points);
    assert_series("g{metric_type=gauge}", 10000, 10000);
    assert_true(json_sink->most_records <= 256 && protobuf_sink->most_records <= 256);
    post(empty);
    assert_true(json_sink->slices > 10 && protobuf_sink->slices > 10);
    free(points);
    free(empty);
}

TEST(a_part_that_is_too_large_or_too_deep_is_refused_alone)
{
    char *large = repeated(OPENING "{'asInt':1},{'asInt':2,'attributes':[{'key':'", "k",
                           OTLP_PART_MAX_BYTES, "'}]}" CLOSING);
    post_refused(large, REASON(FRAME_TOO_LARGE), "the limit is 262144");
    char *opened = repeated(OPENING "{'asInt':1},{'x':", "[", 100000, "");
    char *deep = repeated(opened, "]", 100000, "}" CLOSING);
    post_json(deep);
    assert_refusal(json_sink, MALFORMED, 1, "depth");
    assert_series("g{metric_type=gauge}", 2, 2);
    free(large);
    free(opened);
    free(deep);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_SINKS(json_is_read_however_senders_spell_it),
        WITH_SINKS(json_that_is_wrong_is_refused_with_its_cause),
        WITH_SINKS(protobuf_that_is_wrong_is_refused_with_its_cause),
        WITH_SINKS(nothing_counts_of_a_request_that_is_cut_short),
        WITH_SINKS(slices_and_retries_from_any_byte_give_the_same_result),
        WITH_SINKS(a_slice_that_waits_is_given_again),
        WITH_SINKS(many_small_parts_take_many_slices),
        WITH_SINKS(a_part_that_is_too_large_or_too_deep_is_refused_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
