/* What both ends agree on about tokens and TLS. No message may quote a token. */
#pragma once

#include "proto/error.h"
#include "proto/text.h"

#define TOKEN_MIN_BYTES 32
#define TOKEN_MAX_BYTES 512

/* Only authenticated ciphers: CBC's padding has leaked plain text more than once. */
#define TLS_PRIORITIES                                                                             \
    "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2:"                                                  \
    "-CIPHER-ALL:+AES-256-GCM:+CHACHA20-POLY1305:+AES-128-GCM"
#define TLS_HANDSHAKE_BYTE 0x16 /* the first byte that either end sends */
#define TLS_ALERT_BYTE 0x15

bool token_check(struct text token, struct error *error);

/* Returns what a message should call a file that cannot be opened: its path, or a warning if the
 * path looks like a token that was given in place of the file's name. */
const char *token_file_label(const char *path);
/* Returns `text` for quoting in a message, or a placeholder if it may hold a token. A line that
 * cannot be parsed may come from a file of tokens. */
struct text token_hide(struct text text);
