add_protobuf_library(piece)
