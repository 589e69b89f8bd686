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

if(WELFORD_SANITIZE)
  foreach(program welfordd heat step_time)
    target_sources(${program} PRIVATE cluster/keep_plugins.c)
  endforeach()
endif()
