# Finds what kdispatch needs, for its own build and for find_package(kdispatch).

include("${CMAKE_CURRENT_LIST_DIR}/cblas.cmake")

# Finds Highway, and oneTBB and a BLAS if they are wanted. Sets `error_variable` to what is missing
# and how to get it, or to nothing.
function(kdispatch_find_dependencies error_variable with_tbb with_blas)
  set(errors "")
  set(elsewhere "If it is installed outside the system's folders, add its prefix to CMAKE_PREFIX_PATH.")

  find_package(hwy 1.0.3 CONFIG QUIET)
  if(NOT hwy_FOUND)
    string(APPEND errors "kdispatch needs Highway 1.0.3 or later. Install libhwy-dev (Debian, Ubuntu), "
      "highway (Homebrew, vcpkg) or libhwy (conda-forge). ${elsewhere}\n")
  endif()

  if(with_tbb)
    find_package(TBB 2021.8 CONFIG QUIET COMPONENTS tbb)
    if(NOT TBB_FOUND)
      string(APPEND errors "kdispatch needs oneTBB 2021.8 or later. Install libtbb-dev (Debian, Ubuntu), "
        "tbb (Homebrew, vcpkg) or tbb-devel (conda-forge). ${elsewhere} "
        "To go without, configure kdispatch with KDISPATCH_WITH_TBB=OFF.\n")
    endif()
  endif()

  if(with_blas)
    kdispatch_find_cblas(cblas_error)
    if(cblas_error)
      string(APPEND errors "${cblas_error} To go without, configure kdispatch with KDISPATCH_WITH_BLAS=OFF.\n")
    endif()
  endif()
  set(${error_variable} "${errors}" PARENT_SCOPE)
endfunction()
