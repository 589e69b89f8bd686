add_library(sim STATIC
  client.c disk.c events.c job.c ledger.c network.c operator.c rank.c seeds.c store.c worker.c world.c)
target_link_libraries(sim PUBLIC core PkgConfig::CMOCKA)

add_unit_test(sim_rounds_test sim)
add_unit_test(sim_recovery_test sim)
add_unit_test(sim_crash_test sim)
