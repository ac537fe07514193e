# Shared by two builds: ours (bench/) and the peers' (bench/peers/).
find_package(benchmark REQUIRED)
find_package(Threads REQUIRED)
include(CheckCXXCompilerFlag)

add_library(bench_harness STATIC EXCLUDE_FROM_ALL case.cpp measure.cpp)
target_compile_features(bench_harness PUBLIC cxx_std_20)
target_compile_options(bench_harness PUBLIC -O3 -Wall -Wextra)
target_compile_definitions(bench_harness PUBLIC NDEBUG)
target_include_directories(bench_harness PUBLIC ..)
target_link_libraries(bench_harness PRIVATE benchmark::benchmark PUBLIC Threads::Threads)

check_cxx_compiler_flag(-march=native KDISPATCH_BENCH_HAS_MARCH_NATIVE)

# add_contestant(NAME SOURCE [LIBRARY...]) makes the program bench_NAME.
function(add_contestant name source)
  add_executable(bench_${name} EXCLUDE_FROM_ALL ${source})
  target_link_libraries(bench_${name} PRIVATE bench_harness ${ARGN})
  set_target_properties(bench_${name} PROPERTIES
                        RUNTIME_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}/bench")
endfunction()

# For code whose instruction set is fixed when compiling: bench_NAME and bench_NAME_avx2.
function(add_native_contestant name source)
  add_contestant(${name} ${source} ${ARGN})
  target_compile_options(bench_${name} PRIVATE -ffp-contract=fast)
  if(KDISPATCH_BENCH_HAS_MARCH_NATIVE)
    target_compile_options(bench_${name} PRIVATE -march=native)
  endif()
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    add_contestant(${name}_avx2 ${source} ${ARGN})
    target_compile_options(bench_${name}_avx2 PRIVATE
                           -ffp-contract=fast -march=haswell -maes -mtune=native)
  endif()
endfunction()
