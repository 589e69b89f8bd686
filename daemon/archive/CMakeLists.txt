file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(archive STATIC ${sources})
target_link_libraries(archive PUBLIC store)
