foreach(module backlog clock cow delta index intake order packed plan quota receipts replica
               session)
  add_unit_test(${module}_test core)
endforeach()

add_unit_test(round_test core)
add_unit_test(refusals_test core system)
target_sources(refusals_test PRIVATE ${PROJECT_SOURCE_DIR}/daemon/net/refusals.c)
