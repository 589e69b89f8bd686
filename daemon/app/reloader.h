/* Reads a node's files again at a signal: its tokens, its certificate, the launcher's warning and
 * a plain root's hostfile. A bad file changes nothing but the node's warnings.
 *
 * It reads on a thread of its own, so that a file system that hangs holds up nothing else. That
 * thread takes the signals with sigwait, and they are blocked in every thread from the start. So
 * they can never end the process, and one that comes early waits its turn. */
#pragma once

#include "daemon/server/server.h"

/* Call it first in main, before there is any other thread. */
void reloader_block_signals(void);

/* Reads --warnings. `config` must outlive the reloader. */
struct reloader *reloader_new(const struct config *config);

/* Gives the workers and the tree the node's condition, and begins to take the signals. Any thread
 * may call it, once the server is open. */
void reloader_start(struct reloader *reloader, struct server *server);

/* The rest is for the main thread. A tick brings up to date the warnings that depend on the time,
 * and those of sources that fail. */
void reloader_tick(struct reloader *reloader);

/* From now on, nothing is given to the server or the cluster. */
void reloader_stop(struct reloader *reloader);

/* Returns false if the thread hangs in a read. It still uses `config` and GnuTLS, so the process
 * must then end with _Exit. */
bool reloader_free(struct reloader *reloader);
