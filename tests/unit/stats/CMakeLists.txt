pkg_check_modules(GMP REQUIRED IMPORTED_TARGET gmp)
find_path(SIMDE_INCLUDE simde/x86/avx512.h REQUIRED)

add_unit_test(moments_test.c stats)
add_unit_test(compact_test.c stats)
add_unit_test(sketch_test.c stats)
add_unit_test(distinct_test.c stats)

add_unit_test(fold_test.c stats PkgConfig::GMP)
target_sources(fold_test PRIVATE avx512_simde.c exact.c neon_proxy.c shapes.c)
target_include_directories(fold_test SYSTEM PRIVATE ${SIMDE_INCLUDE})
set_source_files_properties(avx512_simde.c PROPERTIES COMPILE_OPTIONS -Wno-psabi)

# The runner is static and needs only the C library, so no package of another architecture.
if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
  find_program(AARCH64_GCC aarch64-linux-gnu-gcc)
  find_program(QEMU_AARCH64 qemu-aarch64)
  if(AARCH64_GCC AND QEMU_AARCH64)
    set(folds ${PROJECT_SOURCE_DIR}/daemon/stats)
    set(runner ${CMAKE_CURRENT_BINARY_DIR}/neon_runner)
    set(sources ${CMAKE_CURRENT_SOURCE_DIR}/neon_runner.c ${folds}/fold.c ${folds}/fold_neon.c
                ${folds}/fold_portable.c ${folds}/moments.c ${folds}/scalar.c)
    file(GLOB headers ${folds}/*.h)
    add_custom_command(
      OUTPUT ${runner}
      COMMAND ${AARCH64_GCC} -std=c11 -O2 -static -ffp-contract=off -Wall -Wextra -Wconversion
              $<$<BOOL:${WELFORD_WERROR}>:-Werror> -I${PROJECT_SOURCE_DIR}
              -isystem ${PROJECT_BINARY_DIR}/generated -idirafter ${PROTOBUF_C_HEADERS}
              ${sources} -lm -o ${runner}
      DEPENDS ${sources} ${headers} neon_proxy.h ${PROJECT_SOURCE_DIR}/proto/sample.h welford_pb
      COMMAND_EXPAND_LISTS)
    add_custom_target(neon_runner_program DEPENDS ${runner})
    add_dependencies(fold_test neon_runner_program)
    target_compile_definitions(fold_test PRIVATE QEMU="${QEMU_AARCH64}" NEON_RUNNER="${runner}")
  else()
    message(WARNING "The NEON fold goes untested without gcc-aarch64-linux-gnu and qemu-user")
  endif()
endif()
