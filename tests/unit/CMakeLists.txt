# The folders mirror those of the source. These have helpers or libraries of their own.
set(special client proto stats statsd store)
foreach(folder ${special})
  add_subdirectory(${folder})
endforeach()

# In any other folder, each NAME_test.c is a test, and can call any part of the daemon.
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*_test.c)
list(JOIN special "|" special)
list(FILTER sources EXCLUDE REGEX "^(${special})/")
foreach(source ${sources})
  add_unit_test(${source} node)
endforeach()
