// Keeps a plug-in that has used oneTBB or a BLAS from being unloaded. Their threads outlive a call,
// and one may still be running the plug-in's code when the call returns. Unloading the plug-in, and
// those libraries with it, would unmap code that is in use.
#pragma once

#include <atomic>

#if defined(_WIN32)
#include "kdispatch/detail/runtime/win32.hpp"
#elif __has_include(<dlfcn.h>)
#include <dlfcn.h>
#endif

// Before glibc 2.34 these are in libdl. oneTBB loads it, but the program need not link it.
#if defined(__GLIBC__) && __GLIBC__ == 2 && __GLIBC_MINOR__ < 34
#define KDISPATCH_WEAK_LIBDL
#pragma weak dladdr
#pragma weak dlopen
#pragma weak dlerror
#endif

namespace kdispatch::detail {

#if defined(_WIN32)
inline void pin_module_of(const void* address) {
  constexpr win32::Dword pin = 1;
  constexpr win32::Dword from_address = 4;
  win32::Handle handle = nullptr;
  win32::module_handle(pin | from_address, address, &handle);
}
#elif defined(RTLD_NODELETE) && defined(RTLD_NOLOAD)
[[gnu::cold, gnu::noinline]] inline void pin_module_of(const void* address) {
#ifdef KDISPATCH_WEAK_LIBDL
  if (dladdr == nullptr) return;
#endif
  Dl_info found;
  if (dladdr(address, &found) == 0) return;
  // This may fail for the main program, which stays in any case.
  if (dlopen(found.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE) == nullptr) dlerror();
}
#else
inline void pin_module_of(const void* /*address*/) {}
#endif

/// Keeps the caller's shared object, and so the libraries that it links, loaded until the process
/// exits. The symbol is hidden so that each shared object has its own copy.
#ifndef _WIN32
[[gnu::visibility("hidden")]]
#endif
inline void
stay_loaded() {
  // Not a guarded static: waiting for one while holding the loader's lock could deadlock.
  static std::atomic<bool> pinned{false};
  if (!pinned.load(std::memory_order_relaxed) && !pinned.exchange(true)) pin_module_of(&pinned);
}

}  // namespace kdispatch::detail

#undef KDISPATCH_WEAK_LIBDL
