foreach(module cow delta index intake order packed plan replica session)
  add_unit_test(${module}_test core)
endforeach()
