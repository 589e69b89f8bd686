/* Both ends of a channel, with the test as the network between them. */
#include "daemon/transport/channel.h"

#include <stdio.h>

#include "tests/unit/unit.h"

struct end {
    struct channel *channel;
    struct pieces received;
};

struct pair {
    struct end parent, child;
};

/* The key 0 is none. */
static struct credentials credentials_of(const char *node, uint8_t key)
{
    struct credentials credentials = {0};
    snprintf(credentials.node, sizeof credentials.node, "%s", node);
    memset(credentials.key.secret, key, sizeof credentials.key.secret);
    if (key)
        snprintf(credentials.key.fingerprint, sizeof credentials.key.fingerprint, "%016x", key);
    return credentials;
}

static struct pair open_with(struct credentials parent, struct credentials child)
{
    return (struct pair){{.channel = channel_open(&parent, 0, 1, 4)},
                         {.channel = channel_open(&child, 1, 0, 4)}};
}

static struct pair open_pair(uint8_t parent_key, uint8_t child_key)
{
    return open_with(credentials_of("ash", parent_key), credentials_of("birch", child_key));
}

static void close_pair(struct pair *pair)
{
    channel_close(pair->parent.channel);
    channel_close(pair->child.channel);
    pieces_release(&pair->parent.received);
    pieces_release(&pair->child.received);
}

static void keep(void *context, int from, struct piece *piece)
{
    (void)from;
    vec_push(&((struct end *)context)->received, piece);
}

static void deliver(struct end *to, struct piece *message)
{
    if (channel_admit(to->channel, message->size, keep, to))
        channel_take(to->channel, message, NULL, keep, to);
    else
        piece_release(message);
}

static bool carry(struct end *from, struct end *to)
{
    struct piece *message = channel_next_message(from->channel, NULL);
    if (message)
        deliver(to, message);
    return message != NULL;
}

static void settle(struct pair *pair)
{
    for (bool moved = true; moved;) {
        moved = carry(&pair->parent, &pair->child);
        moved |= carry(&pair->child, &pair->parent);
    }
}

static struct pair connected(uint8_t key)
{
    struct pair pair = open_pair(key, key);
    settle(&pair);
    assert_int_equal(channel_stage(pair.parent.channel), CHANNEL_ENCRYPTED);
    assert_int_equal(channel_stage(pair.child.channel), CHANNEL_ENCRYPTED);
    return pair;
}

#define NAME "step.seconds"

static struct piece *message_from(struct end *end)
{
    channel_send(end->channel, piece_of_text(PIECE_PART, text_of(NAME)));
    return channel_next_message(end->channel, NULL);
}

static struct piece *copy_of(const struct piece *piece)
{
    return piece_of_text(piece->kind, (struct text){(char *)piece->data, piece->size});
}

/* Asserts that the end has failed after `good` pieces. */
static void assert_failed(const struct end *end, size_t good, const char *cause,
                          const char *culprit)
{
    assert_int_equal(channel_stage(end->channel), CHANNEL_FAILED);
    assert_false(channel_has_backlog(end->channel));
    assert_int_equal(end->received.count, good + 1);
    assert_int_equal(end->received.at[good]->kind, PIECE_END);
    Piece__End *said = piece_unpack(end->received.at[good]);
    assert_contains(said->cause, cause);
    assert_string_equal(said->culprit, culprit);
    message_free(said);
}

static struct piece *random_piece(uint64_t seed, size_t size)
{
    struct piece *piece = piece_new(seed % 2 ? PIECE_PART : PIECE_ALIVE, size);
    for (size_t i = 0; i < size; i++)
        piece->data[i] = (uint8_t)random_next(&seed);
    return piece;
}

TEST(pieces_of_any_size_arrive_whole_and_in_order_both_ways)
{
    const size_t full = POOL_SLOT_BYTES - 1024;
    const size_t sizes[] = {0,        1,    0,        8,        16383,           16384,   16385,
                            full - 1, full, full + 1, 2 * full, POOL_SLOT_BYTES, 3000000, 0};
    struct pair pair = open_pair(1, 1);
    struct pieces sent = {0};
    for (size_t i = 0; i < LENGTH(sizes); i++) { /* before the handshake, as a node does */
        vec_push(&sent, random_piece(i, sizes[i]));
        channel_send(pair.parent.channel, piece_hold(sent.at[i]));
        channel_send(pair.child.channel, piece_hold(sent.at[i]));
    }
    settle(&pair);
    const struct end *ends[] = {&pair.parent, &pair.child};
    for (size_t end = 0; end < LENGTH(ends); end++) {
        assert_false(channel_has_backlog(ends[end]->channel));
        assert_int_equal(ends[end]->received.count, sent.count);
        for (size_t i = 0; i < sent.count; i++) {
            const struct piece *piece = ends[end]->received.at[i];
            assert_int_equal(piece->kind, sent.at[i]->kind);
            assert_int_equal(piece->size, sizes[i]);
            assert_memory_equal(piece->data, sent.at[i]->data, sizes[i]);
        }
    }
    pieces_release(&sent);
    close_pair(&pair);
}

TEST(only_two_local_ends_with_no_key_skip_tls)
{
    for (unsigned bits = 0; bits < 8; bits++) {
        struct credentials parent = credentials_of("ash", bits & 4);
        struct credentials child = credentials_of("birch", bits & 4);
        parent.is_local = bits & 1;
        child.is_local = bits & 2;
        struct pair pair = open_with(parent, child);
        settle(&pair);
        struct piece *message = message_from(&pair.child);
        assert_int_equal(memmem(message->data, message->size, NAME, strlen(NAME)) != NULL,
                         bits == 3);
        assert_int_equal(message->kind, bits == 3 ? PIECE_PART : PIECE_TLS);
        deliver(&pair.parent, message);
        assert_int_equal(pair.parent.received.count, 1);
        assert_memory_equal(pair.parent.received.at[0]->data, NAME, strlen(NAME));
        close_pair(&pair);
    }
}

TEST(both_ends_say_whose_keys_differ)
{
    const struct {
        uint8_t parent, child;
        const char *cause;
    } cases[] = {
        {1, 2, "keys differ: ash has 0000000000000001, and birch has 0000000000000002"},
        {1, 0, "keys differ: ash has 0000000000000001, and birch has none"},
        {0, 2, "keys differ: ash has none, and birch has 0000000000000002"},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        struct pair pair = open_pair(cases[i].parent, cases[i].child);
        channel_send(pair.child.channel, piece_new(PIECE_READY, 0));
        settle(&pair);
        assert_failed(&pair.parent, 0, cases[i].cause, "birch");
        assert_failed(&pair.child, 0, cases[i].cause, "ash");
        close_pair(&pair);
    }
}

static void assert_no_session(struct pair *pair)
{
    channel_send(pair->parent.channel, piece_new(PIECE_GO, 0));
    channel_send(pair->child.channel, piece_new(PIECE_READY, 0));
    settle(pair);
    assert_failed(&pair->parent, 0, "the TLS handshake failed", "birch");
    assert_int_equal(pair->child.received.count, 0);
    close_pair(pair);
}

TEST(the_right_fingerprint_does_not_stand_in_for_the_key)
{
    struct credentials right = credentials_of("ash", 1), wrong = credentials_of("birch", 0);
    memcpy(wrong.key.fingerprint, right.key.fingerprint, sizeof wrong.key.fingerprint);
    struct pair pair = open_with(right, wrong);
    assert_no_session(&pair);
}

TEST(a_session_fits_only_its_own_ranks_and_size)
{
    const int places[][3] = {{2, 0, 4}, {3, 1, 4}, {1, 0, 5}};
    struct credentials parent = credentials_of("ash", 1), child = credentials_of("birch", 1);
    for (size_t i = 0; i < LENGTH(places); i++) {
        struct pair pair = {
            {.channel = channel_open(&parent, 0, 1, 4)},
            {.channel = channel_open(&child, places[i][0], places[i][1], places[i][2])}};
        assert_no_session(&pair);
    }
}

/* That includes the byte which offers to skip TLS. */
TEST(no_change_to_a_hello_gives_a_session_or_plain_text)
{
    for (size_t place = 0, size = 1; place < size; place++) {
        struct credentials parent = credentials_of("ash", 1), child = credentials_of("birch", 1);
        parent.is_local = child.is_local = true;
        struct pair pair = open_with(parent, child);
        struct piece *hello = channel_next_message(pair.child.channel, NULL);
        size = hello->size;
        hello->data[place] ^= 1;
        carry(&pair.parent, &pair.child);
        deliver(&pair.parent, hello);
        settle(&pair);
        assert_int_equal(channel_stage(pair.parent.channel), CHANNEL_FAILED);
        assert_int_equal(channel_stage(pair.child.channel), CHANNEL_SHAKING_HANDS);
        close_pair(&pair);
    }
}

TEST(a_piece_in_the_clear_is_refused_at_every_stage)
{
    for (int stage = CHANNEL_AWAITING_HELLO; stage <= CHANNEL_ENCRYPTED; stage++) {
        struct pair pair = open_pair(1, 1);
        carry(&pair.parent, &pair.child);
        while ((int)channel_stage(pair.parent.channel) < stage) {
            carry(&pair.child, &pair.parent);
            carry(&pair.parent, &pair.child);
        }
        deliver(&pair.parent, random_piece(1, 100));
        assert_failed(&pair.parent, 0, "ash cannot trust what came from rank 1",
                      stage == CHANNEL_AWAITING_HELLO ? "" : "birch");
        close_pair(&pair);
    }
}

/* GnuTLS may ignore a record's first three bytes, the outer type and version that TLS 1.3 keeps
 * only for old middleboxes. The head's record has 30 bytes. */
static bool is_ignored(size_t place)
{
    return place < 3 || (place >= 30 && place < 33);
}

/* A changed length can only make the end wait, so more messages follow. */
TEST(no_flipped_bit_changes_a_piece)
{
    for (size_t place = 0, size = 1; place < size; place++) {
        struct pair pair = connected(1);
        struct piece *message = message_from(&pair.child);
        size = message->size;
        message->data[place] ^= (uint8_t)(1 << place % 8);
        deliver(&pair.parent, message);
        channel_send(pair.child.channel, random_piece(1, 70000));
        settle(&pair);
        if (is_ignored(place) && channel_stage(pair.parent.channel) != CHANNEL_FAILED)
            assert_memory_equal(pair.parent.received.at[0]->data, NAME, strlen(NAME));
        else
            assert_failed(&pair.parent, 0, "changed on the way", "birch");
        close_pair(&pair);
    }
}

TEST(a_message_that_is_cut_short_gives_no_piece)
{
    for (size_t kept = 0, size = 1; kept < size; kept++) {
        struct pair pair = connected(1);
        struct piece *message = message_from(&pair.child);
        size = message->size;
        message->size = kept;
        deliver(&pair.parent, message);
        assert_int_equal(pair.parent.received.count, 0);
        channel_send(pair.child.channel, random_piece(1, 70000));
        settle(&pair);
        assert_failed(&pair.parent, 0, "changed on the way", "birch");
        close_pair(&pair);
    }
}

TEST(a_replayed_message_counts_once)
{
    struct pair pair = connected(1);
    struct piece *message = message_from(&pair.child);
    deliver(&pair.parent, copy_of(message));
    deliver(&pair.parent, message);
    assert_failed(&pair.parent, 1, "changed on the way", "birch");
    close_pair(&pair);
}

TEST(messages_out_of_order_are_refused)
{
    struct pair pair = connected(1);
    struct piece *first = message_from(&pair.child), *second = message_from(&pair.child);
    deliver(&pair.parent, second);
    deliver(&pair.parent, first);
    assert_failed(&pair.parent, 0, "changed on the way", "birch");
    close_pair(&pair);
}

TEST(a_reflected_message_is_refused)
{
    struct pair pair = connected(1);
    deliver(&pair.child, message_from(&pair.child));
    assert_failed(&pair.child, 0, "changed on the way", "ash");
    close_pair(&pair);
}

TEST(a_recording_of_an_earlier_job_is_refused)
{
    struct pair earlier = open_pair(1, 1), later = open_pair(1, 1);
    piece_release(channel_next_message(later.parent.channel, NULL));
    channel_send(earlier.child.channel, piece_new(PIECE_READY, 0));
    carry(&earlier.parent, &earlier.child);
    for (struct piece *message; (message = channel_next_message(earlier.child.channel, NULL));) {
        deliver(&later.parent, copy_of(message));
        deliver(&earlier.parent, message);
        carry(&earlier.parent, &earlier.child);
    }
    assert_int_equal(earlier.parent.received.count, 1);
    assert_int_equal(earlier.parent.received.at[0]->kind, PIECE_READY);
    assert_failed(&later.parent, 0, "the TLS handshake failed", "birch");
    close_pair(&earlier);
    close_pair(&later);
}

TEST(a_large_message_is_refused_before_it_is_received)
{
    struct pair pair = connected(1);
    assert_false(channel_admit(pair.parent.channel, POOL_SLOT_BYTES + 1, keep, &pair.parent));
    assert_failed(&pair.parent, 0, "too large", "birch");
    close_pair(&pair);
}

TEST(a_neighbour_cannot_send_what_only_a_relay_may)
{
    struct pair pair = connected(0);
    channel_send(pair.child.channel, piece_new(PIECE_MAPPED, 0));
    settle(&pair);
    assert_failed(&pair.parent, 0, "no piece", "birch");
    close_pair(&pair);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pieces_of_any_size_arrive_whole_and_in_order_both_ways),
        cmocka_unit_test(only_two_local_ends_with_no_key_skip_tls),
        cmocka_unit_test(both_ends_say_whose_keys_differ),
        cmocka_unit_test(the_right_fingerprint_does_not_stand_in_for_the_key),
        cmocka_unit_test(a_session_fits_only_its_own_ranks_and_size),
        cmocka_unit_test(no_change_to_a_hello_gives_a_session_or_plain_text),
        cmocka_unit_test(a_piece_in_the_clear_is_refused_at_every_stage),
        cmocka_unit_test(no_flipped_bit_changes_a_piece),
        cmocka_unit_test(a_message_that_is_cut_short_gives_no_piece),
        cmocka_unit_test(a_replayed_message_counts_once),
        cmocka_unit_test(messages_out_of_order_are_refused),
        cmocka_unit_test(a_reflected_message_is_refused),
        cmocka_unit_test(a_recording_of_an_earlier_job_is_refused),
        cmocka_unit_test(a_large_message_is_refused_before_it_is_received),
        cmocka_unit_test(a_neighbour_cannot_send_what_only_a_relay_may),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
