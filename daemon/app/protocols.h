/* The table of protocols. */
#pragma once

#include "daemon/server/protocol.h"

/* It ends in NULL. */
extern const struct protocol *const protocols[];

/* Calls config_read with the options of every protocol. */
enum config_outcome protocols_read_config(struct config *config, int argc, char **argv,
                                          struct error *error);
