# Settings for kdispatch's own build. A project that embeds it gets none of them.

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The type of build" FORCE)
endif()

# Naming the standard puts it in the compile database even where it is the compiler's default.
if(NOT DEFINED CMAKE_CXX_STANDARD)
  set(CMAKE_CXX_STANDARD 20)
endif()
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# Nothing that is installed has to be built.
set(CMAKE_SKIP_INSTALL_ALL_DEPENDENCY ON)

# To clang-cl, -Wall means every warning that there is.
if(MSVC)
  add_compile_options(/W4)
else()
  add_compile_options("$<$<CXX_COMPILER_ID:GNU,Clang,AppleClang>:-Wall;-Wextra>")
endif()
