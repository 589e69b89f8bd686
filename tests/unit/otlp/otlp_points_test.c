#include "tests/unit/otlp/requests.h"

#define COUNTER(start, end, value)                                                                 \
    METRIC("n", "sum", "{" FROM_TO(start, end) ",'asInt':'" #value "'}", CUMULATIVE MONOTONIC)

TEST(each_kind_of_number_has_its_series)
{
    post(REQUEST(GAUGE("g", "{'asDouble':2.5},{'asInt':-4}")));
    post(REQUEST(METRIC("d", "sum", "{'asInt':3},{'asInt':4}", DELTA MONOTONIC)));
    post(REQUEST(METRIC("change", "sum", "{'asInt':3},{'asInt':-4}", DELTA)));
    post(REQUEST(METRIC("level", "sum", "{'asInt':3},{'asInt':-4}", CUMULATIVE)));
    post(REQUEST(COUNTER(1800, 1850, 10)));
    post(REQUEST(COUNTER(1800, 1900, 25)));
    assert_series("g{metric_type=gauge}", 2, -1.5);
    assert_series("d{metric_type=counter}", 2, 7);
    assert_series("change{metric_type=counter}", 2, -1);
    assert_series("level{metric_type=gauge}", 2, -1);
    assert_series("n{metric_type=counter}", 2, 25);
    assert_int_equal(sink_refused(json_sink), 0);
}

TEST(a_total_from_before_the_node_or_with_an_unknown_start_is_a_baseline)
{
    post(
        REQUEST(COUNTER(900, 1800, 1000) "," COUNTER(1800, 1800, 5000) "," COUNTER(0, 1800, 7000)));
    post(
        REQUEST(COUNTER(900, 1900, 1001) "," COUNTER(1800, 1900, 5020) "," COUNTER(0, 1900, 7300)));
    assert_series("n{metric_type=counter}", 3, 321);
}

#define PID(pid) ATTRIBUTE("process.pid", "'intValue':" #pid)
#define SERVICE STRING("service.name", "s")

TEST(processes_are_told_apart_by_their_start_their_resource_or_their_scope)
{
    for (int retry = 0; retry < 2; retry++) {
        post(RESOURCES(IN_RESOURCE(SERVICE "," PID(1), COUNTER(1800, 1900, 1))));
        post(RESOURCES(IN_RESOURCE(SERVICE "," PID(1), COUNTER(1801, 1900, 20))));
        post(RESOURCES(IN_RESOURCE(SERVICE "," PID(2), COUNTER(1800, 1900, 300))));
        post(RESOURCES("{'resource':{'attributes':[" SERVICE "," PID(
            2) "]},'scopeMetrics':[{"
               "'scope':{'name':'a'},'metrics':[" COUNTER(1800, 1900, 4000) "]}]}"));
    }
    post(RESOURCES(IN_RESOURCE(PID(2) "," SERVICE, COUNTER(1800, 1950, 50300))));
    assert_series("n{metric_type=counter,service.name=s}", 5, 54321);
}

/* Go's SDK starts a total when the instrument is made, and first sends it once it has counted. */
TEST(a_late_total_counts_whole_if_its_process_was_heard_from_the_start)
{
#define IN_SCOPE(resource, metrics)                                                                \
    "{'resource':{'attributes':[" resource                                                         \
    "]},'scopeMetrics':[{'scope':{'name':'a'},'metrics':[" metrics "]}]}"
    const int64_t later_us = 3000 * INT64_C(1000000);
    post(RESOURCES(IN_RESOURCE(PID(1), COUNTER(1940, 2000, 1))));
    intake_set_time(&json_sink->intake, later_us);
    intake_set_time(&protobuf_sink->intake, later_us);
    post(RESOURCES(IN_RESOURCE(PID(1), COUNTER(1941, 3000, 20))));
    post(RESOURCES(IN_SCOPE(PID(1), COUNTER(1940, 3000, 300))));
    post(RESOURCES(IN_RESOURCE(PID(2), COUNTER(1940, 3000, 4000))));
    assert_series("n{metric_type=counter}", 3, 321);
}

TEST(a_retry_of_dated_points_counts_once)
{
#define DATED(rest) "{" FROM_TO(1800, 1900) "," rest "}"
    for (int retry = 0; retry < 2; retry++) {
        post(REQUEST(GAUGE("g", DATED("'asInt':1")) "," GAUGE("other", DATED("'asInt':1"))));
        post(REQUEST(GAUGE("g", DATED("'asInt':20"))));
        post(RESOURCES(IN_RESOURCE(PID(1), GAUGE("g", DATED("'asInt':20")))));
        post(REQUEST(METRIC("d", "sum", DATED("'asInt':3"), DELTA)));
        post(REQUEST(METRIC("h", "histogram", DATED("'count':2,'sum':5"), DELTA)));
        post(REQUEST(GAUGE("undated", "{'asInt':1}")));
    }
    assert_series("g{metric_type=gauge}", 3, 41);
    assert_series("other{metric_type=gauge}", 1, 1);
    assert_series("d{metric_type=counter}", 1, 3);
    assert_series("h", 2, 5);
    assert_series("undated{metric_type=gauge}", 2, 2);
}

TEST(histograms_and_summaries_give_no_variance)
{
    post(
        REQUEST(METRIC("h", "histogram",
                       "{" FROM_TO(1800, 1850) ",'count':2,'sum':5,'min':1,'max':4}", CUMULATIVE)));
    post(REQUEST(METRIC("h", "histogram",
                        "{" FROM_TO(1800, 1900) ",'count':3,'sum':14,'min':1,'max':9}",
                        CUMULATIVE)));
    post(REQUEST(METRIC("bare", "histogram",
                        "{'count':2,'sum':7,'min':'Infinity','max':'-Infinity'}", DELTA)));
    assert_series("bare", 2, 7);
    post(REQUEST(METRIC("s", "summary", "{" FROM_TO(1800, 1850) ",'count':4}", "")));
    post(REQUEST(METRIC("s", "summary", "{" FROM_TO(1800, 1900) ",'count':6,'sum':3}", "")));
    post(REQUEST(
        METRIC("idle", "histogram", "{'count':0,'min':'Infinity','max':'-Infinity'}", DELTA)));
    assert_series("h", 3, 14);
    assert_series("s", 6, 3);
    const struct moments *moments = sink_moments(json_sink, place_of("h"));
    assert_true(!moments_know_m2(moments) && moments->min == 1 && moments->max == 9);
    assert_int_equal(delta_sketch(&json_sink->taken.by_key, place_of("h")).size, 0);
    assert_true(json_sink->taken.keys.count == 3 && sink_refused(json_sink) == 0);
}

TEST(a_point_with_no_recorded_value_changes_nothing)
{
    post(REQUEST(COUNTER(1800, 1850, 10)));
    post(REQUEST(
        METRIC("n", "sum", "{" FROM_TO(1800, 1860) ",'asInt':0,'flags':1}", CUMULATIVE MONOTONIC)));
    post(REQUEST(COUNTER(1800, 1870, 12)));
    post(REQUEST(GAUGE("g", "{'flags':1},{'flags':3,'asDouble':'NaN'}")));
    post(REQUEST(METRIC("h", "histogram", "{'flags':1,'count':1}", DELTA)));
    post(
        REQUEST(METRIC("h", "exponentialHistogram", "{'flags':1,'count':1,'zeroCount':5}", DELTA)));
    post(REQUEST(METRIC("h", "summary", "{'flags':1,'count':1,'sum':'NaN'}", "")));
    assert_series("n{metric_type=counter}", 2, 12);
    assert_true(json_sink->taken.keys.count == 1 && sink_refused(json_sink) == 0);
}

#define TAGGED(attributes) GAUGE("g", "{'asInt':1,'attributes':[" attributes "]}")

TEST(attributes_of_every_plain_type_become_tags)
{
    post(REQUEST(TAGGED(
        "{'key':'a','value':{'arrayValue':{'values':[{'stringValue':'x\\\",'},{'intValue':2},{},"
        "{'boolValue':false},{'stringValue':''}]}}},"
        "{'key':'b','value':{'boolValue':true}},{'key':'d','value':{'doubleValue':0.1}},"
        "{'key':'e'},{'key':'i','value':{'intValue':'-9223372036854775808'}},"
        "{'key':'j','value':{'intValue':9007199254740993}},"
        "{'key':'s','value':{'stringValue':'\\u00e9'}}")));
    assert_series("g{a=[\"x\\\",\",2,null,false,\"\"],b=true,d=0.1,e=,i=-9223372036854775808,"
                  "j=9007199254740993,metric_type=gauge,s=\xc3\xa9}",
                  1, 1);
}

TEST(a_resource_gives_only_tags_that_outlast_its_process)
{
    post(RESOURCES(IN_RESOURCE(
        "{'key':'service.name','value':{'stringValue':'s'}},"
        "{'key':'service.instance.id','value':{'stringValue':'1'}},"
        "{'key':'telemetry.sdk.version','value':{'stringValue':'1'}},"
        "{'key':'process.command_line','value':{'stringValue':'run\\n--password x'}},"
        "{'key':'host.name','value':{'stringValue':'ash'}},{'key':'host.id'},{'key':'k8s.pod.uid'},"
        "{'key':'rank','value':{'intValue':3}},{'key':'my.job','value':{'stringValue':'a'}},"
        "{'key':'map','value':{'kvlistValue':{}}}",
        TAGGED(STRING("my.job", "b"))) ",{'scopeMetrics':[{'metrics':[" TAGGED("") "]}]}"));
    assert_series("g{host.name=ash,metric_type=gauge,my.job=b,rank=3,service.name=s}", 1, 1);
    assert_series("g{metric_type=gauge}", 1, 1);
}

TEST(a_bad_point_is_refused_with_its_cause_and_the_others_count)
{
    post_refused(REQUEST(GAUGE("g", "{'asInt':1},{'asDouble':null},{'asInt':2}")),
                 REASON(NOT_FINITE), "\"g\": a point has no value");
    assert_series("g{metric_type=gauge}", 2, 3);
    post_refused(REQUEST(GAUGE("g", "{'asDouble':'-Infinity'}")), REASON(NOT_FINITE), "g{");
    post_refused(REQUEST(GAUGE("", "{'asInt':1}")), REASON(BAD_KEY), "name is empty");
    post_refused(REQUEST(GAUGE("a\\u0000b", "{'asInt':1}")), REASON(BAD_KEY), "a\\x00b");
    post_refused(REQUEST(METRIC("n", "sum", "{'asInt':1}", "")), REASON(BAD_REQUEST),
                 "aggregation_temporality is 0");
    post_refused(REQUEST(METRIC("h", "histogram", "{'count':1}", DELTA)), REASON(NOT_FINITE),
                 "no sum");
    post_refused(REQUEST(TAGGED(ATTRIBUTE("m", "'kvlistValue':{}"))), REASON(UNSUPPORTED), "\"m\"");
    post_refused(REQUEST(TAGGED(ATTRIBUTE("m", "'arrayValue':{'values':[{'arrayValue':{}}]}"))),
                 REASON(UNSUPPORTED), "nested array");
    post_refused(RESOURCES(IN_RESOURCE(STRING("a=b", ""), TAGGED(""))), REASON(BAD_KEY),
                 "its resource");
    post_refused(REQUEST("{'name':'m'}"), REASON(MALFORMED_FRAME), "must have one gauge");
    assert_int_equal(sink_accepted(json_sink), 2);
}

TEST(the_tags_of_a_point_and_its_resource_share_the_limit)
{
    for (int count = KEY_MAX_TAGS - 2; count <= KEY_MAX_TAGS + 1; count++) {
        char attributes[2000], request[3000], *at = attributes;
        for (int i = 0; i < count; i++)
            at += sprintf(at, ",{'key':'k%d'}", i);
        snprintf(request, sizeof request, RESOURCES(IN_RESOURCE(SERVICE, TAGGED("%s"))),
                 attributes + 1);
        if (count == KEY_MAX_TAGS - 2)
            post(request);
        else
            post_refused(request, REASON(TOO_MANY_TAGS), "limit of 64 tags");
    }
    assert_int_equal(sink_accepted(json_sink), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_SINKS(each_kind_of_number_has_its_series),
        WITH_SINKS(a_total_from_before_the_node_or_with_an_unknown_start_is_a_baseline),
        WITH_SINKS(processes_are_told_apart_by_their_start_their_resource_or_their_scope),
        WITH_SINKS(a_late_total_counts_whole_if_its_process_was_heard_from_the_start),
        WITH_SINKS(a_retry_of_dated_points_counts_once),
        WITH_SINKS(histograms_and_summaries_give_no_variance),
        WITH_SINKS(a_point_with_no_recorded_value_changes_nothing),
        WITH_SINKS(attributes_of_every_plain_type_become_tags),
        WITH_SINKS(a_resource_gives_only_tags_that_outlast_its_process),
        WITH_SINKS(a_bad_point_is_refused_with_its_cause_and_the_others_count),
        WITH_SINKS(the_tags_of_a_point_and_its_resource_share_the_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
