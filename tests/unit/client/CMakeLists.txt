add_unit_test(cli_reader_test cli_pure)
add_unit_test(cli_table_test cli_pure)
add_unit_test(lib_ask welford_core)
add_unit_test(lib_stream welford_core)
add_unit_test(lib_quiet welford_core)
target_link_options(lib_quiet PRIVATE
  LINKER:--wrap=malloc,--wrap=realloc,--wrap=connect,--wrap=send,--wrap=recv,--wrap=clock_gettime)
add_unit_test(cli_csv_test cli_csv)
add_unit_test(cli_condition_test cli_pure)
