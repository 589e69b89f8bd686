/* Passes a question to a node that can answer it, and pulls the pages from there. That node may be
 * this one, whose archive has a thread of its own.
 *
 * It asks the nodes in turn. One that lacks files declines, and one that is silent is given up. If
 * all decline, it goes back to the one that lacks least, which then answers with gaps. */
#pragma once

#include "daemon/query/period.h"
#include "daemon/series/call.h"

struct candidate {
    bool is_local;
    uint32_t rank;
};

/* The caller sets the first five fields, and zeroes the rest. It may change `skip_sketches` between
 * two answers. */
struct referral {
    struct switchboard switchboard;
    struct text request; /* an encoded welford.Request, which must outlast the referral */
    unsigned repeats;
    bool skip_sketches;
    bool ends_here; /* if no other node answers, this one's reader must */

    uint64_t id, epoch;
    uint32_t rank, attempt;
    enum need need;
    VEC(struct candidate) candidates; /* the first is being asked */
    struct candidate best;            /* of those that declined */
    int64_t best_lacking_ms;          /* or 0 if none did */
    bool insists, has_begun, is_waiting;
    int64_t heard_ms;
    Piece__Call *page;
};

enum referral_outcome {
    REFERRAL_WAITING, /* call again after referral_receive, and each CALL_WAIT_MS */
    REFERRAL_REPLY,
    REFERRAL_NOBODY, /* no node is in reach, and no reply has been given */
    REFERRAL_BROKEN, /* the node was lost in the middle of its answer */
};

/* Starts to ask, for an answer from the snapshot's epoch or a later one. No other referral of the
 * node may have had this id. `now_ms` is on any steady clock. */
void referral_begin(struct referral *referral, uint64_t id, enum need need,
                    const struct snapshot *snapshot, int64_t now_ms);

/* Takes the piece of a WORK_REPLY with the referral's id. */
void referral_receive(struct referral *referral, const struct piece *piece, int64_t now_ms);

/* Sets `*reply` to the next one, in `arena`, or asks for it. `snapshot` is the node's newest. */
enum referral_outcome referral_next(struct referral *referral, const struct snapshot *snapshot,
                                    int64_t now_ms, struct arena *arena, Welford__Reply **reply);

/* Hangs up. The referral may then begin again. */
void referral_end(struct referral *referral);
