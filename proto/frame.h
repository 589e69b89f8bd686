/* Framing of the native protocol: a 4-byte big-endian length, then one protobuf message. */
#pragma once

#include <stdint.h>

#include "proto/error.h"

#define PROTOCOL_VERSION 1
#define FRAME_HEADER_BYTES 4
#define FRAME_MAX_BYTES (4u << 20) /* of the message, without the header */
#define CONNECTION_MAX_IDS (1u << 21)

/* The length that a header announces. The caller checks it against FRAME_MAX_BYTES. */
uint32_t frame_length(const uint8_t header[FRAME_HEADER_BYTES]);

/* Bytes that frame_pack will write, with the header. */
size_t frame_size(const ProtobufCMessage *message);
size_t frame_pack(const ProtobufCMessage *message, uint8_t *out);
