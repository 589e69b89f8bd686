/* The sampler: the process that reads the host for a node, with a thread for each reader.
 *
 * A read of a sensor or of a dead mount can hang in the kernel, where no signal ends it. In a
 * thread of the node, it would keep the node from exiting, and its ports and its store from the
 * next node. So the node runs its own program again, under this name, and only reads a pipe. */
#pragma once

#define HOST_SAMPLER_NAME "welford-host"

/* Writes reports to standard output until nothing reads them. `interval_ms` is in digits. */
_Noreturn void host_sampler_run(const char *interval_ms);
