find_package(GTest REQUIRED)

# Builds everything that ctest runs.
add_custom_target(kdispatch_tests)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  set(instruction_sets scalar sse4 avx2 avx512)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64|ARM64)$")
  set(instruction_sets scalar neon)
else()
  set(instruction_sets scalar)
endif()

# Makes one GoogleTest program of the sources in `folder`, and runs it on each instruction set.
function(kdispatch_add_suite folder library)
  file(GLOB sources CONFIGURE_DEPENDS "${folder}/*.cpp")
  if(NOT sources)
    return()
  endif()
  set(program kdispatch_${folder}_tests)
  add_executable(${program} ${sources} support/main.cpp)
  target_include_directories(${program} PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}")
  target_link_libraries(${program} PRIVATE ${library} GTest::gtest)
  if(TARGET GTest::gmock)
    target_link_libraries(${program} PRIVATE GTest::gmock)
  endif()
  add_dependencies(kdispatch_tests ${program})

  foreach(instruction_set IN LISTS instruction_sets)
    add_test(NAME ${folder}.${instruction_set} COMMAND ${program})
    # The program exits with 77 on a CPU that lacks the instruction set.
    set_tests_properties(${folder}.${instruction_set} PROPERTIES
      ENVIRONMENT KDISPATCH_TARGET=${instruction_set} SKIP_RETURN_CODE 77)
  endforeach()
endfunction()

kdispatch_add_suite(unit kdispatch::compiled)
kdispatch_add_suite(header_only kdispatch::kdispatch)

file(GLOB rejected_sources CONFIGURE_DEPENDS compile_fail/*.cpp)
foreach(source IN LISTS rejected_sources)
  cmake_path(GET source STEM name)
  add_test(NAME compile_fail.${name} COMMAND "${CMAKE_COMMAND}"
    "-DCOMPILER=${CMAKE_CXX_COMPILER}"
    "-DINCLUDES=$<TARGET_PROPERTY:kdispatch,INTERFACE_INCLUDE_DIRECTORIES>"
    "-DDEFINITIONS=$<TARGET_PROPERTY:kdispatch,INTERFACE_COMPILE_DEFINITIONS>"
    "-DSOURCE=${source}"
    -P "${PROJECT_SOURCE_DIR}/cmake/expect_compile_error.cmake")
endforeach()

if(NOT CMAKE_CROSSCOMPILING)
  add_subdirectory(packaging)
endif()
