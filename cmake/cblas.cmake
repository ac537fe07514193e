# Defines the target kdispatch::cblas: the BLAS that BLA_VENDOR names (OpenBLAS by default), with
# the folder of its cblas.h. Sets `error_variable` to what is missing, or to nothing.
function(kdispatch_find_cblas error_variable)
  set(${error_variable} "" PARENT_SCOPE)
  if(TARGET kdispatch::cblas)
    return()
  endif()

  if(NOT BLA_VENDOR AND "$ENV{BLA_VENDOR}" STREQUAL "")
    set(BLA_VENDOR OpenBLAS)
  endif()
  find_package(BLAS QUIET)
  if(NOT BLAS_FOUND)
    set(${error_variable}
      "kdispatch found no BLAS (${BLA_VENDOR}). Install OpenBLAS, or name another in BLA_VENDOR."
      PARENT_SCOPE)
    return()
  endif()

  # Look beside the library first, so that the header and the library are of one release.
  set(hints "")
  if(BLAS_LIBRARIES)
    list(GET BLAS_LIBRARIES 0 library)
    cmake_path(GET library PARENT_PATH library_dir)
    set(hints "${library_dir}/../include")
  endif()
  find_path(KDISPATCH_CBLAS_INCLUDE_DIR cblas.h HINTS ${hints} PATH_SUFFIXES openblas
    DOC "The folder that holds cblas.h")
  mark_as_advanced(KDISPATCH_CBLAS_INCLUDE_DIR)
  if(NOT KDISPATCH_CBLAS_INCLUDE_DIR)
    set(${error_variable}
      "kdispatch found no cblas.h. Name its folder in KDISPATCH_CBLAS_INCLUDE_DIR." PARENT_SCOPE)
    return()
  endif()

  add_library(kdispatch::cblas INTERFACE IMPORTED)
  target_include_directories(kdispatch::cblas INTERFACE "${KDISPATCH_CBLAS_INCLUDE_DIR}")
  target_link_libraries(kdispatch::cblas INTERFACE ${BLAS_LINKER_FLAGS} ${BLAS_LIBRARIES})
  # The system's cblas.h may be OpenBLAS's even so, and declare calls that this library lacks.
  if(NOT BLAS_LIBRARIES MATCHES "openblas[^/]*$")
    target_compile_definitions(kdispatch::cblas INTERFACE KDISPATCH_GENERIC_CBLAS)
  endif()
endfunction()
