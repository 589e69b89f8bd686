add_unit_tests(cli/*_test.c cli_pure)
target_link_libraries(cli_bins_test PRIVATE stats) # for buckets as a node makes them
add_unit_tests(lib/*.c welford_core)
target_link_options(lib_quiet PRIVATE
  LINKER:--wrap=malloc,--wrap=realloc,--wrap=connect,--wrap=send,--wrap=recv,--wrap=clock_gettime)
target_link_options(lib_route PRIVATE LINKER:--wrap=clock_gettime)
add_unit_test(mpi/mpi_waits_test.c Threads::Threads)
target_sources(mpi_waits_test PRIVATE ../../../client/mpi/slices.c ../../../client/mpi/waits.c)
target_link_options(mpi_waits_test PRIVATE LINKER:--wrap=clock_gettime)
