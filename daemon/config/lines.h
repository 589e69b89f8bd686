/* A small UTF-8 file, a line at a time, whatever its line ends and with or without a BOM. */
#pragma once

#include "proto/error.h"

#define LINES_MAX_BYTES (4 << 20)

/* May change `line`, which has neither its line end nor spaces around it, and is not empty. */
typedef bool line_handler(void *context, char *line, unsigned number, struct error *error);

/* Stops at the first error, which then names the file and the line. */
bool lines_read(const char *path, line_handler *handle, void *context, struct error *error);
