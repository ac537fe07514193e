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

# Runs the command once on each instruction set. It exits with 77 on a CPU that lacks that one.
function(kdispatch_test_each_instruction_set name)
  foreach(instruction_set IN LISTS instruction_sets)
    add_test(NAME ${name}.${instruction_set} COMMAND ${ARGN})
    set_tests_properties(${name}.${instruction_set} PROPERTIES
      ENVIRONMENT KDISPATCH_TARGET=${instruction_set} SKIP_RETURN_CODE 77)
  endforeach()
endfunction()

# A suite's files instantiate the same templates, so they compile and lint several times faster
# together. Their names must not clash: most have a namespace for that.
function(kdispatch_compile_together target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 11
    UNITY_BUILD_CODE_BEFORE_INCLUDE "// NOLINTNEXTLINE(bugprone-suspicious-include)")
endfunction()

# Makes one GoogleTest program of the sources in `folder`.
function(kdispatch_add_suite folder)
  file(GLOB sources CONFIGURE_DEPENDS "${folder}/*.cpp")
  set(program kdispatch_${folder}_tests)
  add_executable(${program} ${sources})
  target_include_directories(${program} PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}")
  target_link_libraries(${program} PRIVATE ${ARGN} GTest::gtest)
  add_dependencies(kdispatch_tests ${program})
endfunction()

kdispatch_add_suite(header_only kdispatch::kdispatch)
target_sources(kdispatch_header_only_tests PRIVATE support/main.cpp)
target_compile_definitions(kdispatch_header_only_tests PRIVATE KDISPATCH_WITH_SSE4=1)
set_source_files_properties(header_only/ruled_out_paths_test.cpp PROPERTIES
  COMPILE_OPTIONS -O0 COMPILE_DEFINITIONS KDISPATCH_ALLOW_UNOPTIMIZED)
kdispatch_test_each_instruction_set(header_only kdispatch_header_only_tests)

kdispatch_add_suite(precision kdispatch::compiled)
target_sources(kdispatch_precision_tests PRIVATE support/main.cpp)
target_compile_definitions(kdispatch_precision_tests PRIVATE
  KDISPATCH_VERSION1_DIR="${CMAKE_CURRENT_SOURCE_DIR}/precision/version1"
  KDISPATCH_VERSION3_DIR="${CMAKE_CURRENT_SOURCE_DIR}/precision/version3"
  KDISPATCH_VERSION4_DIR="${CMAKE_CURRENT_SOURCE_DIR}/precision/version4")
kdispatch_test_each_instruction_set(precision kdispatch_precision_tests)

# Random problems for every op, compiled once for the programs below.
add_library(kdispatch_problems STATIC differential/problem.cpp)
target_include_directories(kdispatch_problems PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(kdispatch_problems PUBLIC kdispatch::compiled)

add_executable(kdispatch_differential differential/main.cpp)
target_link_libraries(kdispatch_differential PRIVATE kdispatch_problems)
add_dependencies(kdispatch_tests kdispatch_differential)
kdispatch_test_each_instruction_set(differential kdispatch_differential 5000 0)
# The kernels for CPUs without VNNI and its kin, which this CPU might never pick.
kdispatch_test_each_instruction_set(differential_without_features kdispatch_differential
  --no-features 1500 200000)
kdispatch_test_each_instruction_set(long_differential kdispatch_differential 100000 5000
  CONFIGURATIONS Full)

kdispatch_add_suite(weights kdispatch_problems)
target_sources(kdispatch_weights_tests PRIVATE support/main.cpp)
target_compile_definitions(kdispatch_weights_tests PRIVATE
  KDISPATCH_SAVED_DIR="${CMAKE_CURRENT_SOURCE_DIR}/weights")
kdispatch_test_each_instruction_set(weights kdispatch_weights_tests)

# For gguf/test_against_gguf.py.
add_executable(kdispatch_gguf_tensor gguf/main.cpp)
target_link_libraries(kdispatch_gguf_tensor PRIVATE kdispatch::compiled)
target_compile_options(kdispatch_gguf_tensor PRIVATE -O0)
add_dependencies(kdispatch_tests kdispatch_gguf_tensor)

# What differs between operating systems. With no operator new of its own, it tests the real one.
find_package(nlohmann_json 3 QUIET)
if(nlohmann_json_FOUND)
  kdispatch_add_suite(platform kdispatch::compiled nlohmann_json::nlohmann_json GTest::gtest_main)
  target_compile_options(kdispatch_platform_tests PRIVATE -O0)
  add_test(NAME platform COMMAND kdispatch_platform_tests)
endif()

# These two call oneTBB themselves.
if(KDISPATCH_WITH_TBB)
  kdispatch_add_suite(unit kdispatch::compiled $<TARGET_NAME_IF_EXISTS:GTest::gmock>)
  target_sources(kdispatch_unit_tests PRIVATE support/main.cpp)
  kdispatch_test_each_instruction_set(unit kdispatch_unit_tests)

  # The page of recipes as C++, with its prose turned into comments.
  set(page "${PROJECT_SOURCE_DIR}/docs/recipes.md")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${page}")
  file(READ "${page}" recipes)
  string(REGEX REPLACE "```cpp([^`]*)```" "*/\\1/*" recipes "${recipes}")
  file(CONFIGURE OUTPUT docs/recipes.inc CONTENT "/*@recipes@*/\n" @ONLY)
  target_include_directories(kdispatch_unit_tests PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/docs")

  kdispatch_add_suite(robustness kdispatch_problems)
  kdispatch_test_each_instruction_set(robustness kdispatch_robustness_tests)
endif()

find_package(Eigen3 QUIET NO_MODULE)
if(Eigen3_FOUND)
  kdispatch_add_suite(interop kdispatch::compiled Eigen3::Eigen GTest::gtest_main)
  target_compile_options(kdispatch_interop_tests PRIVATE -O0)
  add_test(NAME interop COMMAND kdispatch_interop_tests)
endif()

# It tests the adapters for OpenMP and for Eigen where those are found.
find_package(OpenMP QUIET COMPONENTS CXX)
kdispatch_add_suite(pools kdispatch_problems
  $<TARGET_NAME_IF_EXISTS:OpenMP::OpenMP_CXX> $<TARGET_NAME_IF_EXISTS:Eigen3::Eigen>)
target_sources(kdispatch_pools_tests PRIVATE support/main.cpp)
target_compile_options(kdispatch_pools_tests PRIVATE -O0)
kdispatch_test_each_instruction_set(pools kdispatch_pools_tests)

# The kernels are optimised in any case. The tests around them take longer to compile than to run.
foreach(target unit_tests precision_tests weights_tests robustness_tests problems differential)
  if(TARGET kdispatch_${target})
    target_compile_options(kdispatch_${target} PRIVATE $<$<CONFIG:Release>:-O1>)
  endif()
endforeach()

# GCC takes an inlined replacement of operator delete for a mismatch, and the test for Windows must
# be the first to include its headers.
set_source_files_properties(robustness/heap.cpp platform/windows_test.cpp PROPERTIES
  SKIP_UNITY_BUILD_INCLUSION ON)
foreach(suite unit precision weights robustness platform)
  if(TARGET kdispatch_${suite}_tests)
    kdispatch_compile_together(kdispatch_${suite}_tests)
  endif()
endforeach()

file(GLOB rejected_sources CONFIGURE_DEPENDS compile_fail/*.cpp)
foreach(source IN LISTS rejected_sources)
  cmake_path(GET source STEM name)
  add_test(NAME compile_fail.${name} COMMAND "${CMAKE_COMMAND}"
    "-DCOMPILER=${CMAKE_CXX_COMPILER}"
    "-DINCLUDES=$<TARGET_PROPERTY:kdispatch,INTERFACE_INCLUDE_DIRECTORIES>;${CMAKE_CURRENT_SOURCE_DIR}/packaging"
    "-DDEFINITIONS=$<TARGET_PROPERTY:kdispatch,INTERFACE_COMPILE_DEFINITIONS>"
    "-DSOURCE=${source}"
    -P "${PROJECT_SOURCE_DIR}/cmake/expect_compile_error.cmake")
endforeach()

if(KDISPATCH_BUILD_TUNE)
  add_subdirectory(tune)
endif()
if(KDISPATCH_BUILD_TUNE AND KDISPATCH_BUILD_EXAMPLES)
  add_subdirectory(fuzz)
endif()

# Each public header compiles alone.
file(GLOB headers CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}/include"
  "${PROJECT_SOURCE_DIR}/include/kdispatch/*.hpp"
  "${PROJECT_SOURCE_DIR}/include/kdispatch/plan/plan.hpp")
# Other tests compile these two, which need nlohmann-json and a macro.
list(REMOVE_ITEM headers kdispatch/tuning_file.hpp kdispatch/implementation.hpp)
add_library(kdispatch_headers OBJECT EXCLUDE_FROM_ALL)
foreach(header IN LISTS headers)
  file(CONFIGURE OUTPUT "${header}.cpp" CONTENT "#include <${header}>\n")
  target_sources(kdispatch_headers PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/${header}.cpp")
endforeach()
target_link_libraries(kdispatch_headers PRIVATE kdispatch::kdispatch)
set_target_properties(kdispatch_headers PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

# The parts of kdispatch::compiled differ only in one macro, and each takes clang-tidy a long time to
# parse. So it reads them as one file, which nothing builds.
file(CONFIGURE OUTPUT all_parts.cpp CONTENT "#include <kdispatch/implementation.hpp>\n")
add_library(kdispatch_all_parts OBJECT EXCLUDE_FROM_ALL "${CMAKE_CURRENT_BINARY_DIR}/all_parts.cpp")
target_link_libraries(kdispatch_all_parts PRIVATE kdispatch::compiled)
set_target_properties(kdispatch_compiled PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

# The README's program, as it stands there.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/README.md")
file(READ "${PROJECT_SOURCE_DIR}/README.md" readme)
string(REGEX MATCH "```cpp([^`]*)```" readme_block "${readme}")
file(CONFIGURE OUTPUT readme.cpp CONTENT "@CMAKE_MATCH_1@" @ONLY)
add_executable(kdispatch_readme "${CMAKE_CURRENT_BINARY_DIR}/readme.cpp")
target_link_libraries(kdispatch_readme PRIVATE kdispatch::compiled)
set_target_properties(kdispatch_readme PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
add_dependencies(kdispatch_tests kdispatch_readme)
add_test(NAME readme COMMAND kdispatch_readme)
set_tests_properties(readme PROPERTIES PASS_REGULAR_EXPRESSION "^384\r?\nTiled threads=.* kernel=f32_")

if(NOT CMAKE_CROSSCOMPILING)
  add_subdirectory(neighbours)
  add_subdirectory(packaging)
endif()
