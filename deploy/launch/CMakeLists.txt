# The program finds its modules, and welfordd, from its own place: here as when it is installed.
configure_file(welford-launch ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/welford-launch COPYONLY)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/welford)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/welford_launch
     ${PROJECT_BINARY_DIR}/share/welford/welford_launch SYMBOLIC)

install(PROGRAMS welford-launch DESTINATION bin)
install(DIRECTORY welford_launch DESTINATION share/welford
        FILES_MATCHING PATTERN *.py PATTERN __pycache__ EXCLUDE)
