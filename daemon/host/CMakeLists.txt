find_library(SENSORS sensors REQUIRED) # it has no file for pkg-config
target_link_libraries(node PRIVATE ${SENSORS})
