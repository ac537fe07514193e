# The peers are a project of their own, so that their libraries never meet kdispatch's.
# run.py --peers installs them under PEERS and builds this.
cmake_minimum_required(VERSION 3.25)
project(kdispatch_peers LANGUAGES CXX)

set(PEERS "" CACHE PATH "The folder that holds the installed peers")
set(IK_LLAMA "" CACHE PATH "A CMake build folder of ik_llama.cpp, with shared libraries")
find_package(OpenMP REQUIRED)
add_subdirectory(../harness harness)

# add_peer_library(NAME PREFIX INCLUDE_DIR [FILE...]) makes peer::NAME from an installed prefix.
function(add_peer_library name prefix include_dir)
  add_library(peer::${name} INTERFACE IMPORTED)
  target_include_directories(peer::${name} INTERFACE "${prefix}/${include_dir}")
  list(TRANSFORM ARGN PREPEND "${prefix}/lib/")
  target_link_libraries(peer::${name} INTERFACE ${ARGN})
  # The prefix's C++ and OpenMP runtimes are newer than the compiler's, and are found at run time.
  target_link_options(peer::${name} INTERFACE "LINKER:-rpath,${prefix}/lib"
                      LINKER:--disable-new-dtags LINKER:--allow-shlib-undefined)
endfunction()

add_peer_library(openblas "${PEERS}/libraries" include libopenblas.so)
add_peer_library(mkl "${PEERS}/mkl" include libmkl_rt.so)
add_peer_library(onednn "${PEERS}/libraries" include libdnnl.so)
add_peer_library(eigen "${PEERS}/libraries" include/eigen3)
add_peer_library(libxsmm "${PEERS}/libraries" include libxsmm.so)
add_peer_library(pytorch "${PEERS}/frameworks" include libtorch_cpu.so libc10.so)

# PyPI has the current ONNX Runtime but no headers. Its C interface is stable, so conda-forge's do.
add_library(peer::onnxruntime INTERFACE IMPORTED)
target_include_directories(peer::onnxruntime INTERFACE
                           "${PEERS}/frameworks/include/onnxruntime/core/session")
target_link_libraries(peer::onnxruntime INTERFACE
                      "${PEERS}/wheels/onnxruntime/capi/libonnxruntime.so.1")

add_contestant(openblas openblas.cpp peer::openblas)
add_contestant(mkl mkl.cpp peer::mkl)
add_contestant(onednn onednn.cpp peer::onednn)
add_contestant(onednn_precision onednn_precision.cpp peer::onednn)
add_contestant(onednn_images onednn_images.cpp peer::onednn)
add_native_contestant(eigen eigen.cpp peer::eigen OpenMP::OpenMP_CXX)
add_contestant(libxsmm libxsmm.cpp peer::libxsmm OpenMP::OpenMP_CXX)
add_contestant(pytorch pytorch.cpp peer::pytorch)
add_contestant(onnxruntime onnxruntime.cpp peer::onnxruntime)
add_contestant(onnxruntime_images onnxruntime_images.cpp peer::onnxruntime)
add_contestant(onnxruntime_models onnxruntime_models.cpp peer::onnxruntime)

# It takes minutes to install, so only the suites that need it do.
if(EXISTS "${PEERS}/llama.cpp/include")
  add_peer_library(llama "${PEERS}/llama.cpp" include libllama.so libggml.so libggml-base.so)
  add_contestant(llama_cpp llama_cpp.cpp peer::llama)
  add_contestant(ggml ggml.cpp peer::llama)
endif()

if(IK_LLAMA)
  load_cache("${IK_LLAMA}" READ_WITH_PREFIX ik_ CMAKE_HOME_DIRECTORY)
  add_library(peer::ik_llama INTERFACE IMPORTED)
  target_include_directories(peer::ik_llama INTERFACE "${ik_CMAKE_HOME_DIRECTORY}/include"
                             "${ik_CMAKE_HOME_DIRECTORY}/ggml/include")
  target_link_libraries(peer::ik_llama INTERFACE "${IK_LLAMA}/src/libllama.so"
                        "${IK_LLAMA}/ggml/src/libggml.so")
  add_contestant(ik_llama ik_llama.cpp peer::ik_llama)
endif()

# Whisper's engines come as Python packages. Built from source, one does not find its libraries.
foreach(engine IN ITEMS ctranslate2 ctranslate2_mkl whisper_cpp)
  file(GENERATE OUTPUT "bench/bench_${engine}" CONTENT "#!/bin/sh
export PYTHONPATH='${PROJECT_SOURCE_DIR}/..'
export LD_LIBRARY_PATH=\"$(echo '${PEERS}'/speech/lib/python*/site-packages)\"
exec '${PEERS}/speech/bin/python' -m peers.speech ${engine}
" FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
  add_custom_target(bench_${engine})
endforeach()

# Where the system's glibc is too old for libxsmm, run.py installs a newer one for that program.
set(glibc "${PEERS}/glibc/x86_64-conda-linux-gnu/sysroot/lib64")
if(EXISTS "${glibc}")
  target_link_options(bench_libxsmm PRIVATE "LINKER:-rpath,${glibc}"
                      "LINKER:--dynamic-linker,${glibc}/ld-linux-x86-64.so.2")
endif()
