/* Adds a batch's tables to an intake, through the column form of the SIMD fold. Pure. */
#pragma once

#include "daemon/intake/intake.h"

/* Whether the table holds whole rows. */
bool table_check(const Welford__Table *table, struct error *error);

/* Column c of a checked table goes to slots[table->ids[c]]. Refusals are counted in the intake. */
void table_add(const Welford__Table *table, struct intake *intake, const uint32_t *slots);

/* Calls intake_set_column for the slot of each id. */
void table_set_columns(const uint32_t *ids, size_t count, bool are_columns, struct intake *intake,
                       const uint32_t *slots);
