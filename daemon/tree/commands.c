/* A node's own commands, from the asking to the result.
 *
 * The root of a plain job has logged an epoch before any node sees it. A job of lasting nodes has
 * not, so there a result waits until its epoch is stored. If the job ends first, nobody can tell
 * whether the next one has that epoch. The command then fails as in doubt, and is not sent again.
 */
#include "daemon/tree/state.h"

#include <assert.h>

#include "proto/error.h"

static void fail(struct node *node, uint64_t command_id, const char *text)
{
    node_emit(node, (struct work){WORK_RESULT, .command_id = command_id,
                                  .result.reason = REASON(FAILED), .text = must_copy_string(text)});
}

void commands_fail(struct node *node)
{
    static const char in_doubt[] = "the cluster restarted before this command was confirmed, so it "
                                   "may or may not have taken effect. Check, and give it again";
    struct commands *commands = &node->commands;
    for (size_t i = 0; i < commands->unstored.count; i++)
        fail(node, commands->unstored.at[i].command_id, in_doubt);
    for (size_t i = 0; i < commands->sent.count; i++)
        fail(node, commands->sent.at[i], in_doubt);
    for (size_t i = 0; i < commands->unsent.count; i++)
        fail(node, commands->unsent.at[i].command_id,
             "the cluster is restarting, so this command was not sent. Give it again");
    commands_free(commands);
}

void node_command(struct node *node, uint64_t command_id, struct text request)
{
    ProtobufCBinaryData copy = {request.size, must_copy(request.data, request.size)};
    vec_push(&node->commands.unsent, (struct command){node->health.rank, command_id, copy});
    if (node->phase == PHASE_ALONE)
        commands_fail(node);
}

void commands_send(struct node *node)
{
    struct commands *commands = &node->commands;
    for (size_t i = 0; i < commands->unsent.count; i++) {
        vec_push(&node->round.news.commands, commands->unsent.at[i]);
        vec_push(&commands->sent, commands->unsent.at[i].command_id);
    }
    commands->unsent.count = 0;
    bool is_recent = node->now.us < commands->last_result_us + node_patience_us(node);
    node->round.news.soon |= node_is_lasting(node) && (commands->sent.count > 0 ||
                                                       (commands->unstored.count > 0 && is_recent));
}

void commands_take_results(struct node *node, const Piece__Epoch *epoch)
{
    struct commands *commands = &node->commands;
    for (size_t i = 0; i < epoch->n_results; i++) {
        const Piece__Result *result = epoch->results[i];
        if (result->rank != (uint32_t)node->job.rank)
            continue;
        assert(commands->sent.at[0] == result->command_id);
        vec_remove(&commands->sent, 0, 1);
        commands->last_result_us = node->now.us;
        vec_push(&commands->unstored,
                 (struct work){
                     WORK_RESULT,
                     .command_id = result->command_id,
                     .result = {epoch->number, result->count, result->reason},
                     .text = result->error[0] ? must_copy_string(result->error) : NULL,
                 });
    }
    uint64_t stored_epoch = node_is_lasting(node) ? epoch->stored_epoch : epoch->number;
    while (commands->unstored.count > 0 && commands->unstored.at[0].result.epoch <= stored_epoch) {
        node_emit(node, commands->unstored.at[0]);
        vec_remove(&commands->unstored, 0, 1);
    }
}

void commands_free(struct commands *commands)
{
    for (size_t i = 0; i < commands->unsent.count; i++)
        free(commands->unsent.at[i].request.data);
    for (size_t i = 0; i < commands->unstored.count; i++)
        work_free(&commands->unstored.at[i]);
    vec_free(&commands->unsent);
    vec_free(&commands->sent);
    vec_free(&commands->unstored);
}
