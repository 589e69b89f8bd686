# Only tests/fuzz/run links them, with Clang. Other builds compile them, so they are checked.
foreach(name native statsd host otlp_json otlp_protobuf scrape influx graphite)
  add_library(fuzz_${name}_entry OBJECT ${name}.c)
  target_link_libraries(fuzz_${name}_entry PUBLIC statsd_receiver)
  if(WELFORD_SANITIZE MATCHES fuzzer)
    add_executable(fuzz_${name})
    target_link_libraries(fuzz_${name} PRIVATE fuzz_${name}_entry -fsanitize=fuzzer)
  endif()
endforeach()
