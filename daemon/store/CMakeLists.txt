pkg_check_modules(SQLITE REQUIRED IMPORTED_TARGET sqlite3)
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(store STATIC ${sources})
target_link_libraries(store PUBLIC system PkgConfig::SQLITE)
