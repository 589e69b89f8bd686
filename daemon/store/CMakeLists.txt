pkg_check_modules(SQLITE REQUIRED IMPORTED_TARGET sqlite3)

add_library(store STATIC
  db.c files.c folder.c journal.c kept.c mark.c migrate.c open.c readings.c receipt_rows.c room.c
  shelf.c store.c writer.c)
target_link_libraries(store PUBLIC core system PkgConfig::SQLITE)
