# The pure parts, which the unit tests link.
add_library(cli_pure STATIC condition.c field.c figure.c options.c
  reader.c reader_raw.c reader_text.c table.c)
target_link_libraries(cli_pure PUBLIC proto_text)

add_executable(cli main.c command.c output.c input.c sender.c forget.c push.c query.c status.c
  compare.c delete.c follow.c listing.c screen.c selection.c wait.c watch.c)
set_target_properties(cli PROPERTIES OUTPUT_NAME welford)
target_link_libraries(cli PRIVATE cli_pure proto_json welford_core)

require(library LIBCSV csv libcsv-dev)
add_library(cli_csv STATIC csv_block.c csv_body.c csv_cell.c csv_claim.c csv_columns.c
  csv_dialect.c csv_header.c csv_layout.c csv_numbers.c csv_opening.c csv_options.c csv_rows.c
  csv_shape.c csv_tables.c csv_words.c reader_csv.c)
target_link_libraries(cli_csv PUBLIC cli_pure ${LIBCSV})
target_link_libraries(cli PRIVATE cli_csv)
