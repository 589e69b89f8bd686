#include "proto/frame.h"

#include <endian.h>
#include <string.h>

uint32_t frame_length(const uint8_t header[FRAME_HEADER_BYTES])
{
    uint32_t length;
    memcpy(&length, header, sizeof length);
    return be32toh(length);
}

size_t frame_size(const ProtobufCMessage *message)
{
    return FRAME_HEADER_BYTES + protobuf_c_message_get_packed_size(message);
}

size_t frame_pack(const ProtobufCMessage *message, uint8_t *out)
{
    size_t size = protobuf_c_message_pack(message, out + FRAME_HEADER_BYTES);
    uint32_t length = htobe32((uint32_t)size);
    memcpy(out, &length, sizeof length);
    return FRAME_HEADER_BYTES + size;
}
