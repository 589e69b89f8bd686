add_executable(bench_read_loop read_loop.c)
