foreach(module answer framer history pattern request select)
  add_unit_test(${module}_test core)
endforeach()
