/* welford forget */
#include "client/cli/command.h"
#include "client/cli/figure.h"
#include "client/cli/output.h"

static enum exit_status run(const struct invocation *invocation, struct error *error)
{
    if (invocation->operands.count == 0)
        return usage_error(error, "name the node to forget; \"welford status\" lists them");
    const char *node = invocation->operands.items[0];
    Welford__Forget forget = WELFORD__FORGET__INIT;
    forget.node = text_to_bytes(text_of(node));
    Welford__Request request = WELFORD__REQUEST__INIT;
    request.body_case = WELFORD__REQUEST__BODY_FORGET;
    request.forget = &forget;

    Welford__Done done;
    enum exit_status status = command_ask_done(invocation, &request, &done, error);
    if (status != EXIT_DONE)
        return status;
    if (invocation->json) {
        json_put_count(output_json(), "epoch", done.epoch);
        json_put_string(output_json(), "forgotten", node);
    } else {
        output_text(node);
        printf(" is not expected from epoch %s on. Its samples stay.\n",
               figure_epoch(done.epoch, FIGURE));
    }
    return EXIT_DONE;
}

static const struct option options[] = {{0}};

const struct command forget_command = {
    .name = "forget",
    .summary = "stop expecting an absent node",
    .usage = "Usage: welford forget NODE\n\n"
             "Stops expecting an absent node, so that answers no longer list it as missing.\n"
             "Its samples stay.\n",
    .examples = "  welford forget gpu-17\n",
    .options = options,
    .max_operands = 1,
    .run = run,
};
