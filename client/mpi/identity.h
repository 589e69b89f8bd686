/* Which rank of which job this process is. It comes from the launcher's environment, because asking
 * MPI takes a communicator, whose type and value differ from one MPI to the next. */
#pragma once

long identity_rank(void);

/* The number of ranks in the job, or 0 if the launcher does not say. */
long identity_world_size(void);

/* Returns "key=value" strings that end in a NULL and are never freed, or NULL if memory runs out.
 * Call it once. */
const char *const *identity_tags(void);
