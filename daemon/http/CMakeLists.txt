pkg_check_modules(MICROHTTPD REQUIRED IMPORTED_TARGET GLOBAL libmicrohttpd)
pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET GLOBAL zlib)
find_file(CHART_JS chart.min.js PATHS /usr/share/javascript/chart.js)
if(NOT CHART_JS)
  message(FATAL_ERROR "Cannot find chart.min.js. Install libjs-chart.js, or give -DCHART_JS=FILE.")
endif()

file(GLOB web CONFIGURE_DEPENDS LIST_DIRECTORIES false web/*)
set(files ${web} ${CMAKE_CURRENT_SOURCE_DIR}/openapi.json ${CHART_JS})
set(embedded ${PROJECT_BINARY_DIR}/generated/embedded_files.c)
add_custom_command(
  OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=${embedded} "-DFILES=${files}"
          -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
  DEPENDS embed.cmake ${files}
  VERBATIM)
add_library(http_files STATIC ${embedded})
target_link_libraries(http_files PRIVATE proto)
