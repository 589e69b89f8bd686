/* Sessions and their streams: what the simulator's well-behaved clients never do. */
#include "daemon/native/parser/session.h"
#include "tests/unit/core.h"

static struct snapshot roomy = {.max_series = 1000};
static struct streams streams;
static struct intake intake;
static struct error error;

static void begin(void)
{
    streams_init(&streams);
    intake = (struct intake){.fold = fold_choose("auto"), .snapshot = &roomy};
}

static void commit(void)
{
    struct seal *seal = intake_seal(&intake);
    for (size_t i = 0; i < seal->marks.count; i++)
        session_committed(&seal->marks.at[i], &streams, 0);
    seal_free(seal);
}

static void end(void)
{
    commit();
    intake_free(&intake);
    streams_free(&streams);
}

static bool define(struct session *session, uint32_t id, const char *name)
{
    Welford__Series series = WELFORD__SERIES__INIT, *list = &series;
    series.id = id;
    series.name = text_to_bytes(text_of(name));
    Welford__Define message = WELFORD__DEFINE__INIT;
    message.n_series = 1;
    message.series = &list;
    return session_define(session, &intake, &message, &error);
}

static struct session *open_stream(uint64_t id)
{
    struct session *session = session_open(&streams, &intake, &streams, id, id);
    commit();
    assert_true(session_check_ready(session));
    assert_true(define(session, 0, "x"));
    return session;
}

/* Sends a batch with two ids: 0 and `id`. */
static bool send_batch(struct session *session, uint64_t number, uint32_t id, size_t value_count,
                       double value)
{
    Welford__Batch batch = WELFORD__BATCH__INIT;
    batch.number = number;
    batch.n_ids = 2;
    batch.ids = (uint32_t[]){0, id};
    batch.n_values = value_count;
    batch.values = (double[]){1, value};
    return session_batch(session, &intake, &batch, &error);
}

TEST(a_bad_batch_or_definition_adds_nothing)
{
    begin();
    struct session *session = open_stream(1);
    assert_false(define(session, 2, "y"));
    assert_contains(error.text, "leaves a gap");
    assert_false(define(session, 1, "a\nb"));
    assert_int_equal(error.reason, REASON(BAD_KEY));
    assert_false(send_batch(session, 2, 0, 2, 1));
    assert_contains(error.text, "out of order");
    assert_false(send_batch(session, 1, 0, 1, 1));
    assert_contains(error.text, "2 ids but 1 values");
    assert_false(send_batch(session, 1, 1, 2, 1));
    assert_contains(error.text, "id 1 is not defined");
    assert_false(send_batch(session, 1, UINT32_MAX, 2, 1));
    assert_true(intake_is_empty(&intake));
    session_close(session, &streams, &intake, 0);
    end();
}

TEST(an_undefined_id_is_found_at_any_place)
{
    const uint32_t undefined[] = {1, INT32_MAX, INT32_MAX + 1u, UINT32_MAX};
    begin();
    struct session *session = open_stream(1);
    uint32_t ids[19] = {0};
    Welford__Batch batch = WELFORD__BATCH__INIT;
    batch.number = 1;
    batch.n_ids = batch.n_values = LENGTH(ids);
    batch.ids = ids;
    batch.values = (double[LENGTH(ids)]){0};
    for (size_t place = 0; place < LENGTH(ids); ids[place++] = 0) {
        for (size_t i = 0; i < LENGTH(undefined); i++) {
            ids[place] = undefined[i];
            assert_false(session_batch(session, &intake, &batch, &error));
        }
    }
    assert_true(session_batch(session, &intake, &batch, &error));
    session_close(session, &streams, &intake, 0);
    end();
}

TEST(samples_find_their_series_whether_or_not_the_slots_are_adjacent)
{
    static const char *const seconds[] = {"z", "x"};
    for (size_t i = 0; i < LENGTH(seconds); i++) {
        begin();
        struct session *other = open_stream(1),
                       *session = session_open(&streams, &intake, &streams, 2, 2);
        assert_true(define(session, 0, "y") && define(session, 1, seconds[i]));
        assert_int_equal(session->has_gaps, i);
        assert_true(send_batch(session, 1, 1, 2, 5));
        assert_double_is(intake.folds[session->slots.at[0]].sum, 1);
        assert_double_is(intake.folds[session->slots.at[1]].sum, 5);
        session_close(other, &streams, &intake, 0);
        session_close(session, &streams, &intake, 0);
        end();
    }
}

TEST(a_resume_fences_the_old_connection_and_waits_for_its_batches)
{
    begin();
    struct session *old = open_stream(1);
    assert_true(send_batch(old, 1, 0, 2, NAN));
    struct session *new = session_open(&streams, &intake, &streams, 1, 2);
    assert_false(session_check_ready(new));
    assert_false(send_batch(old, 2, 0, 2, 1));
    assert_int_equal(error.reason, REASON(FENCED));
    assert_false(session_goodbye(old, &intake, &error));
    session_close(old, &streams, &intake, 0);

    commit();
    assert_true(session_check_ready(new));
    assert_int_equal(new->batch, 1);
    assert_int_equal(new->refused, 1);
    session_close(new, &streams, &intake, 0);
    end();
}

TEST(a_stream_that_said_goodbye_is_gone_at_once)
{
    begin();
    struct session *session = open_stream(1);
    assert_true(session_goodbye(session, &intake, &error));
    assert_true(intake.marks.at[0].forget);
    assert_null(streams_resume(&streams, 1, &(uint64_t){0}));
    session_close(session, &streams, &intake, 0);
    commit();
    assert_null(streams.by_id);
    end();
}

TEST(an_abandoned_stream_is_forgotten_after_a_day_and_a_held_one_never)
{
    begin();
    struct session *held = open_stream(1);
    session_close(open_stream(2), &streams, &intake, 0);
    session_close(open_stream(3), &streams, &intake, 0);
    session_close(open_stream(2), &streams, &intake, 1);
    session_expire_streams(&streams, &intake, STREAM_KEEP_MS - 1);
    assert_true(intake_is_empty(&intake));

    session_expire_streams(&streams, &intake, STREAM_KEEP_MS);
    assert_int_equal(intake.marks.count, 1);
    assert_int_equal(intake.marks.at[0].stream, 3);
    assert_true(intake.marks.at[0].forget);
    assert_int_equal(streams_expire(&streams, 9 * STREAM_KEEP_MS), 2);
    assert_int_equal(streams_expire(&streams, 9 * STREAM_KEEP_MS), 0);
    session_close(held, &streams, &intake, 0);
    end();
}

TEST(past_the_cap_the_oldest_abandoned_streams_go_early)
{
    begin();
    for (uint64_t id = 1; id <= STREAMS_MAX_ABANDONED + 2; id++)
        streams_restore(&streams, &(struct stream_mark){.stream = id}, 0);
    assert_int_equal(streams_expire(&streams, 0), 1);
    assert_int_equal(streams_expire(&streams, 0), 2);
    assert_int_equal(streams_expire(&streams, 0), 0);
    end();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_bad_batch_or_definition_adds_nothing),
        cmocka_unit_test(an_undefined_id_is_found_at_any_place),
        cmocka_unit_test(samples_find_their_series_whether_or_not_the_slots_are_adjacent),
        cmocka_unit_test(a_resume_fences_the_old_connection_and_waits_for_its_batches),
        cmocka_unit_test(a_stream_that_said_goodbye_is_gone_at_once),
        cmocka_unit_test(an_abandoned_stream_is_forgotten_after_a_day_and_a_held_one_never),
        cmocka_unit_test(past_the_cap_the_oldest_abandoned_streams_go_early),
    };
    return cmocka_run_group_tests(tests, set_index_secret, NULL);
}
