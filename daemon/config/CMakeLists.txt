pkg_check_modules(INIH REQUIRED IMPORTED_TARGET inih)
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(config STATIC ${sources})
target_link_libraries(config PUBLIC core ${GNUTLS} PRIVATE PkgConfig::INIH)
