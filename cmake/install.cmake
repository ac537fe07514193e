# Installs the headers, the CMake package and the pkg-config file. All are text and name each other
# by relative paths, so they go under share/ and the tree can be moved.

include(CMakePackageConfigHelpers)

set(package_dir "${CMAKE_INSTALL_DATADIR}/cmake/kdispatch")

install(DIRECTORY include/kdispatch TYPE INCLUDE)
install(FILES LICENSE DESTINATION "${CMAKE_INSTALL_DATADIR}/doc/kdispatch")
install(TARGETS kdispatch EXPORT kdispatch-targets)
install(EXPORT kdispatch-targets NAMESPACE kdispatch:: DESTINATION "${package_dir}")
install(DIRECTORY cmake/compiled DESTINATION "${package_dir}")

configure_file(cmake/kdispatch-config.cmake.in package/kdispatch-config.cmake @ONLY)
write_basic_package_version_file(package/kdispatch-config-version.cmake
  COMPATIBILITY SameMajorVersion ARCH_INDEPENDENT)
install(FILES
  cmake/cblas.cmake
  cmake/compiled.cmake
  cmake/dependencies.cmake
  "${PROJECT_BINARY_DIR}/package/kdispatch-config.cmake"
  "${PROJECT_BINARY_DIR}/package/kdispatch-config-version.cmake"
  DESTINATION "${package_dir}")

function(kdispatch_install_pkg_config)
  cmake_path(RELATIVE_PATH CMAKE_INSTALL_PREFIX
    BASE_DIRECTORY "${CMAKE_INSTALL_FULL_DATADIR}/pkgconfig" OUTPUT_VARIABLE pc_to_prefix)
  cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_INCLUDEDIR
    BASE_DIRECTORY "${CMAKE_INSTALL_PREFIX}" OUTPUT_VARIABLE prefix_to_include)

  set(pc_requires "libhwy >= 1.0.3")
  set(pc_cflags "")
  set(pc_libs "")
  if(KDISPATCH_WITH_TBB)
    string(APPEND pc_requires ", tbb >= 2021.8")
  else()
    string(APPEND pc_cflags " -DKDISPATCH_WITH_TBB=0")
  endif()
  if(KDISPATCH_WITH_BLAS)
    get_target_property(blas_libraries kdispatch::cblas INTERFACE_LINK_LIBRARIES)
    if(blas_libraries MATCHES "openblas[^/]*$" AND NOT blas_libraries MATCHES "openblas_?64[^/]*$")
      string(APPEND pc_requires ", openblas")
    else()
      if(KDISPATCH_CBLAS_INCLUDE_DIR)
        string(APPEND pc_cflags " -I${KDISPATCH_CBLAS_INCLUDE_DIR}")
      endif()
      if(NOT blas_libraries MATCHES "openblas[^/]*$")
        string(APPEND pc_cflags " -DKDISPATCH_GENERIC_CBLAS")
      endif()
      # CMake names a framework by its folder, which a linker does not take.
      list(TRANSFORM blas_libraries REPLACE "^.*/([^/]+)\\.framework$" "-framework \\1")
      list(JOIN blas_libraries " " pc_libs)
    endif()
  else()
    string(APPEND pc_cflags " -DKDISPATCH_WITH_BLAS=0")
  endif()

  configure_file(cmake/kdispatch.pc.in package/kdispatch.pc @ONLY)
  install(FILES "${PROJECT_BINARY_DIR}/package/kdispatch.pc"
    DESTINATION "${CMAKE_INSTALL_DATADIR}/pkgconfig")
endfunction()
kdispatch_install_pkg_config()

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_FILE_NAME "kdispatch-${PROJECT_VERSION}")
  set(CPACK_RESOURCE_FILE_LICENSE "${PROJECT_SOURCE_DIR}/LICENSE")
  include(CPack)
endif()
