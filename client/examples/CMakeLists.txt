add_executable(step_time step_time.c)
target_link_libraries(step_time PRIVATE welford_shared MPI::MPI_C)

add_executable(heat heat.c)
target_link_libraries(heat PRIVATE welford_shared MPI::MPI_C m)
