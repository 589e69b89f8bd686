/* The secret by which a cluster's nodes know each other, from the file that --tree-key names. */
#pragma once

#include <stdint.h>

#include "proto/error.h"

#define TREE_KEY_BYTES 32
#define TREE_KEY_FINGERPRINT_SIZE 17

/* A zeroed key stands for none. Both fields are derived from the file's token by HMAC. */
struct tree_key {
    uint8_t secret[TREE_KEY_BYTES];
    char fingerprint[TREE_KEY_FINGERPRINT_SIZE]; /* tells keys apart, and may be shown */
};

/* Leaves `key` as it was if it fails. The error names the option, and never quotes the file. */
bool tree_key_read(const char *path, struct tree_key *key, struct error *error);
