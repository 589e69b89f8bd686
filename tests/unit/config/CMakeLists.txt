foreach(part flags file hostfile)
  add_unit_test(config_${part}_test config)
endforeach()
