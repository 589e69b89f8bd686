# The pure parts, which the unit tests link.
require(library LIBCSV csv libcsv-dev)
file(GLOB readers CONFIGURE_DEPENDS readers/*.c)
add_library(cli_pure STATIC bins.c condition.c field.c figure.c histogram.c options.c sheet.c
  table.c ${readers})
target_link_libraries(cli_pure PUBLIC proto_json ${LIBCSV})

file(GLOB run CONFIGURE_DEPENDS run/*.c)
add_executable(cli main.c command.c output.c input.c sender.c forget.c push.c query.c status.c
  backup.c compare.c delete.c export.c follow.c listing.c screen.c selection.c wait.c watch.c
  words.c ${run})
set_target_properties(cli PROPERTIES OUTPUT_NAME welford)
target_link_libraries(cli PRIVATE cli_pure proto_json welford_core)
