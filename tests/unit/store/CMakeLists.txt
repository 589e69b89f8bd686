# Objects, so that their system calls take the place of the C library's in SQLite.
add_library(store_rig OBJECT rig.c disk.c)
target_link_libraries(store_rig PUBLIC store PkgConfig::CMOCKA)

add_unit_tests(*_test.c store_rig)
