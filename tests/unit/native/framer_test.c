#include "daemon/native/parser/framer.h"

#include <endian.h>

#include "proto/frame.h"
#include "tests/unit/unit.h"

static char scratch[FRAMER_SCRATCH_BYTES];

/* One connection: what its client sends, and how far it has been read and cut. */
struct client {
    struct framer framer;
    VEC(char) bytes;
    VEC(size_t) sizes;
    size_t read, cut, frames;
    struct error error;
};

static void add_header(struct client *client, size_t size)
{
    uint32_t header = htobe32((uint32_t)size);
    vec_append(&client->bytes, (char *)&header, sizeof header);
}

static void add_frame(struct client *client, size_t size, uint64_t *seed)
{
    add_header(client, size);
    vec_push(&client->sizes, size);
    for (size_t i = 0; i < size; i++)
        vec_push(&client->bytes, (char)random_next(seed));
}

static void client_free(struct client *client)
{
    framer_free(&client->framer);
    vec_free(&client->bytes);
    vec_free(&client->sizes);
}

/* Reads up to `most` bytes, and checks each frame that they complete. False once it is refused. */
static bool receive(struct client *client, size_t most)
{
    size_t free_bytes;
    char *space = framer_space(&client->framer, scratch, &free_bytes);
    assert_true(free_bytes > 0);
    size_t size = size_min(size_min(most, free_bytes), client->bytes.count - client->read);
    memcpy(space, client->bytes.at + client->read, size);
    client->read += size;
    framer_filled(&client->framer, size);
    for (struct text message; framer_next(&client->framer, &message, &client->error);) {
        if (!message.data) {
            assert_int_equal(client->framer.unfinished.count, client->read - client->cut);
            return true;
        }
        assert_true(client->frames < client->sizes.count);
        assert_int_equal(message.size, client->sizes.at[client->frames++]);
        client->cut += FRAME_HEADER_BYTES;
        assert_int_equal(memcmp(message.data, client->bytes.at + client->cut, message.size), 0);
        client->cut += message.size;
    }
    return false;
}

static bool receive_all(struct client *client, size_t most)
{
    while (client->read < client->bytes.count)
        if (!receive(client, most))
            return false;
    return true;
}

static void assert_all_came(const struct client *client)
{
    assert_int_equal(client->frames, client->sizes.count);
    assert_int_equal(client->framer.unfinished.capacity, 0);
}

/* Often next to a size at which a frame moves to another buffer. */
static size_t random_size(uint64_t *seed)
{
    if (random_below(seed, 4) == 0)
        return (FRAMER_SCRATCH_BYTES >> random_below(seed, 4)) - 9 + random_below(seed, 14);
    return random_below(seed, 1u << random_below(seed, 19));
}

TEST(random_cuts_give_the_same_frames_to_connections_that_share_the_scratch)
{
    for (uint64_t trial = 0; trial < 100; trial++) {
        uint64_t seed = trial;
        struct client clients[3] = {0};
        for (size_t i = 0; i < 12 * LENGTH(clients); i++)
            add_frame(&clients[i % LENGTH(clients)], random_size(&seed), &seed);
        for (size_t busy = 1; busy > 0;) {
            busy = 0;
            for (struct client *client = clients; client < clients + LENGTH(clients); client++) {
                client->framer.is_frugal = random_below(&seed, 2);
                /* A read of no bytes is a wake-up with nothing to read. */
                assert_true(receive(client, random_size(&seed)));
                busy += client->read < client->bytes.count;
            }
        }
        for (size_t i = 0; i < LENGTH(clients); i++) {
            assert_all_came(&clients[i]);
            client_free(&clients[i]);
        }
    }
}

TEST(reads_may_end_at_any_byte_of_a_header)
{
    static const size_t sizes[] = {0, 1, 40000, 0, 40000, 40001, 300, 0};
    for (size_t most = 1; most <= 9; most++) {
        uint64_t seed = most;
        struct client client = {0};
        for (size_t i = 0; i < LENGTH(sizes); i++)
            add_frame(&client, sizes[i], &seed);
        assert_true(receive_all(&client, most));
        assert_all_came(&client);
        client_free(&client);
    }
}

TEST(the_largest_frame_passes_and_one_byte_more_is_refused_by_its_header)
{
    struct client client = {0};
    add_frame(&client, FRAME_MAX_BYTES, &(uint64_t){1});
    add_header(&client, FRAME_MAX_BYTES + 1);
    assert_false(receive_all(&client, SIZE_MAX));
    assert_int_equal(client.frames, 1);
    assert_int_equal(client.error.reason, REASON(FRAME_TOO_LARGE));
    assert_contains(client.error.text, "4194305 bytes");
    client_free(&client);
}

TEST(memory_follows_the_bytes_that_came_and_not_the_header)
{
    struct client client = {0};
    add_frame(&client, FRAME_MAX_BYTES, &(uint64_t){1});
    while (client.frames == 0) {
        assert_true(receive(&client, 1000));
        assert_in_range(client.framer.unfinished.capacity, 0, 4 * client.read + 8192);
    }
    client_free(&client);
}

TEST(a_frugal_framer_keeps_no_capacity_after_a_large_frame)
{
    /* The first read that reaches the second frame ends with the first, or just past it. */
    for (size_t past = 0; past <= FRAME_HEADER_BYTES; past++) {
        struct client client = {.framer.is_frugal = true};
        add_frame(&client, 1 << 20, &(uint64_t){1});
        size_t first_bytes = client.bytes.count;
        add_frame(&client, 1 << 20, &(uint64_t){2});
        while (client.frames == 0)
            assert_true(receive(&client, first_bytes + past - client.read));
        /* Its owner counts the capacity after a read, so asking for space must not take much. */
        client.framer.is_frugal = false;
        framer_space(&client.framer, scratch, &(size_t){0});
        client.framer.is_frugal = true;
        for (int i = 0; i < 10; i++) {
            assert_true(receive(&client, 1));
            assert_in_range(client.framer.unfinished.capacity, 0, 8192);
        }
        client_free(&client);
    }
}

static void assert_refused(const char *start, bool after_a_frame, reason_t reason,
                           const char *cause)
{
    for (size_t most = 1; most <= strlen(start); most++) {
        struct client client = {0};
        if (after_a_frame)
            add_frame(&client, 5, &(uint64_t){1});
        vec_append(&client.bytes, start, strlen(start));
        assert_false(receive_all(&client, most));
        assert_int_equal(client.error.reason, reason);
        assert_contains(client.error.text, cause);
        client_free(&client);
    }
}

TEST(another_protocol_is_named_only_at_the_start)
{
    assert_refused("GET / HTTP/1.1\r\n", false, REASON(WRONG_PROTOCOL), "not HTTP");
    assert_refused("POST / HTTP/1.1\r\n", false, REASON(WRONG_PROTOCOL), "not HTTP");
    assert_refused("load:1|g\n", false, REASON(WRONG_PROTOCOL), "StatsD");
    assert_refused("\x16\x03\x01\x02", false, REASON(WRONG_PROTOCOL), "TLS");
    assert_refused("\xff\xff\xff\xff", false, REASON(FRAME_TOO_LARGE), "4294967295 bytes");
    assert_refused("GET / HTTP/1.1\r\n", true, REASON(FRAME_TOO_LARGE), "4 MiB");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_cuts_give_the_same_frames_to_connections_that_share_the_scratch),
        cmocka_unit_test(reads_may_end_at_any_byte_of_a_header),
        cmocka_unit_test(the_largest_frame_passes_and_one_byte_more_is_refused_by_its_header),
        cmocka_unit_test(memory_follows_the_bytes_that_came_and_not_the_header),
        cmocka_unit_test(a_frugal_framer_keeps_no_capacity_after_a_large_frame),
        cmocka_unit_test(another_protocol_is_named_only_at_the_start),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
