#include "client/lib/tally.h"

#include <stdio.h>

#include "proto/text.h"

void tally_refusal(struct tally *tally, const char *reason, const char *message, uint64_t count)
{
    size_t at = 0;
    while (at < tally->reason_count && strcmp(tally->reasons[at].name, reason) != 0)
        at++;
    if (at >= TALLY_MAX_REASONS - 1) {
        at = TALLY_MAX_REASONS - 1;
        reason = "other";
    }
    struct tally_reason *entry = &tally->reasons[at];
    if (at == tally->reason_count) {
        tally->reason_count++;
        snprintf(entry->name, sizeof entry->name, "%s", reason);
        entry->refusal = (struct welford_refusal){entry->name, entry->message, 0};
    }
    snprintf(entry->message, sizeof entry->message, "%s", message);
    entry->refusal.count += count;
}

void tally_settled(struct tally *tally, uint64_t samples, uint64_t refused,
                   Welford__Refusal *const *refusals, size_t refusal_count)
{
    struct error *latest = &tally->node_refusal;
    tally->acknowledged += samples - refused;
    tally->refused_by_node += refused;
    for (size_t i = 0; i < refusal_count && refused > 0; i++) {
        char name[REASON_NAME_SIZE];
        uint64_t count = refusals[i]->count < refused ? refusals[i]->count : refused;
        latest->reason = refusals[i]->reason;
        text_escape(text_of(refusals[i]->message), latest->text, sizeof latest->text);
        tally_refusal(tally, reason_name(latest->reason, name), latest->text, count);
        refused -= count;
    }
    if (refused > 0) {
        error_format(latest, REASON(FAILED), "the node's reason was lost with a connection");
        tally_refusal(tally, "unknown", latest->text, refused);
    }
}
