add_library(sim STATIC
  chronicle.c client.c disk.c events.c job.c ledger.c network.c operator.c rank.c seeds.c store.c
  worker.c world.c)
target_link_libraries(sim PUBLIC core PkgConfig::CMOCKA)

add_unit_tests(*_test.c sim)
if(WELFORD_SANITIZE)
  # A seed takes ten times as long, and the plain build runs them all.
  set_tests_properties(sim_crash_test PROPERTIES ENVIRONMENT WELFORD_SEEDS=500)
endif()
