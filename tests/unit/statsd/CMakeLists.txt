add_library(statsd_receiver STATIC receiver.c)
target_link_libraries(statsd_receiver PUBLIC core)
add_unit_tests(*_test.c statsd_receiver)
