/* Reads a refusal to start, checks that it had a cause, and does what it says. */
#pragma once

#include "tests/sim/world.h"

/* The job has refused. May end it and move stores aside. Returns the flags for the next try. */
enum start_flags operator_remedy(struct world *world);

/* Starts `layout`, with every remedy that it takes. */
void operator_insist(struct world *world, const char *layout);
