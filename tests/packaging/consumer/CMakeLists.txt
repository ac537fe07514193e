# A project outside kdispatch. It sets no build type and no C++ standard.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

if(KDISPATCH_CHECKOUT)
  add_subdirectory("${KDISPATCH_CHECKOUT}" kdispatch)
else()
  # Twice, as happens when two parts of a project each ask for it.
  find_package(kdispatch 0.1 REQUIRED)
  find_package(kdispatch REQUIRED)
endif()

add_executable(header_only main.cpp layer.cpp)
target_link_libraries(header_only PRIVATE kdispatch::kdispatch)

# A shared library, which needs position-independent kernels.
add_library(layer SHARED layer.cpp)
target_link_libraries(layer PUBLIC kdispatch::compiled)
add_executable(compiled main.cpp)
target_link_libraries(compiled PRIVATE layer)

if(NOT KDISPATCH_CHECKOUT)
  install(TARGETS layer EXPORT consumer)
  install(EXPORT consumer DESTINATION share/cmake/consumer)
endif()
