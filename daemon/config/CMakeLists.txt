pkg_check_modules(INIH REQUIRED IMPORTED_TARGET inih)
add_library(config STATIC config.c exposure.c file.c flags.c hostfile.c identity.c lines.c
                          options.c tokens.c values.c)
target_link_libraries(config PUBLIC core ${GNUTLS} PRIVATE PkgConfig::INIH)
