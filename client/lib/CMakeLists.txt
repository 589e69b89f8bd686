# The library with its insides showing, for the command line and the tests.
add_library(
  welford_core STATIC
  answer.c ask.c asking.c batch.c buffer.c columns.c connection.c counters.c credentials.c define.c
  files.c handle.c inquiry.c invalid.c outflow.c push.c question.c race.c registry.c request.c
  retry.c route.c servers.c socket.c stream.c summaries.c tags.c tally.c tls.c transport.c
  weighted.c window.c)
target_link_libraries(welford_core PUBLIC proto ${GNUTLS} Threads::Threads)

# The reader of times. The programs have theirs from proto_text, which needs C++.
add_library(welford_times STATIC number.c span.c ../../proto/duration.c ../../proto/instant.c)
target_link_libraries(welford_times PUBLIC proto)

# What ships is one object in which all but the API is local, so that no name in the static library
# can clash with a program's own.
set(object ${CMAKE_CURRENT_BINARY_DIR}/libwelford.o)
add_custom_command(
  OUTPUT ${object}
  COMMAND ${CMAKE_LINKER} -r -o ${object} --whole-archive $<TARGET_FILE:welford_core>
          $<TARGET_FILE:welford_times> --no-whole-archive $<TARGET_FILE:proto>
          $<TARGET_FILE:welford_pb>
  COMMAND ${CMAKE_OBJCOPY} --localize-hidden ${object}
  DEPENDS welford_core welford_times proto welford_pb)
add_custom_target(welford_object DEPENDS ${object})
configure_file(welford.h ${PROJECT_BINARY_DIR}/include/welford.h COPYONLY)

add_library(welford_shared SHARED ${object})
add_library(welford_static STATIC ${object})
foreach(library welford_shared welford_static)
  add_dependencies(${library} welford_object)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME welford LINKER_LANGUAGE C)
  target_include_directories(${library} INTERFACE ${PROJECT_BINARY_DIR}/include)
  target_link_libraries(${library} PRIVATE ${GNUTLS} ${PROTOBUF_C} ${UNISTRING} Threads::Threads m)
endforeach()
set_target_properties(welford_shared PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
# It is never unloaded, as a thread of files.c may still be waiting for a file system.
target_link_options(welford_shared PRIVATE LINKER:-Bsymbolic-functions LINKER:-z,nodelete)

include(install.cmake)
