# Defines the static library behind kdispatch::compiled from the sources in `source_dir`.
# It is built only when something links it.
function(kdispatch_add_compiled_library source_dir)
  file(GLOB sources CONFIGURE_DEPENDS "${source_dir}/*.cpp")
  add_library(kdispatch_compiled STATIC EXCLUDE_FROM_ALL ${sources})
  target_link_libraries(kdispatch_compiled PUBLIC kdispatch::kdispatch)
  target_compile_definitions(kdispatch_compiled PUBLIC KDISPATCH_SEPARATE_COMPILATION)
  # Unoptimised kernels are too slow even for a debug build.
  target_compile_options(kdispatch_compiled PRIVATE
    $<$<CXX_COMPILER_ID:GNU,Clang,AppleClang>:$<$<BOOL:${MSVC}>:/clang:>-O3>)
  # Highway's foreach_target.h works once in a translation unit, which rules out a unity build.
  set_target_properties(kdispatch_compiled PROPERTIES POSITION_INDEPENDENT_CODE ON UNITY_BUILD OFF)
endfunction()
