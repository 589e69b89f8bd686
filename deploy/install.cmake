# What `cmake --install` installs, besides libwelford. docs/install.md lists it.
include(GNUInstallDirs)
set(data ${CMAKE_INSTALL_DATADIR}/welford)
set(manual ${CMAKE_INSTALL_DATAROOTDIR}/doc/welford)

# An Open MPI outside the system's folders must still be found.
set_target_properties(welfordd PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS welfordd cli)

install(FILES proto/welford.proto DESTINATION ${data})
install(FILES client/fortran/welford.f90 TYPE INCLUDE)
install(DIRECTORY deploy/grafana deploy/prometheus deploy/slurm DESTINATION ${data}
        USE_SOURCE_PERMISSIONS)
install(DIRECTORY client/examples DESTINATION ${data} USE_SOURCE_PERMISSIONS
        PATTERN CMakeLists.txt EXCLUDE)
install(FILES README.md CHANGELOG.md DESTINATION ${manual})
install(FILES CONTRIBUTING.md DESTINATION ${manual}) # the README links to it
install(DIRECTORY docs DESTINATION ${manual})

# The man pages, the completion and the sample config are made from the programs' --help.
find_package(Python3 3.9 REQUIRED COMPONENTS Interpreter)
set(reference ${PROJECT_BINARY_DIR}/reference)
set(launcher ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/welford-launch)
file(GLOB reference_sources CONFIGURE_DEPENDS deploy/reference/*.* deploy/launch/*/*.py)
set(reference_files welford.1 welfordd.8 welford-launch.8 welford.bash welford.conf)
list(TRANSFORM reference_files PREPEND ${reference}/)
add_custom_command(
  OUTPUT ${reference_files}
  COMMAND Python3::Interpreter -B ${PROJECT_SOURCE_DIR}/deploy/reference/generate.py ${reference}
          ${PROJECT_VERSION} $<TARGET_FILE:cli> $<TARGET_FILE:welfordd> ${launcher}
  DEPENDS cli welfordd ${launcher} ${reference_sources}
  COMMENT "Generating the man pages, the completion and the sample config"
  VERBATIM)
add_custom_target(reference ALL DEPENDS ${reference_files})

install(FILES ${reference}/welford.conf DESTINATION ${data})
install(FILES ${reference}/welford.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${reference}/welfordd.8 ${reference}/welford-launch.8
        DESTINATION ${CMAKE_INSTALL_MANDIR}/man8)
foreach(program welford welfordd welford-launch)
  install(FILES ${reference}/welford.bash RENAME ${program}
          DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
endforeach()

# systemd looks in lib/ on every architecture. The units name the launcher by its full path, which
# only the install knows, as it may be given another --prefix.
install(FILES deploy/systemd/sysusers.conf DESTINATION lib/sysusers.d RENAME welford.conf)
install(CODE "set(bindir \"${CMAKE_INSTALL_BINDIR}\")
              set(templates \"${PROJECT_SOURCE_DIR}/deploy/systemd\")")
install(CODE [[
  get_filename_component(prefix "${CMAKE_INSTALL_PREFIX}/" ABSOLUTE)
  get_filename_component(bindir "${bindir}" ABSOLUTE BASE_DIR "${prefix}")
  foreach(name welford.service welford-port-filter.service)
    set(unit "${prefix}/lib/systemd/system/${name}")
    message(STATUS "Installing: $ENV{DESTDIR}${unit}")
    configure_file("${templates}/${name}.in" "$ENV{DESTDIR}${unit}" @ONLY NO_SOURCE_PERMISSIONS)
    list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${unit}")
  endforeach()
]])
