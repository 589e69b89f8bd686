pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

# Builds the source file against the libraries that follow, and gives it to CTest under its name.
function(add_unit_test source)
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE PkgConfig::CMOCKA ${ARGN})
  add_test(NAME ${name} COMMAND ${name})
endfunction()

# The same for each file that matches the pattern.
function(add_unit_tests pattern)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${pattern})
  foreach(source ${sources})
    add_unit_test(${source} ${ARGN})
  endforeach()
endfunction()

add_subdirectory(unit)
add_subdirectory(fuzz)
add_subdirectory(sim)
add_subdirectory(bench)

# Two later releases, for the tests of an upgrade: one has the same tree protocol, and one has not.
foreach(step 0 1)
  add_executable(welfordd_later_${step} ../daemon/app/main.c cluster/later_release.c)
  target_compile_definitions(welfordd_later_${step} PRIVATE TREE_STEP=${step})
  target_link_libraries(welfordd_later_${step} PRIVATE node proto_json)
endforeach()

if(WELFORD_SANITIZE)
  foreach(program welfordd welfordd_later_0 welfordd_later_1 heat step_time)
    target_sources(${program} PRIVATE cluster/keep_plugins.c)
  endforeach()
endif()
