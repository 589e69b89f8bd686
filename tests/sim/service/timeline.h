/* Steps that several timelines of the service take. */
#pragma once

#include "tests/sim/service/service.h"

#define USUALLY ((struct launch_options){0})

/* A world with the service's own default times. */
struct world *timeline_world(uint64_t seed);

/* Every host serves in one job, has had a batch counted, and has trimmed it from its journal. */
struct service *settled_service(struct world *world, const char *hosts);

/* The job must come to serve on all these hosts, or must refuse for a reason that has this text. */
struct launch *serve(struct service *service, const char *hosts);
struct launch *serve_with(struct service *service, const char *hosts,
                          struct launch_options options);
void assert_refused(struct service *service, const char *hosts, enum start_flags flags,
                    const char *reason);

/* Each of these hosts' clients pushes a batch. push_and_wait waits for the acknowledgements, and
 * push_and_trim until the batches are trimmed too. */
void push_on(struct service *service, const char *hosts);
void push_and_wait(struct service *service, const char *hosts);
void push_and_trim(struct service *service, const char *hosts);

void kill_on(struct service *service, const char *hosts);

/* Counts the batches that the job's newest epoch has. */
size_t counted_by(const struct launch *launch);

/* The voters that this host's node knows of, by name, in alphabetical order. It is valid until the
 * next call. */
const char *voters_at(struct service *service, char host);

/* Converges, checks that no batch at all is missing, and frees the service. */
void end_exact(struct service *service);
