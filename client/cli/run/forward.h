/* Changes a command so that its launcher gives variables to the ranks on other hosts too. No
 * variable holds a token. */
#pragma once

#include "client/cli/words.h"

/* `names` are those of variables in this process's environment, which it may also change. `library`
 * is added wherever the command sets an LD_PRELOAD of its own. */
void forward_variables(struct words *command, const struct words *names, const char *library);
