/* What both ends agree on about tokens and TLS. No message may quote a token. */
#pragma once

#include "proto/error.h"
#include "proto/text.h"

#define TOKEN_MIN_BYTES 32
#define TOKEN_MAX_BYTES 512

#define TLS_PRIORITIES "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"
#define TLS_HANDSHAKE_BYTE 0x16 /* the first that either end sends */
#define TLS_ALERT_BYTE 0x15

bool token_check(struct text token, struct error *error);

/* For a file that cannot be opened: its path, unless that may be the token itself. */
const char *token_file_label(const char *path);
/* For a line that makes no sense, and so may come from a file of tokens: itself, or a stand-in. */
struct text token_hide(struct text text);
