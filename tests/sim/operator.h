/* A model operator, who reads a refusal to start, checks that it had a cause, and does what it
 * says. */
#pragma once

#include "tests/sim/world.h"

/* Call it once the job has refused. It may end the job and move stores aside. Returns the flags for
 * the next try. */
enum start_flags operator_remedy(struct world *world);

/* Starts a job on `layout`, and applies remedies until it starts. */
void operator_insist(struct world *world, const char *layout);
