/* Workers that admit series under one cap, with rounds between. */
#include "daemon/intake/quota.h"

#include "proto/key.h"
#include "tests/unit/core.h"

#define CAP 10000
#define NODES 4

static struct replica replica;
static struct quota quotas[NODES];
static struct error error;
static unsigned serial;

static void start(uint32_t nodes)
{
    replica = (struct replica){.working = {.max_series = CAP, .nodes_reporting = nodes}};
    memset(quotas, 0, sizeof quotas);
}

static void free_key(void *context, const struct key *key)
{
    (void)context;
    free((void *)key);
}

static void run_round(void)
{
    size_t before = order_cost(replica.working.order);
    for (struct quota *quota = quotas; quota < quotas + NODES; quota++)
        for (size_t i = 0; i < quota->unconfirmed.count; i++)
            apply_sample(&replica, quota->unconfirmed.at[i].key->data, 0, 1);
    cap_settle(&replica.working, before, order_cost(replica.working.order));
    for (struct quota *quota = quotas; quota < quotas + NODES; quota++)
        quota_confirm(quota, &replica.working, 1, free_key, NULL);
}

static int tear_down(void **state)
{
    (void)state;
    run_round();
    for (size_t i = 0; i < NODES; i++)
        quota_free(&quotas[i]);
    replica_free(&replica);
    return 0;
}

static bool offer_key(size_t node, const char *text)
{
    struct key *key = key_place(must_alloc(key_bytes(text_of(text))), text_of(text), 0);
    bool admitted =
        quota_admit(&quotas[node], &replica.working, (struct admission){key, 0}, &error);
    if (!admitted)
        free(key);
    return admitted;
}

/* Each key is `prefix` and a number of its own, of that many digits. Returns how many got in. */
static size_t offer_padded(size_t node, const char *prefix, size_t count, int digits)
{
    size_t admitted = 0;
    for (size_t i = 0; i < count; i++) {
        char text[KEY_MAX_BYTES + 1];
        snprintf(text, sizeof text, "%s%0*u", prefix, digits, serial++);
        admitted += offer_key(node, text);
    }
    return admitted;
}

static size_t offer(size_t node, const char *prefix, size_t count)
{
    return offer_padded(node, prefix, count, 1);
}

/* Names of their own that are no crowd: each word is one of four. */
static size_t offer_words(size_t node, size_t count)
{
    size_t admitted = 0;
    for (size_t i = 0; i < count; i++, serial++) {
        char name[] = "a.a.a.a.a.a.a.a.a.a.a.a";
        for (unsigned word = 0; word < sizeof name / 2; word++)
            name[2 * word] = "wxyz"[serial >> 2 * word & 3];
        admitted += offer_key(node, name);
    }
    return admitted;
}

/* Each # of the pattern becomes a random one of `letters`, and each % a number under 256. */
static size_t offer_ids(const char *pattern, const char *letters, size_t count)
{
    uint64_t seed = ++serial;
    size_t admitted = 0;
    for (size_t i = 0; i < count; i++) {
        char name[128], *end = name;
        for (const char *at = pattern; *at; at++)
            if (*at == '%')
                end += snprintf(end, 4, "%u", (unsigned)random_below(&seed, 256));
            else
                *end++ = *at == '#' ? letters[random_below(&seed, (uint32_t)strlen(letters))] : *at;
        *end = '\0';
        admitted += offer_key(0, name);
    }
    return admitted;
}

#define TAGGED(name) name "\1id\2"

TEST(a_name_with_an_id_in_a_tag_leaves_the_last_tenth)
{
    for (int rounds = 0; rounds < 2; rounds++) {
        start(1);
        size_t admitted = offer(0, TAGGED("flood"), CAP / 2);
        if (rounds)
            run_round();
        assert_int_equal(admitted + offer(0, TAGGED("flood"), CAP), CAP * 9 / 10);
        assert_contains(error.text, "kept for names that hold few");
        assert_int_equal(offer(0, TAGGED("floo"), 100), 100);
        assert_int_equal(offer(0, TAGGED("flood.x"), 100), 100);
        tear_down(NULL);
    }
    start(1);
}

TEST(further_floods_each_leave_most_of_what_is_left)
{
    start(1);
    offer(0, TAGGED("flood"), CAP);
    assert_int_equal(offer(0, TAGGED("second"), CAP), 333);
    run_round();
    assert_int_equal(offer(0, TAGGED("second"), CAP), 0);
    assert_int_equal(offer(0, TAGGED("third"), CAP), 222);
    assert_int_equal(offer_words(0, CAP), 445);
    assert_contains(error.text, "at its --max-series of 10000");
    run_round();
    assert_int_equal(replica.working.series_count, CAP);
}

TEST(names_that_differ_by_an_id_count_as_one)
{
    static const char hex[] = "0123456789abcdef", letters[] = "bcdfghjklmnpqrstvwxz";
    static const char base62[] = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    static const char *const floods[][2] = {
        {"app.request.############.time", "0123456789"},
        {"app.request############", "0123456789"},
        {"app.request.########-####-4###-####-############", hex},
        {"app.client.10.%.%.%.%.%.time", ""},
        {"app.pod.web-##########-#####.cpu", letters},
        {"app.user.############", base62},
        {"########-####-4###-####-############.time", hex},
    };
    for (size_t i = 0; i < 2 * LENGTH(floods); i++) {
        start(1);
        size_t admitted = offer_ids(floods[i / 2][0], floods[i / 2][1], CAP * 9 / 10);
        if (i % 2)
            run_round();
        admitted += offer_ids(floods[i / 2][0], floods[i / 2][1], CAP);
        assert_int_equal(admitted, CAP * 9 / 10);
        assert_int_equal(offer(0, TAGGED("step"), 100), 100);
        if (floods[i / 2][0][0] != '#')
            assert_true(offer_key(0, "app.db1") && offer_key(0, "app.port.8080"));
        tear_down(NULL);
    }
    start(1);
}

TEST(a_flood_of_tags_leaves_room_for_names_that_are_alike)
{
    start(1);
    offer(0, TAGGED("gpu.util"), CAP);
    static const char *const others[] = {"gpu.a100.temp", "2024.total", "gpu.util2",
                                         "gpu.util.max"};
    for (size_t i = 0; i < LENGTH(others); i++)
        assert_true(offer_key(0, others[i]));
}

TEST(a_node_with_endless_names_leaves_room_for_the_others)
{
    start(NODES);
    assert_int_equal(offer_words(1, 2 * CAP), CAP * 9 / 10 + 333);
    assert_contains(error.text, "kept for nodes that hold few");
    run_round();
    assert_int_equal(offer_words(1, 1), 0);
    assert_int_equal(offer(2, TAGGED("step"), 200), 200);
}

TEST(endless_names_through_all_other_nodes_at_once_leave_half_the_reserve)
{
    start(NODES);
    for (int round = 0; round < 3; round++) {
        for (size_t node = 1; node < NODES; node++)
            offer_words(node, CAP);
        run_round();
    }
    assert_int_equal(cap_used(&replica.working), CAP * 95 / 100);
    assert_int_equal(offer(0, TAGGED("step"), 100), 100);
}

TEST(a_node_that_holds_little_may_add_to_a_flooded_name)
{
    start(NODES);
    assert_int_equal(offer(1, TAGGED("flood"), CAP), CAP * 9 / 10);
    run_round();
    assert_int_equal(offer(2, TAGGED("flood"), 50), 50);
    for (size_t node = 0; node < NODES; node++) {
        offer(node, TAGGED("flood"), CAP);
        run_round();
    }
    assert_int_equal(replica.working.series_count, CAP * 95 / 100);
}

TEST(a_flood_through_every_node_at_once_leaves_half_the_reserve)
{
    start(NODES);
    for (size_t node = 0; node < NODES; node++)
        assert_int_equal(offer(node, TAGGED("flood"), CAP), CAP * 9 / 10);
    run_round();
    assert_int_equal(cap_used(&replica.working), CAP * 95 / 100);
    assert_int_equal(offer(0, TAGGED("flood"), 1), 0);
    assert_int_equal(offer(0, TAGGED("step"), 100), 100);
    run_round();

    struct replica restarted = {.working.max_series = CAP};
    struct snapshot_writer writer = {.snapshot = &replica.working};
    for (struct piece *piece; (piece = snapshot_write_next(&writer)); piece_release(piece))
        replica_apply(&restarted, piece);
    assert_int_equal(cap_used(&restarted.working), CAP * 95 / 100 + 100);
    replica_free(&restarted);

    /* Removals make room only once the overshoot is gone. */
    static const size_t steps[][2] = {{1000, CAP * 95 / 100 + 100},
                                      {NODES * CAP * 9 / 10 - 20, 120}};
    for (uint32_t id = 0, step = 0; step < LENGTH(steps); step++) {
        size_t before = order_cost(replica.working.order);
        for (; id < steps[step][0]; id++)
            apply_removal(&replica, id);
        cap_settle(&replica.working, before, before);
        assert_int_equal(cap_used(&replica.working), steps[step][1]);
    }
    assert_int_equal(order_prefix(replica.working.order, text_of("flood"), 2).cost, 20);
}

TEST(a_long_key_counts_as_several_series)
{
    start(1);
    const int prefix = sizeof TAGGED("k") - 1;
    assert_int_equal(offer_padded(0, TAGGED("k"), 1, 256 - prefix), 1);
    assert_int_equal(offer_padded(0, TAGGED("k"), 1, 257 - prefix), 1);
    run_round();
    assert_int_equal(cap_used(&replica.working), 3);
    assert_int_equal(offer_padded(0, TAGGED("k"), CAP, 4096 - prefix), (CAP * 9 / 10 - 3) / 16);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(a_name_with_an_id_in_a_tag_leaves_the_last_tenth, tear_down),
        cmocka_unit_test_teardown(further_floods_each_leave_most_of_what_is_left, tear_down),
        cmocka_unit_test_teardown(names_that_differ_by_an_id_count_as_one, tear_down),
        cmocka_unit_test_teardown(a_flood_of_tags_leaves_room_for_names_that_are_alike, tear_down),
        cmocka_unit_test_teardown(a_node_with_endless_names_leaves_room_for_the_others, tear_down),
        cmocka_unit_test_teardown(
            endless_names_through_all_other_nodes_at_once_leave_half_the_reserve, tear_down),
        cmocka_unit_test_teardown(a_node_that_holds_little_may_add_to_a_flooded_name, tear_down),
        cmocka_unit_test_teardown(a_flood_through_every_node_at_once_leaves_half_the_reserve,
                                  tear_down),
        cmocka_unit_test_teardown(a_long_key_counts_as_several_series, tear_down),
    };
    return cmocka_run_group_tests(tests, set_index_secret, NULL);
}
