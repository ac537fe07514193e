# Stands in for Highway's package, with Debian's headers and highway.cpp.
if(NOT TARGET hwy::hwy)
  add_library(hwy::hwy STATIC IMPORTED)
  set_target_properties(hwy::hwy PROPERTIES
    IMPORTED_LOCATION "${CMAKE_FIND_ROOT_PATH}/lib/libhwy.a"
    INTERFACE_INCLUDE_DIRECTORIES "${CMAKE_FIND_ROOT_PATH}/include")
endif()
