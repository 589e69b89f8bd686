foreach(module answer framer history pattern request select verdict verdict_rates)
  add_unit_test(${module}_test core)
endforeach()
