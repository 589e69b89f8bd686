# Every source file in a folder of daemon/ is built, so a new file or folder needs no line here.
add_subdirectory(stats)
add_subdirectory(series)
add_subdirectory(store)
add_subdirectory(archive)
add_subdirectory(config)
add_subdirectory(http)

# The pure code: it makes no call to a socket, a file, a thread, a clock or MPI.
file(GLOB pure CONFIGURE_DEPENDS series/*.c replica/*.c query/*.c intake/*.c tree/*.c */parser/*.c)
list(FILTER pure EXCLUDE REGEX "statsd/parser/scan_avx[0-9]+\\.c$")
add_library(core STATIC base/arena.c ${pure})
target_link_libraries(core PUBLIC stats piece_pb proto_text)
add_subdirectory(otlp)

# At -O2 the compiler leaves the bins of scattered samples to scalar code.
set_source_files_properties(intake/sketching.c PROPERTIES COMPILE_OPTIONS -O3)

# Only these files may use the wider instructions: the rest must run on any CPU.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  set(scan statsd/parser/scan)
  target_sources(core PRIVATE ${scan}_avx2.c ${scan}_avx512.c)
  set(avx2 -mavx2 -mbmi -mbmi2)
  set(avx512 ${avx2} -mavx512bw -mavx512dq -mavx512vl -mavx512vbmi2 -mavx512bitalg)
  set_source_files_properties(${scan}_avx2.c PROPERTIES COMPILE_OPTIONS "${avx2}")
  set_source_files_properties(${scan}_avx512.c PROPERTIES COMPILE_OPTIONS "${avx512}")
endif()

add_library(system STATIC base/log.c base/mailbox.c base/system.c)
target_link_libraries(system PUBLIC core Threads::Threads)

# The folders that remain, from transport/ to app/. The unit tests link them too, without main.
pkg_check_modules(LIBUV REQUIRED IMPORTED_TARGET GLOBAL libuv)
file(GLOB rest CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*.c)
list(FILTER rest EXCLUDE REGEX "^(base|stats|series|replica|query|intake|tree|config|store|archive)/")
list(REMOVE_ITEM rest app/main.c)
add_library(node STATIC ${rest})
target_link_libraries(node PUBLIC config archive MPI::MPI_C PkgConfig::LIBUV)
target_link_libraries(node PRIVATE http_files proto_json PkgConfig::MICROHTTPD PkgConfig::ZLIB)
add_subdirectory(host)

add_subdirectory(scrape)

add_executable(welfordd app/main.c)
target_link_libraries(welfordd PRIVATE node proto_json)
