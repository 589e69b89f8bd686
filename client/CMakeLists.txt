add_subdirectory(lib)
add_subdirectory(cli)
add_subdirectory(mpi)
add_subdirectory(examples)
