/* Which groups a comparison takes, and with which statistic. */
#include "tests/unit/query/asking.h"

#define COUNTER "a metric_type=counter node=%s"

static Welford__Query *comparing(const char *stat, int64_t window_ms)
{
    Welford__Query *query = query_of("a", "node");
    query->compare = arena_message(&arena, &welford__compare__descriptor);
    query->compare->stat = text_to_bytes(text_of(stat));
    query->window_ms = window_ms;
    return query;
}

/* Each group as "node:sum", with a ! if it is odd and a ~ if it is apart. */
static const char *verdicts(const Welford__Query *query)
{
    static char text[1024];
    assert_true(ask(query));
    FILE *out = fmemopen(memset(text, 0, sizeof text), sizeof text, "w");
    for (size_t i = 0; i < result.series.count; i++) {
        const Welford__Statistics *group = result.series.at[i];
        ProtobufCBinaryData node = group->tags[group->n_tags - 1]->value;
        fprintf(out, "%s%.*s:%g%s%s", i ? " " : "", (int)node.len, node.data, group->sum,
                group->odd ? "!" : "", group->apart ? "~" : "");
    }
    fclose(out);
    return text;
}

/* ---- The nodes a, b, c and so on ---- */

#define MAX_NODES 12
static Piece__Member members[MAX_NODES];
static Piece__Health health = PIECE__HEALTH__INIT;

static void make_nodes(void)
{
    static char names[MAX_NODES][2];
    for (size_t i = 0; i < MAX_NODES; i++) {
        piece__member__init(&members[i]);
        names[i][0] = (char)('a' + i);
        members[i].name = names[i];
        members[i].present = true;
        members[i].health = &health;
    }
}

static void set_roster(size_t count)
{
    Piece__Member *pointers[MAX_NODES];
    for (size_t i = 0; i < count; i++)
        pointers[i] = &members[i];
    Piece__Roster roster = PIECE__ROSTER__INIT;
    roster.members = pointers;
    roster.n_members = count;
    piece_release(replica.working.roster);
    replica.working.roster = piece_pack(PIECE_ROSTER, &roster);
}

static int set_up_nodes(void **state)
{
    make_nodes();
    return set_up(state);
}

/* `nodes` has a letter for each node. */
static void count_on(const char *nodes, int each)
{
    for (const char *node = nodes; *node; node++)
        for (int i = 0; i < each; i++)
            push(1, COUNTER, (char[]){*node, '\0'});
}

static void next_second(void)
{
    set_clock(replica.working.clock_ms + 1000);
}

/* ---- Counters ---- */

TEST(an_idle_counter_is_a_0_and_can_be_odd)
{
    count_on("abcd", 1);
    set_clock(5000);
    count_on("abc", 5000);
    next_second();
    Welford__Query *query = comparing("", 2000);
    query->timeline = true;
    assert_string_equal(verdicts(query), "d:0! a:5000 b:5000 c:5000");
    assert_string_equal(result.comparison->stat, "rate");
    const Welford__Statistics *idle = result.series.at[0];
    assert_true(idle->value == 0 && idle->count == 0 && isnan(idle->mean) && isnan(idle->last));
    assert_double_is(result.series.at[1]->value, 2500);
    assert_string_equal(verdicts(comparing("mean", 2000)), "a:5000 b:5000 c:5000");
    assert_int_equal(result.comparison->unknown_groups, 0);

    set_clock(9000);
    assert_string_equal(verdicts(query), "a:0 b:0 c:0 d:0");
    push(7, "a node=a");
    assert_string_equal(verdicts(query), "a:7");
    assert_string_equal(result.comparison->stat, "mean");
}

TEST(a_reporting_node_with_no_counter_is_a_0_and_is_never_odd)
{
    members[4].present = false;
    members[4].missing_from_ms = 1;
    set_roster(5);
    count_on("b", 5000);
    next_second();
    assert_string_equal(verdicts(comparing("", 0)), "b:5000! a:0 c:0 d:0");
    count_on("cd", 5000);
    set_clock(1001);
    assert_string_equal(verdicts(comparing("count", 0)), "a:0~ b:5000 c:5000 d:5000");

    Welford__Query *query = comparing("", 0);
    Welford__Tag tag = WELFORD__TAG__INIT, *tags = &tag;
    tag.key = text_to_bytes(text_of("node"));
    tag.value = text_to_bytes(text_of("b"));
    query->tags = &tags;
    query->n_tags = 1;
    assert_string_equal(verdicts(query), "b:5000");
}

TEST(no_node_is_added_to_groups_that_have_other_names)
{
    set_roster(4);
    count_on("xy", 5);
    next_second();
    assert_string_equal(verdicts(comparing("", 0)), "x:5 y:5");
}

TEST(the_few_nodes_that_run_a_program_are_compared_with_each_other)
{
    set_roster(12);
    count_on("ab", 5000);
    next_second();
    assert_contains(verdicts(comparing("", 0)), "a:5000~ b:5000~ c:0 ");

    start_anew();
    set_roster(12);
    count_on("abcd", 5000);
    count_on("e", 1000);
    next_second();
    Welford__Query *query = comparing("", 0);
    query->compare->direction = WELFORD__COMPARE__DIRECTION__LOW;
    assert_contains(verdicts(query), "e:1000! f:0 ");
    assert_int_equal(result.comparison->apart_groups, 4);
}

/* Each node's counter is older than the window, and d counts in only half of that. */
static const char *verdicts_on_a_half(void)
{
    start_anew();
    set_roster(4);
    count_on("abcd", 1);
    set_clock(10000);
    for (int second = 0; second < 4; second++, next_second())
        count_on(second < 2 ? "abc" : "abcd", 5000);
    return verdicts(comparing("", 4000));
}

TEST(a_node_is_not_blamed_for_the_time_that_it_was_away)
{
    assert_contains(verdicts_on_a_half(), "d:10000! ");
    members[3].expected_from_ms = 12000;
    assert_contains(verdicts_on_a_half(), "d:10000 ");

    Piece__Gap gap = PIECE__GAP__INIT, *gaps = &gap;
    gap.from_ms = 10000, gap.to_ms = 12000, gap.missing_ms = 2000;
    members[3].expected_from_ms = 0;
    members[3].gaps = &gaps;
    members[3].n_gaps = 1;
    assert_contains(verdicts_on_a_half(), "d:10000 ");

    members[0].present = false;
    members[0].missing_from_ms = 14000;
    set_roster(4);
    set_clock(17000);
    count_on("bcd", 5000);
    assert_string_equal(verdicts(comparing("", 1000)), "b:5000 c:5000 d:5000");
    assert_int_equal(result.comparison->unknown_groups, 1);
}

TEST(a_counter_is_not_blamed_for_the_time_before_it_began)
{
    static const char *const early[] = {"wxy", "w"};
    for (size_t i = 0; i < LENGTH(early); i++) {
        start_anew();
        for (int second = 0; second < 8; second++, next_second())
            count_on(second < 4 ? early[i] : "wxyz", 2000);
        assert_contains(verdicts(comparing("", 0)), "z:8000");
        assert_int_equal(result.comparison->odd_groups, 0);
    }
}

TEST(a_late_counter_is_not_blamed_once_all_have_stopped)
{
    for (int second = 0; second < 9; second++, next_second())
        count_on(second < 2 ? "vwxy" : second < 3 ? "vwxyz" : "", 2000);
    assert_contains(verdicts(comparing("", 0)), "z:2000");
    assert_int_equal(result.comparison->odd_groups, 0);
}

TEST(a_node_that_stops_counting_is_blamed_unless_it_has_been_forgotten)
{
    for (size_t nodes = 5; nodes <= 6; nodes++) {
        start_anew();
        set_roster(nodes);
        for (int second = 0; second < 8; second++, next_second())
            count_on(second < 4 ? "abcdef" : "abcde", 2000);
        assert_contains(verdicts(comparing("", 0)), "f:8000");
        assert_int_equal(result.comparison->odd_groups, nodes == 6);
    }
}

/* ---- Quantiles ---- */

static void push_sketched(double value, const char *node)
{
    char key[32];
    snprintf(key, sizeof key, "a%cnode%c%s", KEY_TAG_MARK, KEY_VALUE_MARK, node);
    uint32_t id = index_find(&replica.index, text_of(key), index_hash(text_of(key)));
    struct piece *plain = sample_piece(id == NO_ID ? key : NULL, id, value, 0);
    Piece__Part *part = arena_unpack(&arena, &piece__part__descriptor, plain->data, plain->size);
    struct sketch sketch = sketch_of_sample(value, 1);
    part->sketches = text_to_bytes(sketch_view(&sketch));
    part->sketch_sizes = &(uint32_t){(uint32_t)part->sketches.len};
    part->n_sketch_sizes = 1;
    struct piece *sketched = piece_pack(PIECE_PART, part);
    replica_apply(&replica, sketched);
    piece_release(plain);
    piece_release(sketched);
}

TEST(a_quantile_takes_a_sketch_of_every_sample)
{
    push(1, "a node=none");
    assert_false(ask(comparing("p50", 0)));
    assert_contains(result.error.text, "\"a\" has no p50 in any group");
    assert_contains(result.error.text, "--quantiles");

    push(1, "a node=part");
    push_sketched(2, "part");
    assert_false(ask(comparing("p50", 0)));
    assert_contains(result.error.text, "more recent window");

    push_sketched(3, "whole");
    Welford__Query *query = comparing("p50.0", 0);
    query->skip_sketches = true;
    assert_string_equal(verdicts(query), "whole:3");
    assert_string_equal(result.comparison->stat, "p50");
    assert_double_is(result.series.at[0]->value, 3);
    assert_int_equal(result.comparison->groups, 1);
    assert_int_equal(result.comparison->unknown_groups, 2);
}

#define LINEUP_TEST(name) cmocka_unit_test_setup_teardown(name, set_up_nodes, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        LINEUP_TEST(an_idle_counter_is_a_0_and_can_be_odd),
        LINEUP_TEST(a_reporting_node_with_no_counter_is_a_0_and_is_never_odd),
        LINEUP_TEST(no_node_is_added_to_groups_that_have_other_names),
        LINEUP_TEST(the_few_nodes_that_run_a_program_are_compared_with_each_other),
        LINEUP_TEST(a_node_is_not_blamed_for_the_time_that_it_was_away),
        LINEUP_TEST(a_counter_is_not_blamed_for_the_time_before_it_began),
        LINEUP_TEST(a_late_counter_is_not_blamed_once_all_have_stopped),
        LINEUP_TEST(a_node_that_stops_counting_is_blamed_unless_it_has_been_forgotten),
        LINEUP_TEST(a_quantile_takes_a_sketch_of_every_sample),
    };
    return cmocka_run_group_tests(tests, set_index_secret, NULL);
}
