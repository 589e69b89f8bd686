# All that libwelford needs. Whoever installs the Python package may meet these errors.
function(require kind variable name package)
  cmake_language(CALL find_${kind} ${variable} ${name})
  if(NOT ${variable})
    message(FATAL_ERROR "Cannot find ${name}. Install ${package}, or this system's equivalent.")
  endif()
endfunction()
require(program PROTOC_C protoc-c protobuf-c-compiler)
require(library PROTOBUF_C protobuf-c libprotobuf-c-dev)
require(path PROTOBUF_C_HEADERS protobuf-c/protobuf-c.h libprotobuf-c-dev)
require(library UNISTRING unistring libunistring-dev)
require(path UNISTRING_HEADERS unistr.h libunistring-dev)
require(library GNUTLS gnutls libgnutls28-dev)
require(path GNUTLS_HEADERS gnutls/gnutls.h libgnutls28-dev)
require(path XXHASH_HEADERS xxhash.h libxxhash-dev)

# Compiles NAME.proto of the current folder into the library NAME_pb.
function(add_protobuf_library name)
  set(out ${PROJECT_BINARY_DIR}/generated)
  file(MAKE_DIRECTORY ${out})
  add_custom_command(
    OUTPUT ${out}/${name}.pb-c.c ${out}/${name}.pb-c.h
    COMMAND ${PROTOC_C} --c_out=${out} -I${CMAKE_CURRENT_SOURCE_DIR} ${name}.proto
    DEPENDS ${name}.proto)
  add_library(${name}_pb STATIC ${out}/${name}.pb-c.c)
  target_link_libraries(${name}_pb PUBLIC ${PROTOBUF_C})
  target_include_directories(${name}_pb SYSTEM PUBLIC ${PROTOBUF_C_HEADERS})
endfunction()

add_protobuf_library(welford)

# What libwelford shares with the daemon.
add_library(proto STATIC address.c error.c frame.c key.c sample.c text.c token.c)
target_link_libraries(proto PUBLIC welford_pb ${UNISTRING} m)
target_include_directories(proto SYSTEM PUBLIC ${GNUTLS_HEADERS} ${UNISTRING_HEADERS} ${XXHASH_HEADERS})
if(WELFORD_CLIENT_ONLY)
  return()
endif()

# What only the programs share, so that libwelford needs no C++.
add_library(proto_text STATIC duration.c effect.c instant.c number.cc statistic.c)
target_link_libraries(proto_text PUBLIC proto)

pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET GLOBAL jansson)
add_library(proto_json STATIC answer_csv.c json.c)
target_link_libraries(proto_json PUBLIC proto_text PRIVATE PkgConfig::JANSSON)
