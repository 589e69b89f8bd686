/* Both ends of a real socket, and the pool that they share. */
#include "daemon/transport/wire.h"

#include <stdio.h>
#include <unistd.h>

#include "tests/unit/unit.h"

struct ends {
    struct wire *relay, *node;
};

/* Flushes one end until the other has a piece. */
static struct piece *carry(struct wire *from, struct wire *to, int *rank)
{
    for (int tries = 0; tries < 1000; tries++) {
        wire_flush(from);
        struct piece *piece = wire_receive(to, rank);
        if (piece)
            return piece;
    }
    fail_msg("no piece has come");
    return NULL;
}

static struct ends connect_ends(void)
{
    char name[64];
    snprintf(name, sizeof name, "welford-wire-test-%d", getpid());
    struct error error;
    int listener = wire_listen(name, &error);
    struct ends ends = {.relay = wire_connect(name, &error)};
    ends.node = wire_accept(listener);
    close(listener);
    wire_send(ends.relay, 0, piece_new(PIECE_JOIN, 0));
    piece_release(carry(ends.relay, ends.node, &(int){0}));
    wire_flush(ends.node);
    assert_null(wire_receive(ends.relay, &(int){0}));
    return ends;
}

static uint8_t byte_at(int number, size_t place)
{
    return (uint8_t)((size_t)number * 31 + place % 251);
}

static struct piece *numbered(int number, size_t size)
{
    struct piece *piece = piece_new(PIECE_PART, size);
    for (size_t i = 0; i < size; i++)
        piece->data[i] = byte_at(number, i);
    return piece;
}

static void check_and_release(struct piece *piece, int number, size_t size)
{
    assert_int_equal(piece->kind, PIECE_PART);
    assert_int_equal(piece->size, size);
    for (size_t i = 0; i < size; i++)
        if (piece->data[i] != byte_at(number, i))
            fail_msg("byte %zu of piece %d is wrong", i, number);
    piece_release(piece);
}

static size_t count_free_slots(struct pool *pool)
{
    struct pieces taken = {0};
    do
        vec_push(&taken, pool_piece_new(pool, PIECE_PART, PIECE_TARGET_BYTES));
    while (taken.at[taken.count - 1]->free);
    size_t count = taken.count - 1;
    pieces_release(&taken);
    return count;
}

/* The receiver keeps them all, so the pool runs out, and the socket's buffer fills too. */
TEST(pieces_of_any_size_arrive_whole_and_in_order)
{
    enum {
        COUNT = 2 * POOL_SLOTS
    };
    struct ends ends = connect_ends();
    uint64_t seed = 1;
    size_t sizes[COUNT];
    struct piece *received[COUNT];
    for (int i = 0; i < COUNT; i++) {
        sizes[i] = random_below(&seed, i % 5 ? PIECE_TARGET_BYTES * 5 / 4 : 3);
        wire_send(ends.node, i, numbered(i, sizes[i]));
    }
    for (int i = 0, rank; i < COUNT; i++) {
        received[i] = carry(ends.node, ends.relay, &rank);
        assert_int_equal(rank, i);
    }
    assert_int_equal(count_free_slots(ends.node->pool), 0);
    for (int i = 0; i < COUNT; i++)
        check_and_release(received[i], i, sizes[i]);
    assert_int_equal(count_free_slots(ends.node->pool), POOL_SLOTS);
    wire_close(ends.relay);
    wire_close(ends.node);
}

TEST(a_piece_that_goes_on_to_several_ranks_keeps_its_one_slot)
{
    struct ends ends = connect_ends();
    struct piece *own = numbered(1, PIECE_TARGET_BYTES);
    wire_send(ends.relay, 0, numbered(2, PIECE_TARGET_BYTES));
    struct piece *pieces[] = {own, carry(ends.relay, ends.node, &(int){0})};
    for (int i = 0; i < 6; i++)
        wire_send(ends.node, i, piece_hold(pieces[i / 3]));
    piece_release(pieces[0]);
    piece_release(pieces[1]);
    for (int i = 0; i < 6; i++) {
        struct piece *piece = carry(ends.node, ends.relay, &(int){0});
        assert_int_equal(count_free_slots(ends.node->pool), POOL_SLOTS - (i < 3 ? 2 : 1));
        check_and_release(piece, 1 + i / 3, PIECE_TARGET_BYTES);
    }
    assert_int_equal(count_free_slots(ends.node->pool), POOL_SLOTS);
    wire_close(ends.relay);
    wire_close(ends.node);
}

TEST(a_piece_outlives_its_job_and_can_go_to_the_next)
{
    struct ends old = connect_ends();
    wire_send(old.relay, 0, numbered(7, PIECE_TARGET_BYTES));
    struct piece *piece = carry(old.relay, old.node, &(int){0});
    wire_close(old.relay);
    wire_send(old.node, 0, piece_hold(piece));
    wire_flush(old.node);
    assert_int_equal(old.node->out.count, 0);
    assert_null(wire_receive(old.node, &(int){0}));
    assert_true(old.node->has_ended);
    wire_close(old.node);

    struct ends next = connect_ends();
    wire_send(next.node, 0, piece);
    check_and_release(carry(next.node, next.relay, &(int){0}), 7, PIECE_TARGET_BYTES);
    wire_close(next.relay);
    wire_close(next.node);
}

TEST(a_frame_that_names_no_slot_of_the_pool_ends_the_connection)
{
    struct frame_head heads[] = {{PIECE_PART, POOL_SLOTS + 1, 0, 1},
                                 {PIECE_PART, POOL_SLOTS, 0, 2 * PIECE_TARGET_BYTES}};
    for (size_t i = 0; i < LENGTH(heads); i++) {
        struct ends ends = connect_ends();
        assert_int_equal(write(ends.relay->descriptor, &heads[i], sizeof *heads), sizeof *heads);
        assert_null(wire_receive(ends.node, &(int){0}));
        assert_true(ends.node->has_ended);
        wire_close(ends.relay);
        wire_close(ends.node);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pieces_of_any_size_arrive_whole_and_in_order),
        cmocka_unit_test(a_piece_that_goes_on_to_several_ranks_keeps_its_one_slot),
        cmocka_unit_test(a_piece_outlives_its_job_and_can_go_to_the_next),
        cmocka_unit_test(a_frame_that_names_no_slot_of_the_pool_ends_the_connection),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
