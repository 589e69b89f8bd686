add_subdirectory(moments)
add_subdirectory(series)

# The pure modules: no socket, file, thread, clock or MPI call.
add_library(core STATIC
  base/alloc.c base/arena.c
  series/delta.c series/index.c series/piece.c
  ingest/framer.c ingest/intake.c ingest/session.c ingest/streams.c ingest/table.c ingest/tally.c
  ingest/statsd.c ingest/statsd_cache.c ingest/statsd_gauges.c ingest/statsd_line.c
  ingest/statsd_stream.c
  query/answer.c query/coverage.c query/pattern.c query/select.c
  replica/cow.c replica/order.c replica/replica.c replica/snapshot.c
  tree/keeper.c tree/node.c tree/plan.c tree/recovery.c tree/root.c tree/roster.c tree/round.c)
target_link_libraries(core PUBLIC moments piece_pb proto_text)

add_library(system STATIC base/log.c base/system.c)
target_link_libraries(system PUBLIC proto Threads::Threads)

add_subdirectory(store)
add_subdirectory(config)

pkg_check_modules(LIBUV REQUIRED IMPORTED_TARGET GLOBAL libuv)
add_executable(welfordd
  main.c life.c
  cluster/cluster.c cluster/inbox.c cluster/job.c cluster/link.c
  net/connection.c net/listener.c net/native.c net/question.c net/refusals.c net/server.c
  net/statsd.c net/statsd_tcp.c net/statsd_udp.c
  net/status.c net/worker.c)
target_link_libraries(welfordd PRIVATE core config store system MPI::MPI_C PkgConfig::LIBUV)
