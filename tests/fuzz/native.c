/* Takes the input as one native connection: cuts it into frames, unpacks them, and gives what they
 * push to a session. Whatever is accepted must leave finite moments and no slot held. */
#include <assert.h>

#include "daemon/native/parser/framer.h"
#include "daemon/native/parser/request.h"
#include "daemon/native/parser/session.h"

struct connection {
    struct framer framer;
    struct arena arena;
    struct intake intake;
    struct streams streams;
    struct session *session;
};

static void commit(struct connection *connection)
{
    struct seal *seal = intake_seal(&connection->intake);
    struct changes_cursor cursor = {.changes = &seal->changes};
    for (const struct moments *got; (got = changes_next(&cursor, &(struct text){0}));)
        assert(got->count.hi > 0 && isfinite(got->mean.hi) && isfinite(got->m2.hi) &&
               got->m2.hi >= 0);
    for (size_t i = 0; i < seal->marks.count; i++)
        session_committed(&seal->marks.at[i], &connection->streams, 0);
    seal_free(seal);
}

/* Whether the connection goes on. */
static bool serve(struct connection *connection, struct text frame, struct error *error)
{
    arena_reset(&connection->arena);
    const Welford__Request *request = request_unpack(&connection->arena, frame);
    if (!request)
        return false;
    switch (request->body_case) {
    case WELFORD__REQUEST__BODY_DEFINE:
        return session_define(connection->session, &connection->intake, request->define, error);
    case WELFORD__REQUEST__BODY_BATCH:
        return session_batch(connection->session, &connection->intake, request->batch, error);
    case WELFORD__REQUEST__BODY_FLUSH:
        commit(connection);
        return true;
    case WELFORD__REQUEST__BODY_GOODBYE:
        session_goodbye(connection->session, &connection->intake, error);
        return false;
    default:
        return true;
    }
}

static void receive(struct connection *connection, const uint8_t *data, size_t size,
                    struct error *error)
{
    static char scratch[FRAMER_SCRATCH_BYTES];
    for (size_t at = 0, step; at < size; at += step) {
        char *space = framer_space(&connection->framer, scratch, &step);
        step = size_min(size_min(step, size - at), 1 + (size_t)data[at] * data[at]);
        memcpy(space, data + at, step);
        framer_filled(&connection->framer, step);
        for (struct text frame = text_of(""); frame.data;)
            if (!framer_next(&connection->framer, &frame, error) ||
                (frame.data && !serve(connection, frame, error)))
                return;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct snapshot snapshot = {.max_series = 3};
    struct connection connection = {.intake = {.fold = fold_choose("auto"), .snapshot = &snapshot}};
    streams_init(&connection.streams);
    connection.session = session_open(&connection.streams, &connection.intake, &connection, 0, 1);
    commit(&connection);
    assert(session_check_ready(connection.session));

    struct error error = {0};
    receive(&connection, data, size, &error);
    assert(!text_fault(text_of(error.text)));

    session_close(connection.session, &connection.streams, &connection.intake, 0);
    commit(&connection);
    intake_set_snapshot(&connection.intake, &snapshot, connection.intake.sequence);
    assert(connection.intake.index.count == 0);
    intake_free(&connection.intake);
    streams_free(&connection.streams);
    arena_free(&connection.arena);
    framer_free(&connection.framer);
    return 0;
}
