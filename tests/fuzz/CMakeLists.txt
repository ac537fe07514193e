# fuzz.sh builds the fuzzers, with Clang. This puts their sources in the compile database.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(kdispatch_fuzz_sources OBJECT EXCLUDE_FROM_ALL ${sources})
target_include_directories(kdispatch_fuzz_sources PRIVATE "${PROJECT_SOURCE_DIR}/tests")
target_compile_definitions(kdispatch_fuzz_sources PRIVATE FUZZ_TESTS="${PROJECT_SOURCE_DIR}/tests")
target_link_libraries(kdispatch_fuzz_sources PRIVATE
  kdispatch_example_support kdispatch_tune_formats)
kdispatch_compile_together(kdispatch_fuzz_sources)
