add_library(store STATIC store.c)
target_link_libraries(store PUBLIC core system)
