// A thread-local object that is safe to ask for while its thread shuts down. Each thread keeps its
// scratch in one, and a user's destructor may call the library after that scratch has been freed.
#pragma once

#if defined(__MINGW32__) && !defined(__clang__)
#include "kdispatch/detail/runtime/win32.hpp"
#endif

namespace kdispatch::detail {

/// Returns the calling thread's own `T`, which is destroyed when the thread exits. After that, as
/// in a later static or thread-local destructor, it returns null.
template <class T>
T* per_thread() {
#if defined(__MINGW32__) && !defined(__clang__)
  // MinGW's GCC frees thread-local variables before it runs their destructors. So the object is on
  // the heap, its address is in a Windows TLS slot, and `Owner` has no members to read.
  static const win32::Dword tls_index = win32::tls_alloc();
  static char destroyed;
  struct Owner {
    ~Owner() {
      T* const own = static_cast<T*>(win32::tls_get(tls_index));
      win32::tls_set(tls_index, &destroyed);
      delete own;
    }
  };
  if (tls_index == ~win32::Dword{0}) return nullptr;  // the process has no TLS slot left
  void* own = win32::tls_get(tls_index);
  if (own == nullptr) {
    own = new T;
    win32::tls_set(tls_index, own);
    thread_local const Owner owner;
  }
  return own != &destroyed ? static_cast<T*>(own) : nullptr;
#else
  thread_local bool destroyed = false;
  struct Own : T {
    ~Own() { destroyed = true; }
  };
  if (destroyed) return nullptr;
  thread_local Own own;
  return &own;
#endif
}

}  // namespace kdispatch::detail
