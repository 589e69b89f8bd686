# Installs libwelford. The pkg-config and CMake files find it from where they lie, so that the
# installed tree can move.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# What a program that links the static library must link too.
get_target_property(libraries welford_static LINK_LIBRARIES)
set(static_flags "")
foreach(library ${libraries})
  if(TARGET ${library})
    get_target_property(library ${library} INTERFACE_LINK_LIBRARIES)
  endif()
  if(library)
    list(TRANSFORM library REPLACE "^.*/lib([^/]+)\\.(so|a)$" "\\1")
    list(TRANSFORM library REPLACE "^([^-].*)" "-l\\1")
    list(APPEND static_flags ${library})
  endif()
endforeach()
list(JOIN static_flags " " libs_private)

set(pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
file(RELATIVE_PATH pkgconfig_to_include ${pkgconfig} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(welford.pc.in welford.pc @ONLY)
configure_package_config_file(
  WelfordConfig.cmake.in WelfordConfig.cmake
  INSTALL_DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/Welford
  PATH_VARS CMAKE_INSTALL_LIBDIR CMAKE_INSTALL_INCLUDEDIR)
write_basic_package_version_file(WelfordConfigVersion.cmake COMPATIBILITY SameMajorVersion)

install(TARGETS welford_shared welford_static)
install(FILES welford.h TYPE INCLUDE)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/welford.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/WelfordConfig.cmake
              ${CMAKE_CURRENT_BINARY_DIR}/WelfordConfigVersion.cmake
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/Welford)
