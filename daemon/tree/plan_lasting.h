/* The parts of a plan that only a job of lasting nodes has. plan.c calls them in this order. */
#pragma once

#include "daemon/tree/plan.h"
#include "daemon/tree/safety.h"

/* Bars the stores that the verdict names, and chooses the voters and the keepers among the rest.
 * The roster must have its members, and the plan its settlement. Fails if no node is fit to vote.
 */
bool plan_roles(struct planning *planning, struct safety *safety);

/* Chooses the settings, and sets the clock. */
void plan_carry_on(struct planning *planning, const struct safety *safety);

/* Lists the nodes that keep their replicas. */
void plan_list_keeping(struct planning *planning, const struct safety *safety);
