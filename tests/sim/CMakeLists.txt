file(GLOB_RECURSE models CONFIGURE_DEPENDS *.c)
list(FILTER models EXCLUDE REGEX "_test\\.c$")
add_library(sim STATIC ${models})
target_link_libraries(sim PUBLIC core archive PkgConfig::CMOCKA)

add_unit_tests(*_test.c sim)
if(WELFORD_SANITIZE)
  # A seed takes ten times as long, and the plain build runs them all.
  set_tests_properties(sim_archive_test PROPERTIES ENVIRONMENT WELFORD_SEEDS=1)
  set_tests_properties(sim_crash_test PROPERTIES ENVIRONMENT WELFORD_SEEDS=500)
  set_tests_properties(sim_service_random_test PROPERTIES ENVIRONMENT WELFORD_SEEDS=200)
  set_tests_properties(sim_service_sweep_test PROPERTIES ENVIRONMENT WELFORD_SEEDS=1)
endif()
