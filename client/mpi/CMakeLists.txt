# It links neither MPI nor libwelford, so that it brings nothing into a process that has no MPI.
add_library(welford-mpi MODULE calls.c identity.c loader.c pause.c reporter.c slices.c waits.c
  warning.c)
set_target_properties(welford-mpi PROPERTIES
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/welford)
file(RELATIVE_PATH to_libdir ${CMAKE_INSTALL_PREFIX}/lib/welford ${CMAKE_INSTALL_FULL_LIBDIR})
target_compile_definitions(welford-mpi PRIVATE INSTALLED_LIBDIR="${to_libdir}")
# An error handler may throw a C++ exception through a call.
target_compile_options(welford-mpi PRIVATE -fexceptions)
target_link_options(welford-mpi PRIVATE LINKER:-z,nodelete)
target_link_libraries(welford-mpi PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
add_dependencies(welford-mpi welford_shared)
add_dependencies(cli welford-mpi)
install(TARGETS welford-mpi DESTINATION lib/welford)
