add_protobuf_library(otlp)
target_link_libraries(core PUBLIC otlp_pb PRIVATE PkgConfig::JANSSON)
