/* Writes requests as JSON with single quotes, and posts each in both forms. */
#pragma once

#include "tests/unit/core.h"
#include "tests/unit/otlp/sink.h"

#define SLICE_BYTES (64u << 10)

#define IN_RESOURCE(resource, metrics)                                                             \
    "{'resource':{'attributes':[" resource "]},'scopeMetrics':[{'metrics':[" metrics "]}]}"
#define RESOURCES(resources) "{'resourceMetrics':[" resources "]}"
#define REQUEST(metrics) RESOURCES(IN_RESOURCE("", metrics))
#define METRIC(name, type, points, rest)                                                           \
    "{'name':'" name "','" type "':{'dataPoints':[" points "]" rest "}}"
#define GAUGE(name, points) METRIC(name, "gauge", points, "")
#define DELTA ",'aggregationTemporality':1"
#define CUMULATIVE ",'aggregationTemporality':2"
#define MONOTONIC ",'isMonotonic':true"
#define ATTRIBUTE(key, value) "{'key':'" key "','value':{" value "}}"
#define STRING(key, value) ATTRIBUTE(key, "'stringValue':'" value "'")
#define FROM_TO(start, end)                                                                        \
    "'startTimeUnixNano':'" #start "000000000','timeUnixNano':'" #end "000000000'"

/* The tests look at the first. */
static struct sink *json_sink, *protobuf_sink;

static inline int open_sinks(void **state)
{
    set_index_secret(state);
    json_sink = sink_new(100000);
    protobuf_sink = sink_new(100000);
    return 0;
}

static inline int close_sinks(void **state)
{
    (void)state;
    sink_free(json_sink);
    sink_free(protobuf_sink);
    return 0;
}

#define WITH_SINKS(test) cmocka_unit_test_setup_teardown(test, open_sinks, close_sinks)

/* The caller frees the data of these two. */
static inline struct text json_of(const char *request)
{
    char *json = must_copy_string(request);
    for (char *at = json; (at = strchr(at, '\'')); at++)
        *at = '"';
    return text_of(json);
}

static inline struct text protobuf_of(const char *request)
{
    static const ProtobufCFieldDescriptor whole = {.name = "request",
                                                   .type = PROTOBUF_C_TYPE_MESSAGE,
                                                   .descriptor = &otlp__request__descriptor};
    struct text json = json_of(request);
    struct arena arena = {0};
    struct error error;
    Otlp__Request *message;
    if (!otlp_json.read((struct otlp_field){&whole, json}, &message, &arena, &error))
        fail_msg("%s", error.text);
    uint8_t *packed = must_alloc(otlp__request__get_packed_size(message) + 1);
    size_t size = otlp__request__pack(message, packed);
    arena_free(&arena);
    free((char *)json.data);
    return (struct text){(const char *)packed, size};
}

static inline void post_json(const char *request)
{
    struct text json = json_of(request);
    sink_post(json_sink, &otlp_json, json, SLICE_BYTES, SIZE_MAX);
    free((char *)json.data);
}

static inline void post(const char *request)
{
    struct text protobuf = protobuf_of(request);
    post_json(request);
    sink_post(protobuf_sink, &otlp_protobuf, protobuf, SLICE_BYTES, SIZE_MAX);
    free((char *)protobuf.data);
    assert_true(sinks_agree(json_sink, protobuf_sink));
}

/* The key is written as name{k=v,k=v}. */
static inline size_t place_of(const char *key)
{
    const struct delta *taken = &json_sink->taken;
    char described[KEY_MAX_BYTES] = "nothing";
    for (size_t i = 0; i < taken->keys.count; i++)
        if (strcmp(key_describe(key_view(taken->keys.at[i]), described, sizeof described), key) ==
            0)
            return i;
    fail_msg("there is no %s, but there is %s", key, described);
    return 0;
}

#define assert_series(key, expected_count, expected_sum)                                           \
    do {                                                                                           \
        assert_double_is(sink_moments(json_sink, place_of(key))->count.hi, expected_count);        \
        assert_double_is(sink_moments(json_sink, place_of(key))->sum.hi, expected_sum);            \
    } while (0)

/* Asserts all that the sink has refused since the last call. */
static inline void assert_refusal(struct sink *sink, reason_t reason, uint64_t count,
                                  const char *words)
{
    assert_int_equal(sink_refused(sink), count);
    assert_int_equal(sink->intake.refusals->reasons[reason].count, count);
    assert_contains(sink->intake.refusals->reasons[reason].message, words);
    tally_free(sink->intake.refusals);
    sink->intake.refusals = NULL;
}

static inline void post_refused(const char *request, reason_t reason, const char *words)
{
    post(request);
    assert_refusal(json_sink, reason, 1, words);
    assert_refusal(protobuf_sink, reason, 1, words);
}
