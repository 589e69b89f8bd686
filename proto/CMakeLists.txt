pkg_check_modules(PROTOBUF_C REQUIRED IMPORTED_TARGET GLOBAL libprotobuf-c)
find_program(PROTOC_C protoc-c REQUIRED)
find_library(UNISTRING unistring REQUIRED)

# Compiles NAME.proto of the current folder into the library NAME_pb.
function(add_protobuf_library name)
  set(out ${PROJECT_BINARY_DIR}/generated)
  file(MAKE_DIRECTORY ${out})
  add_custom_command(
    OUTPUT ${out}/${name}.pb-c.c ${out}/${name}.pb-c.h
    COMMAND ${PROTOC_C} --c_out=${out} -I${CMAKE_CURRENT_SOURCE_DIR} ${name}.proto
    DEPENDS ${name}.proto)
  add_library(${name}_pb STATIC ${out}/${name}.pb-c.c)
  target_link_libraries(${name}_pb PUBLIC PkgConfig::PROTOBUF_C)
endfunction()

add_protobuf_library(welford)

# What libwelford shares with the daemon.
add_library(proto STATIC address.c error.c frame.c key.c sample.c text.c)
target_link_libraries(proto PUBLIC welford_pb ${UNISTRING} m)

# What only the programs share, so that libwelford needs no C++.
add_library(proto_text STATIC duration.c number.cc)
target_link_libraries(proto_text PUBLIC proto)

pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET GLOBAL jansson)
add_library(proto_json STATIC json.c)
target_link_libraries(proto_json PUBLIC proto_text PRIVATE PkgConfig::JANSSON)
