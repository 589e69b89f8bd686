#include "daemon/cluster/launcher.h"

#include <inttypes.h>
#include <stdio.h>

#include "daemon/base/system.h"
#include "daemon/query/coverage.h"
#include "daemon/series/version.h"
#include "daemon/tree/voters.h"
#include "proto/json.h"

typedef VEC(char) buffer;

static bool append(const char *data, size_t size, void *context)
{
    vec_append((buffer *)context, data, size);
    return true;
}

static void put_voters(struct json_writer *json, const char *key, struct voters voters)
{
    json_open_list(json, key);
    for (size_t i = 0; i < voters.count; i++)
        json_put_string(json, NULL, voters.at[i].name);
    json_close_list(json);
}

static void put_settlement(struct json_writer *json, const Piece__Settlement *known)
{
    const Piece__Settlement none = PIECE__SETTLEMENT__INIT, *settlement = known ? known : &none;
    char cluster[sizeof "0123456789abcdef"] = "";
    if (known)
        snprintf(cluster, sizeof cluster, "%016" PRIx64, known->cluster);
    json_put_string(json, "cluster", cluster);
    json_put_count(json, "restored_unix_ms", (uint64_t)settlement->restored_unix_ms);
    json_put_count(json, "take_overs", settlement->take_overs);
    json_put_count(json, "generation", settlement->generation);
    put_voters(json, "voters", known ? voters_of_settlement(known) : (struct voters){0});
    put_voters(json, "old_voters", voters_of(settlement->old_voters, settlement->n_old_voters));
}

static void put_coverage(struct json_writer *json, const struct snapshot *snapshot, int64_t now_us)
{
    struct arena arena = {0};
    const Welford__Coverage *coverage =
        coverage_describe(snapshot, coverage_life(snapshot), now_us, &arena);
    json_put_count(json, "epoch", coverage->epoch);
    json_put_count(json, "reporting", coverage->nodes_reporting);
    json_put_count(json, "expected", coverage->nodes_expected);
    json_open_list(json, "late");
    for (size_t i = 0; i < coverage->n_late; i++)
        json_put_string(json, NULL, coverage->late[i]);
    json_close_list(json);
    arena_free(&arena);
}

struct piece *launcher_describe(const char *name, const struct node_view *view,
                                const struct store_status *store, const struct key_reading *key)
{
    static const char *const phases[] = {"starting", "alone", "joining", "serving", "stopping"};
    int64_t now_us = clock_monotonic_us();
    buffer text = {0};
    struct json_writer json;
    json_start(&json, append, &text);
    json_put_string(&json, "node", name);
    json_put_string(&json, "version", release_version);
    json_put_count(&json, "tree_version", tree_version);
    json_put_string(&json, "phase", phases[view->stage]);
    json_put_number(&json, "alone_seconds",
                    view->stage == NODE_ALONE ? (double)(now_us - view->alone_since_us) / 1e6 : 0);
    put_settlement(&json, view->settlement);
    put_coverage(&json, view->snapshot, now_us);
    json_put_string(&json, "head", view->head);
    json_put_string(&json, "culprit", view->end->culprit);
    json_put_string(&json, "cause", view->end->cause);
    json_put_bool(&json, "orderly", view->end->is_orderly);
    json_put_bool(&json, "refused", view->was_refused);
    json_put_bool(&json, "wants_new_job", view->wants_new_job);
    json_put_string(&json, "awaited_disk", view->awaited_disk);
    json_put_string(&json, "tree_key", key->key.fingerprint);
    json_put_string(&json, "tree_key_error", key->error.text);
    json_put_string(&json, "signing_path", key->signing_path);
    json_put_bool(&json, "durable", store->path != NULL);
    json_put_string(&json, "trouble",
                    store->failing                    ? store->error.text
                    : store->is_slow || view->is_slow ? "its disk is slow"
                                                      : "");
    json_finish(&json);
    struct piece *piece = piece_of_text(PIECE_STATUS, (struct text){text.at, text.count});
    vec_free(&text);
    return piece;
}
