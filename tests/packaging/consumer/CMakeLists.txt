# A project outside kdispatch. It sets no build type and no C++ standard.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

if(KDISPATCH_CHECKOUT)
  add_subdirectory("${KDISPATCH_CHECKOUT}" kdispatch)
elseif(KDISPATCH_URL)
  include(FetchContent)
  FetchContent_Declare(kdispatch GIT_REPOSITORY "${KDISPATCH_URL}" GIT_TAG main)
  FetchContent_MakeAvailable(kdispatch)
else()
  # Twice, as happens when two parts of a project each ask for it.
  find_package(kdispatch 0.1 REQUIRED)
  find_package(kdispatch REQUIRED)
endif()

set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_library(main OBJECT main.cpp)
target_link_libraries(main PUBLIC kdispatch::kdispatch)

# The same two objects, linked into one program, and as two shared libraries.
foreach(part layer attention)
  add_library(${part}_object OBJECT ${part}.cpp)
  target_link_libraries(${part}_object PUBLIC kdispatch::kdispatch)
  add_library(${part} SHARED)
  target_link_libraries(${part} PRIVATE ${part}_object)
endforeach()
add_executable(header_only)
target_link_libraries(header_only PRIVATE main layer_object attention_object)
add_executable(two_libraries)
target_link_libraries(two_libraries PRIVATE main layer attention)

add_executable(own_pool own_pool.cpp)
target_link_libraries(own_pool PRIVATE kdispatch::kdispatch)

# A shared library needs position-independent kernels, whatever this project's default.
set(CMAKE_POSITION_INDEPENDENT_CODE OFF)
add_library(model SHARED layer.cpp attention.cpp)
target_link_libraries(model PUBLIC kdispatch::compiled)
add_executable(compiled main.cpp)
target_link_libraries(compiled PRIVATE model)

if(NOT KDISPATCH_CHECKOUT AND NOT KDISPATCH_URL)
  install(TARGETS model EXPORT consumer)
  install(EXPORT consumer DESTINATION share/cmake/consumer)
elseif(EXPORT_LIBRARY)
  add_library(exported INTERFACE)
  target_link_libraries(exported INTERFACE kdispatch::kdispatch)
  install(TARGETS exported EXPORT consumer)
  install(EXPORT consumer DESTINATION share/cmake/consumer)
endif()
