# Objects, so that their system calls take the place of the C library's in SQLite.
add_library(store_rig OBJECT rig.c disk.c)
target_link_libraries(store_rig PUBLIC store PkgConfig::CMOCKA)

foreach(topic open work failure damage)
  add_unit_test(store_${topic}_test store_rig)
endforeach()
