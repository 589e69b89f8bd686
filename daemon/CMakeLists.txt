add_subdirectory(moments)
