find_package(nlohmann_json 3 REQUIRED)

# Link this to include the models and their readers: "minilm/minilm.hpp", "support/safetensors.hpp".
add_library(kdispatch_example_support INTERFACE)
target_include_directories(kdispatch_example_support INTERFACE "${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(kdispatch_example_support INTERFACE
  kdispatch::compiled nlohmann_json::nlohmann_json)

# A program that links this ends when the Python process that runs it does.
find_package(Threads REQUIRED)
add_library(kdispatch_end_with_reader OBJECT support/end_with_reader.cpp)
target_compile_features(kdispatch_end_with_reader PRIVATE cxx_std_20)
target_link_libraries(kdispatch_end_with_reader PUBLIC Threads::Threads)

add_custom_target(kdispatch_examples)

# `./run example NAME` builds kdispatch_NAME, and runs it through NAME/cli.py if there is one.
function(kdispatch_add_example name source)
  add_executable(kdispatch_${name} ${source})
  target_link_libraries(kdispatch_${name} PRIVATE kdispatch_example_support)
  if(EXISTS "${CMAKE_CURRENT_SOURCE_DIR}/${name}/cli.py")
    target_link_libraries(kdispatch_${name} PRIVATE kdispatch_end_with_reader)
  endif()
  add_dependencies(kdispatch_examples kdispatch_${name})
endfunction()

kdispatch_add_example(classify classify/main.cpp)
kdispatch_add_example(generate generate/main.cpp)
kdispatch_add_example(minilm minilm/main.cpp)
kdispatch_add_example(splat splat/main.cpp)
kdispatch_add_example(transcribe transcribe/main.cpp)
if(KDISPATCH_WITH_BLAS AND (KDISPATCH_CBLAS_INCLUDE_DIR OR APPLE))
  # The demo calls only two ops. Header-only, it builds much sooner than all of kdispatch::compiled.
  add_executable(kdispatch_demo demo.cpp)
  target_link_libraries(kdispatch_demo PRIVATE kdispatch::kdispatch)
  target_compile_options(kdispatch_demo PRIVATE $<$<CXX_COMPILER_ID:GNU,Clang,AppleClang>:-O2>)
  add_dependencies(kdispatch_examples kdispatch_demo)
endif()
find_package(Eigen3 QUIET NO_MODULE)
if(Eigen3_FOUND)
  kdispatch_add_example(interop interop/main.cpp)
  target_link_libraries(kdispatch_interop PRIVATE Eigen3::Eigen)
endif()

# These examples check their own results.
if(KDISPATCH_BUILD_TESTS)
  add_test(NAME examples.splat COMMAND kdispatch_splat)
  if(Eigen3_FOUND)
    add_test(NAME examples.interop COMMAND kdispatch_interop)
  endif()
endif()
