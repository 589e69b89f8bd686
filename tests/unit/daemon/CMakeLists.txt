foreach(module backlog clock cow delta index intake order packed plan quota replica session)
  add_unit_test(${module}_test core)
endforeach()
