add_subdirectory(moments)
add_subdirectory(series)

# The pure modules: no socket, file, thread, clock or MPI call.
file(GLOB pure CONFIGURE_DEPENDS series/*.c ingest/*.c replica/*.c query/*.c tree/*.c)
list(FILTER pure EXCLUDE REGEX "statsd_scan_avx[0-9]+\\.c$")
add_library(core STATIC base/alloc.c base/arena.c ${pure})
target_link_libraries(core PUBLIC moments piece_pb proto_text)

# Only these files may use the wider instructions: the rest must run on any CPU.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  target_sources(core PRIVATE ingest/statsd_scan_avx2.c ingest/statsd_scan_avx512.c)
  set(avx2 -mavx2 -mbmi -mbmi2)
  set(avx512 ${avx2} -mavx512bw -mavx512dq -mavx512vl -mavx512vbmi2 -mavx512bitalg)
  set_source_files_properties(ingest/statsd_scan_avx2.c PROPERTIES COMPILE_OPTIONS "${avx2}")
  set_source_files_properties(ingest/statsd_scan_avx512.c PROPERTIES COMPILE_OPTIONS "${avx512}")
endif()

add_library(system STATIC base/log.c base/system.c)
target_link_libraries(system PUBLIC proto Threads::Threads)

add_subdirectory(store)
add_subdirectory(config)
add_subdirectory(http)

pkg_check_modules(LIBUV REQUIRED IMPORTED_TARGET GLOBAL libuv)
file(GLOB wiring CONFIGURE_DEPENDS *.c cluster/*.c http/*.c net/*.c)
add_executable(welfordd ${wiring})
target_link_libraries(welfordd PRIVATE core config store system MPI::MPI_C PkgConfig::LIBUV)
target_link_libraries(welfordd PRIVATE http_files proto_json PkgConfig::MICROHTTPD)
