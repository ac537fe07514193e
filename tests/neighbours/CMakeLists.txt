# kdispatch among other people's headers, libraries and flags. A test whose neighbour is not
# installed is left out, with a message.
if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" OR NOT KDISPATCH_WITH_TBB OR NOT KDISPATCH_WITH_BLAS)
  return()
endif()
find_package(nlohmann_json 3 QUIET)
find_package(Python3 3.11 QUIET COMPONENTS Interpreter)
find_path(KDISPATCH_QT_DIR QtCore/QObject PATH_SUFFIXES qt5)
find_path(KDISPATCH_GSL_DIR gsl/gsl_cblas.h)
find_path(KDISPATCH_X11_DIR X11/Xlibint.h)
find_path(KDISPATCH_CURSES_DIR term.h)
find_program(KDISPATCH_MINGW x86_64-w64-mingw32-g++)

# Sets `found` to whether all the named variables are true.
function(kdispatch_needs found test)
  set(${found} TRUE PARENT_SCOPE)
  foreach(variable IN LISTS ARGN)
    if(NOT ${variable})
      message(STATUS "neighbours.${test} is left out: no ${variable}")
      set(${found} FALSE PARENT_SCOPE)
    endif()
  endforeach()
endfunction()

include_directories("${PROJECT_SOURCE_DIR}/tests")
add_compile_options(-O0)
add_compile_definitions(KDISPATCH_ALLOW_UNOPTIMIZED)

# Header-only, with one vector target on x86, which halves the time to compile.
add_library(kdispatch_few_targets INTERFACE)
target_link_libraries(kdispatch_few_targets INTERFACE kdispatch::kdispatch)
target_compile_definitions(kdispatch_few_targets INTERFACE "HWY_DISABLED_TARGETS=(HWY_AVX3|HWY_SSE4)")

function(kdispatch_add_neighbour name source)
  add_executable(kdispatch_${name} ${source})
  target_link_libraries(kdispatch_${name} PRIVATE ${ARGN})
  add_dependencies(kdispatch_tests kdispatch_${name})
endfunction()

# Headers

set(includes "$<TARGET_PROPERTY:kdispatch_compiled,INTERFACE_INCLUDE_DIRECTORIES>")
function(kdispatch_test_macros name header)
  add_test(NAME neighbours.${name} COMMAND Python3::Interpreter
    "${CMAKE_CURRENT_SOURCE_DIR}/macros.py" ${header} ${ARGN} -- "${CMAKE_CXX_COMPILER}" -fPIC
    "-I$<JOIN:${includes},;-I>" "-I${CMAKE_CURRENT_SOURCE_DIR}" "-I${KDISPATCH_QT_DIR}"
    COMMAND_EXPAND_LISTS)
endfunction()

set(script Python3_FOUND nlohmann_json_FOUND)
kdispatch_needs(found foreign_macros ${script})
if(found)
  kdispatch_test_macros(foreign_macros foreign_macros.hpp)
endif()
kdispatch_needs(found windows_macros ${script} KDISPATCH_MINGW)
if(found)
  kdispatch_test_macros(windows_macros windows.h --their-compiler "${KDISPATCH_MINGW}")
endif()

kdispatch_needs(found system_macros ${script}
  KDISPATCH_QT_DIR KDISPATCH_GSL_DIR KDISPATCH_X11_DIR KDISPATCH_CURSES_DIR)
if(found)
  kdispatch_test_macros(system_macros system_headers.hpp)
  add_library(kdispatch_system_headers INTERFACE)
  target_include_directories(kdispatch_system_headers SYSTEM INTERFACE
    "${KDISPATCH_QT_DIR}" "${KDISPATCH_GSL_DIR}" "${KDISPATCH_X11_DIR}" "${KDISPATCH_CURSES_DIR}")
  target_compile_options(kdispatch_system_headers INTERFACE -fPIC)
  target_compile_definitions(kdispatch_system_headers INTERFACE QT_NO_VERSION_TAGGING)
  kdispatch_add_neighbour(after_them after_them.cpp kdispatch_few_targets kdispatch_system_headers)
  add_test(NAME neighbours.after_them COMMAND kdispatch_after_them)
  get_target_property(blas kdispatch::cblas INTERFACE_LINK_LIBRARIES)
  if(blas MATCHES "openblas[^/]*$" AND KDISPATCH_CBLAS_INCLUDE_DIR)
    kdispatch_add_neighbour(before_them before_them.cpp
      kdispatch::compiled nlohmann_json::nlohmann_json kdispatch_system_headers)
    add_test(NAME neighbours.before_them COMMAND kdispatch_before_them)
  endif()
endif()

# Each BLAS

add_library(kdispatch_any_blas OBJECT any_blas.cpp)
target_link_libraries(kdispatch_any_blas PRIVATE kdispatch_few_targets)
foreach(blas IN ITEMS openblas64 blis blis64)
  find_library(KDISPATCH_LIBRARY_${blas} ${blas})
  kdispatch_needs(found ${blas} KDISPATCH_LIBRARY_${blas})
  if(found)
    kdispatch_add_neighbour(on_${blas} $<TARGET_OBJECTS:kdispatch_any_blas>
      "${KDISPATCH_LIBRARY_${blas}}" hwy::hwy TBB::tbb)
    add_test(NAME neighbours.${blas} COMMAND kdispatch_on_${blas})
  endif()
endforeach()

# Highway

kdispatch_add_neighbour(highway_state highway_state.cpp kdispatch::compiled)
foreach(case IN ITEMS untouched all_disabled disabled_and_chosen chosen_by_hand wide_disabled)
  add_test(NAME neighbours.highway.${case} COMMAND kdispatch_highway_state ${case})
  set_tests_properties(neighbours.highway.${case} PROPERTIES ENVIRONMENT KDISPATCH_TARGET=)
endforeach()

# Plug-ins

add_library(kdispatch_plugin OBJECT plugin.cpp)
target_link_libraries(kdispatch_plugin PUBLIC kdispatch_few_targets)
set_target_properties(kdispatch_plugin PROPERTIES
  POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
kdispatch_add_neighbour(host host_test.cpp GTest::gtest_main ${CMAKE_DL_LIBS})
target_include_directories(kdispatch_host PRIVATE "${PROJECT_SOURCE_DIR}/include")
target_compile_features(kdispatch_host PRIVATE cxx_std_20)
set_target_properties(kdispatch_host PROPERTIES CXX_VISIBILITY_PRESET hidden)
# GCC's unique symbols would keep a plug-in loaded whatever we do.
file(CONFIGURE OUTPUT exports.map CONTENT "{ global: plugin; local: *; };\n")
foreach(copy IN ITEMS FIRST SECOND)
  string(TOLOWER kdispatch_${copy}_plugin module)
  add_library(${module} MODULE)
  target_link_libraries(${module} PRIVATE kdispatch_plugin)
  target_link_options(${module} PRIVATE
    "LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/exports.map")
  target_compile_definitions(kdispatch_host PRIVATE ${copy}_PLUGIN="$<TARGET_FILE:${module}>")
  add_dependencies(kdispatch_host ${module})
endforeach()
include(GoogleTest)
gtest_add_tests(TARGET kdispatch_host TEST_PREFIX neighbours.)

# No exceptions

kdispatch_needs(found no_exceptions nlohmann_json_FOUND)
if(found)
  kdispatch_add_neighbour(no_exceptions no_exceptions_test.cpp
    kdispatch_few_targets nlohmann_json::nlohmann_json GTest::gtest_main)
  target_compile_options(kdispatch_no_exceptions PRIVATE -fno-exceptions -fno-rtti)
  add_test(NAME neighbours.no_exceptions COMMAND kdispatch_no_exceptions)
endif()
