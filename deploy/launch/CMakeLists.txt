# The program finds its modules, and welfordd, from its own place: here as when it is installed.
configure_file(welford-launch ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/welford-launch COPYONLY)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/welford)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/welford_launch
     ${PROJECT_BINARY_DIR}/share/welford/welford_launch SYMBOLIC)

install(PROGRAMS welford-launch DESTINATION bin)
install(DIRECTORY welford_launch DESTINATION share/welford
        FILES_MATCHING PATTERN *.py PATTERN __pycache__ EXCLUDE)

# It is preloaded into programs that have no sanitizer, and so must not need one.
add_library(welford-ports MODULE ports.c)
set_target_properties(welford-ports PROPERTIES
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/welford)
target_compile_options(welford-ports PRIVATE -fno-sanitize=all)
target_link_options(welford-ports PRIVATE -fno-sanitize=all)
add_dependencies(welfordd welford-ports)
install(TARGETS welford-ports DESTINATION lib/welford)
