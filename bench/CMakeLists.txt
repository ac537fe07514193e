# kdispatch's contestants, the system's OpenBLAS and the limits. The other peers are in peers/.
add_subdirectory(harness)
add_custom_target(kdispatch_benchmarks)
set(compiler "${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}")
add_compile_definitions(BENCH_KDISPATCH_VERSION="${kdispatch_VERSION}, ${compiler}")

add_native_contestant(limits limits.cpp)
add_dependencies(kdispatch_benchmarks bench_limits)

# A program for each family. The kernels are compiled once for all of them.
foreach(family IN ITEMS matmul precision gguf rows attention linear_attention conv images)
  add_contestant(${family} ours/${family}.cpp kdispatch::compiled)
  add_dependencies(kdispatch_benchmarks bench_${family})
endforeach()

add_contestant(knobs knobs/main.cpp kdispatch::compiled)
target_sources(bench_knobs PRIVATE knobs/allocations.cpp)
add_contestant(pairs pairs/main.cpp kdispatch::compiled)
add_contestant(serving serving/main.cpp kdispatch::compiled)
add_contestant(threads threads/main.cpp kdispatch::compiled)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS driver/suites.py)
file(STRINGS driver/suites.py tiny_sizes REGEX "^TINY_SIZES = ")
string(REGEX MATCHALL "[0-9]+" tiny_sizes "${tiny_sizes}")
list(JOIN tiny_sizes "," tiny_sizes)
set_source_files_properties(ours/matmul_static.cpp PROPERTIES
                            COMPILE_DEFINITIONS BENCH_TINY_SIZES=${tiny_sizes})
add_native_contestant(matmul_static ours/matmul_static.cpp kdispatch::kdispatch)
add_dependencies(kdispatch_benchmarks bench_matmul_static)

if(TARGET kdispatch_example_support)
  add_contestant(models ours/models.cpp kdispatch_example_support)
  add_dependencies(kdispatch_benchmarks bench_models)
endif()

if(TARGET kdispatch::cblas AND KDISPATCH_CBLAS_INCLUDE_DIR)
  get_target_property(blas_libraries kdispatch::cblas INTERFACE_LINK_LIBRARIES)
endif()
if(blas_libraries MATCHES "openblas[^/]*$")
  add_contestant(system_openblas peers/openblas.cpp kdispatch::cblas)
  add_dependencies(kdispatch_benchmarks bench_system_openblas)
endif()
