foreach(module answer framer history pattern select)
  add_unit_test(${module}_test core)
endforeach()
