#include "daemon/archive/fetch.h"

#define RETRY_MS 1000

bool fetch_find_node(const struct fetch *fetch, const struct snapshot *snapshot,
                     const Piece__Roster *roster, uint64_t digest, uint32_t *rank)
{
    VEC(uint32_t) ranks = {0};
    for (uint32_t other = 0; other < roster->n_members; other++)
        if (other != snapshot->rank && members_have_file(&roster->members[other], 1, digest))
            vec_push(&ranks, other);
    bool is_found = ranks.count > 0;
    if (is_found)
        *rank = ranks.at[(fetch->failures + digest) % ranks.count];
    vec_free(&ranks);
    return is_found;
}

static void ask(struct fetch *fetch, int64_t now_ms)
{
    fetch->request.offset = fetch->draft.size;
    fetch->asked_ms = now_ms;
    call_send(fetch->switchboard, &fetch->request);
}

void fetch_begin(struct fetch *fetch, const struct snapshot *snapshot, const Piece__File *file,
                 uint32_t rank, int64_t now_ms)
{
    Piece__Call *request = &fetch->request;
    uint64_t id = request->id + 1;
    piece__call__init(request);
    request->kind = CALL(FETCH);
    request->id = id;
    request->generation = epoch_generation(snapshot->epoch);
    request->from_rank = snapshot->rank;
    request->to_rank = rank;
    request->digest = file->digest;
    fetch->size = file->bytes;
    ask(fetch, now_ms);
}

void fetch_end(struct fetch *fetch)
{
    if (fetch_is_open(fetch))
        draft_discard(&fetch->draft);
    fetch->request.digest = 0;
}

static void give_up(struct fetch *fetch, int64_t now_ms)
{
    fetch->failed_digest = fetch->request.digest;
    fetch_end(fetch);
    fetch->failures++;
    fetch->due_ms = now_ms + RETRY_MS;
}

void fetch_receive(struct fetch *fetch, const Piece__Call *call, int64_t now_ms,
                   struct error *error)
{
    struct draft *draft = &fetch->draft;
    if (!fetch_is_open(fetch) || call->id != fetch->request.id)
        return;
    bool is_written = call->data.len > 0 && draft_write(draft, text_of_bytes(call->data), error);
    if (is_written && draft->size < fetch->size) {
        ask(fetch, now_ms);
    } else if (is_written && draft_digest(draft) == fetch->request.digest &&
               draft_keep(draft, error)) {
        fetch->request.digest = 0;
        error->text[0] = '\0';
    } else {
        give_up(fetch, now_ms);
    }
}

void fetch_watch(struct fetch *fetch, int64_t now_ms)
{
    if (fetch_is_open(fetch) && now_ms - fetch->asked_ms >= CALL_SILENCE_MS)
        give_up(fetch, now_ms);
}

void fetch_serve(struct vault *vault, const Piece__Call *request, struct switchboard switchboard)
{
    Piece__Call reply = call_reply(request, CALL(CHUNK));
    struct volume *volume = vault_hold(vault, request->digest);
    if (volume && !volume->is_damaged && request->offset < volume_size(volume)) {
        size_t size = size_min(volume_size(volume) - request->offset, VOLUME_SLICE_BYTES);
        reply.data.data = must_alloc(size);
        reply.data.len = volume_read(volume, reply.data.data, size, request->offset) ? size : 0;
    }
    call_send(switchboard, &reply);
    free(reply.data.data);
    volume_release(volume);
}
