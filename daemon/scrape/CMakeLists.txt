pkg_check_modules(CURL REQUIRED IMPORTED_TARGET GLOBAL libcurl>=7.68)
target_link_libraries(node PRIVATE PkgConfig::CURL)
