/// @file
/// The release that these headers belong to. CMakeLists.txt reads the version from this file.
#pragma once

/// The first number of the version, as in MAJOR.MINOR.PATCH.
#define KDISPATCH_VERSION_MAJOR 0
/// The second number of the version. It grows when a release adds features.
#define KDISPATCH_VERSION_MINOR 2
/// The third number of the version. It grows when a release only mends faults.
#define KDISPATCH_VERSION_PATCH 0
