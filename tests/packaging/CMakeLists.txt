# These tests use kdispatch from outside, the way its users do.

function(kdispatch_add_packaging_test name)
  add_test(NAME packaging.${name} COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/consume.sh"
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
  set_tests_properties(packaging.${name} PROPERTIES ENVIRONMENT_MODIFICATION "${environment}")
endfunction()

kdispatch_add_packaging_test(find_package)
kdispatch_add_packaging_test(subproject_without_blas)
find_package(PkgConfig QUIET)
if(PKG_CONFIG_FOUND)
  kdispatch_add_packaging_test(pkg_config)
endif()

# Never built: it puts the outside project's sources in the compile database, for the linter.
add_library(kdispatch_consumer_sources OBJECT EXCLUDE_FROM_ALL consumer/main.cpp consumer/layer.cpp)
target_link_libraries(kdispatch_consumer_sources PRIVATE kdispatch::compiled)

if(NOT KDISPATCH_WITH_BLAS)
  return()
endif()

if(NOT BLA_VENDOR OR BLA_VENDOR STREQUAL "OpenBLAS")
  kdispatch_add_packaging_test(compiler_line)
endif()

# One program, built with a dispatcher fixed to serial Simd and, as a control, with the default.
foreach(dispatcher serial default)
  set(program kdispatch_${dispatcher}_symbols)
  add_executable(${program} symbols.cpp)
  target_link_libraries(${program} PRIVATE kdispatch::kdispatch)
  target_compile_options(${program} PRIVATE -O2)
  add_dependencies(kdispatch_tests ${program})
endforeach()
target_compile_definitions(kdispatch_serial_symbols PRIVATE SERIAL_SIMD)
add_test(NAME packaging.symbols COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/symbols.sh" "${CMAKE_NM}"
  $<TARGET_FILE:kdispatch_serial_symbols> $<TARGET_FILE:kdispatch_default_symbols>)
