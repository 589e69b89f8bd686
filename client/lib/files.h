/* Reads a handle's token file and CA file. A push must not wait for a file system, so after the
 * first time they are read by a thread that does nothing else, takes no signal, and then ends. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct contents {
    char *data; /* with a NUL after it; NULL after a failure */
    size_t size;
    int failure; /* an errno, or 0 */
};

/* Reads at most `most_bytes`. This can block. */
struct contents contents_read(const char *path, size_t most_bytes);
void contents_free(struct contents *contents);

/* Returns a copy of `path` that outlasts a change of folder. Returns NULL if it names what can be
 * read only once, such as a pipe or an open descriptor, or if memory runs out. */
char *path_pin(const char *path);

#define TOKEN_FILE_MAX_BYTES 4096
#define CA_FILE_MAX_BYTES (16u << 20)

/* The two files, being read in the background. */
struct reading;

/* Either path may be NULL. Returns NULL if no thread can be started. */
struct reading *reading_start(const char *token_path, const char *ca_path);

/* Returns false if it is still under way. Otherwise the contents are valid until it is dropped. */
bool reading_is_done(const struct reading *reading, const struct contents **token,
                     const struct contents **authorities);

/* Never waits for the thread, so a forked child may call it too. Takes NULL. */
void reading_drop(struct reading *reading);
