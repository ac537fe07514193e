cmake_minimum_required(VERSION 3.25)

file(STRINGS include/kdispatch/version.hpp kdispatch_numbers REGEX "^#define KDISPATCH_VERSION_")
list(TRANSFORM kdispatch_numbers REPLACE "[^0-9]" "")
list(JOIN kdispatch_numbers "." kdispatch_numbers)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS include/kdispatch/version.hpp)
project(kdispatch VERSION ${kdispatch_numbers} LANGUAGES CXX
  DESCRIPTION "Header-only C++20 CPU kernels for inference")

include(GNUInstallDirs)
include(cmake/compiled.cmake)
include(cmake/dependencies.cmake)

option(KDISPATCH_WITH_TBB "Run calls that are given no pool on oneTBB" ON)
option(KDISPATCH_WITH_BLAS "Build the Blas path, which needs a CBLAS" ON)
option(KDISPATCH_BUILD_ONNXRUNTIME "Build and install the plug-in for ONNX Runtime" OFF)
option(KDISPATCH_INSTALL "Install kdispatch's headers and CMake package" ${PROJECT_IS_TOP_LEVEL})

kdispatch_find_dependencies(missing "${KDISPATCH_WITH_TBB}" "${KDISPATCH_WITH_BLAS}")
if(missing)
  message(FATAL_ERROR "${missing}")
endif()

add_library(kdispatch INTERFACE)
add_library(kdispatch::kdispatch ALIAS kdispatch)
target_compile_features(kdispatch INTERFACE cxx_std_20)
target_include_directories(kdispatch INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)

target_link_libraries(kdispatch INTERFACE hwy::hwy)

if(KDISPATCH_WITH_TBB)
  target_link_libraries(kdispatch INTERFACE TBB::tbb)
else()
  target_compile_definitions(kdispatch INTERFACE KDISPATCH_WITH_TBB=0)
endif()

if(KDISPATCH_WITH_BLAS)
  target_link_libraries(kdispatch INTERFACE kdispatch::cblas)
else()
  target_compile_definitions(kdispatch INTERFACE KDISPATCH_WITH_BLAS=0)
endif()

if(PROJECT_IS_TOP_LEVEL)
  include(cmake/development.cmake)
endif()

kdispatch_add_compiled_library("${PROJECT_SOURCE_DIR}/cmake/compiled")
add_library(kdispatch::compiled ALIAS kdispatch_compiled)

if(KDISPATCH_INSTALL)
  include(cmake/install.cmake)
endif()

# Each part is on by default only in our own build, and only if the package it needs is there.
function(kdispatch_part_option name package description)
  set(default OFF)
  if(PROJECT_IS_TOP_LEVEL AND NOT DEFINED ${name})
    find_package(${package} QUIET)
    if(${package}_FOUND)
      set(default ON)
    else()
      message(STATUS "${name} is OFF: ${package} was not found")
    endif()
  endif()
  option(${name} "${description}" ${default})
endfunction()

kdispatch_part_option(KDISPATCH_BUILD_EXAMPLES nlohmann_json "Build the demo and the examples")
kdispatch_part_option(KDISPATCH_BUILD_TUNE nlohmann_json "Build kdispatch-tune")
kdispatch_part_option(KDISPATCH_BUILD_TESTS GTest "Build the tests")
kdispatch_part_option(KDISPATCH_BUILD_BENCH benchmark "Build the benchmarks")

if(KDISPATCH_BUILD_TESTS)
  enable_testing()
endif()
if(KDISPATCH_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(KDISPATCH_BUILD_ONNXRUNTIME)
  add_subdirectory(examples/onnx)
endif()
if(KDISPATCH_BUILD_TUNE)
  add_subdirectory(bench/tune)
endif()
if(KDISPATCH_BUILD_TESTS)
  add_subdirectory(tests)
endif()
if(KDISPATCH_BUILD_BENCH)
  add_subdirectory(bench)
endif()
