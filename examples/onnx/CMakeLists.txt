# The plug-in needs only the headers of ONNX Runtime, of version 1.24 or later.
find_path(KDISPATCH_ONNXRUNTIME_INCLUDE_DIR onnxruntime_ep_c_api.h REQUIRED
  PATH_SUFFIXES onnxruntime onnxruntime/core/session
  DOC "The folder of onnxruntime_cxx_api.h")

add_library(kdispatch_onnxruntime MODULE plugin.cpp)
target_include_directories(kdispatch_onnxruntime PRIVATE ..)
target_include_directories(kdispatch_onnxruntime SYSTEM PRIVATE "${KDISPATCH_ONNXRUNTIME_INCLUDE_DIR}")
target_link_libraries(kdispatch_onnxruntime PRIVATE kdispatch::compiled)
# The kernels are in kdispatch::compiled, so -O3 would only make this slower to build.
target_compile_options(kdispatch_onnxruntime PRIVATE
  $<$<AND:$<CONFIG:Release>,$<CXX_COMPILER_ID:GNU,Clang,AppleClang>>:-O2>)
set_target_properties(kdispatch_onnxruntime PROPERTIES CXX_VISIBILITY_PRESET hidden)
if(LINUX)
  # Any further export could clash with another copy of kdispatch, or keep the library loaded.
  target_link_options(kdispatch_onnxruntime PRIVATE
    "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
endif()

if(KDISPATCH_INSTALL)
  install(TARGETS kdispatch_onnxruntime LIBRARY DESTINATION "${CMAKE_INSTALL_LIBDIR}")
endif()
