# These tests use kdispatch from outside, the way its users do.

# A test with `CONFIGURATIONS Full` runs only under `ctest -C Full`.
function(kdispatch_add_packaging_test name)
  add_test(NAME packaging.${name} ${ARGN} COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/consume.sh"
    ${name} "${PROJECT_BINARY_DIR}" "${CMAKE_CURRENT_BINARY_DIR}/${name}")
  # Hand on this build's tools and dependencies, which need not be the system's.
  list(JOIN CMAKE_PREFIX_PATH ":" prefixes)
  cmake_path(GET CMAKE_COMMAND PARENT_PATH cmake_dir)
  set(environment
    "CXX=set:${CMAKE_CXX_COMPILER}"
    "PATH=path_list_prepend:${cmake_dir}"
    "CMAKE_PREFIX_PATH=path_list_prepend:${prefixes}")
  if(BLA_VENDOR)
    list(APPEND environment "BLA_VENDOR=set:${BLA_VENDOR}")
  endif()
  list(APPEND environment "CMAKE_GENERATOR=set:${CMAKE_GENERATOR}")
  set_tests_properties(packaging.${name} PROPERTIES ENVIRONMENT_MODIFICATION "${environment}"
    SKIP_RETURN_CODE 77)
endfunction()

kdispatch_add_packaging_test(moved_install)
kdispatch_add_packaging_test(version)
kdispatch_add_packaging_test(subproject_install)
kdispatch_add_packaging_test(accelerate_first)
kdispatch_add_packaging_test(undocumented_names)
kdispatch_add_packaging_test(installed_compiled CONFIGURATIONS Full)
kdispatch_add_packaging_test(archive CONFIGURATIONS Full)
if(KDISPATCH_WITH_TBB)
  kdispatch_add_packaging_test(missing_dependencies)
  kdispatch_add_packaging_test(subproject_without_blas)
  kdispatch_add_packaging_test(fetch_content CONFIGURATIONS Full)
  kdispatch_add_packaging_test(other_blas CONFIGURATIONS Full)
  kdispatch_add_packaging_test(blis CONFIGURATIONS Full)
  kdispatch_add_packaging_test(wide_blas CONFIGURATIONS Full)
  kdispatch_add_packaging_test(mkl CONFIGURATIONS Full)
  kdispatch_add_packaging_test(blas_without_cblas)
  kdispatch_add_packaging_test(without_exceptions CONFIGURATIONS Full)
endif()
find_package(PkgConfig QUIET)
if(PKG_CONFIG_FOUND)
  kdispatch_add_packaging_test(installed_without_tbb)
  kdispatch_add_packaging_test(pkg_config CONFIGURATIONS Full)
endif()

# Never built: it puts the outside project's sources in the compile database, for the linter.
add_library(kdispatch_consumer_sources OBJECT EXCLUDE_FROM_ALL
  consumer/main.cpp consumer/layer.cpp consumer/attention.cpp consumer/own_pool.cpp)
target_link_libraries(kdispatch_consumer_sources PRIVATE kdispatch::compiled)

add_executable(kdispatch_beside_highway beside_highway.cpp)
target_include_directories(kdispatch_beside_highway PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(kdispatch_beside_highway PRIVATE kdispatch::compiled)
target_compile_options(kdispatch_beside_highway PRIVATE -O0)
add_dependencies(kdispatch_tests kdispatch_beside_highway)
add_test(NAME packaging.beside_highway COMMAND kdispatch_beside_highway)

add_executable(kdispatch_families families.cpp implementation.cpp)
target_link_libraries(kdispatch_families PRIVATE kdispatch::kdispatch)
target_compile_definitions(kdispatch_families PRIVATE KDISPATCH_SEPARATE_COMPILATION)
target_compile_options(kdispatch_families PRIVATE -O1)
add_dependencies(kdispatch_tests kdispatch_families)
add_test(NAME packaging.families COMMAND kdispatch_families)
kdispatch_add_packaging_test(unoptimised_message)

if(NOT KDISPATCH_WITH_BLAS OR NOT KDISPATCH_WITH_TBB)
  return()
endif()

if(NOT BLA_VENDOR OR BLA_VENDOR STREQUAL "OpenBLAS")
  kdispatch_add_packaging_test(compiler_line CONFIGURATIONS Full)
endif()

# One program, built with a dispatcher fixed to serial Simd, with the default, and with the BLAS
# forced. The last two need not compile the kernels again.
add_executable(kdispatch_serial_symbols symbols.cpp)
target_link_libraries(kdispatch_serial_symbols PRIVATE kdispatch::kdispatch)
target_compile_definitions(kdispatch_serial_symbols PRIVATE SERIAL_SIMD)
target_compile_options(kdispatch_serial_symbols PRIVATE -O2)
foreach(kind default blas)
  add_executable(kdispatch_${kind}_symbols symbols.cpp)
  target_link_libraries(kdispatch_${kind}_symbols PRIVATE kdispatch::compiled)
  target_compile_options(kdispatch_${kind}_symbols PRIVATE -O0)
  # clang-tidy would read the same file once for each program.
  set_target_properties(kdispatch_${kind}_symbols PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endforeach()
target_compile_definitions(kdispatch_blas_symbols PRIVATE FORCED_BLAS)
add_dependencies(kdispatch_tests
  kdispatch_serial_symbols kdispatch_default_symbols kdispatch_blas_symbols)
add_test(NAME packaging.symbols COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/symbols.sh" "${CMAKE_NM}"
  $<TARGET_FILE:kdispatch_serial_symbols> $<TARGET_FILE:kdispatch_default_symbols>
  $<TARGET_FILE:kdispatch_blas_symbols>)
