foreach(module framer pattern select)
  add_unit_test(${module}_test core)
endforeach()
