pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

# Builds NAME.c of the current folder against the libraries that follow, and gives it to CTest.
function(add_unit_test name)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} PRIVATE PkgConfig::CMOCKA ${ARGN})
  add_test(NAME ${name} COMMAND ${name})
endfunction()

add_subdirectory(unit/proto)
add_subdirectory(unit/moments)
add_subdirectory(unit/daemon)
add_subdirectory(unit/store)
add_subdirectory(unit/config)
add_subdirectory(unit/query)
add_subdirectory(unit/client)
add_subdirectory(sim)
add_subdirectory(bench)

if(WELFORD_SANITIZE)
  target_sources(welfordd PRIVATE cluster/keep_plugins.c)
endif()
