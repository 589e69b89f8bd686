add_library(stats STATIC ../base/alloc.c moments.c scalar.c fold.c fold_portable.c
  compact.c counter.c distinct.c histogram.c quantile.c sketch.c sort.c)
target_link_libraries(stats PUBLIC proto m)

# Only these files may use the wider instructions: the rest must run on any CPU.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  target_sources(stats PRIVATE fold_avx2.c fold_avx512.c)
  set_source_files_properties(fold_avx2.c PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma")
  set_source_files_properties(fold_avx512.c PROPERTIES COMPILE_OPTIONS "-mavx512f")
elseif(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
  target_sources(stats PRIVATE fold_neon.c)
endif()
