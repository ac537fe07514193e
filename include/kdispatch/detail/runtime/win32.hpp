// Declares the few functions of kernel32 that the library uses. Including windows.h would fill the
// user's file with macros. So the functions have other names here, which `asm` labels bind to the
// real symbols, and they cannot clash with windows.h in either order of inclusion.
#pragma once

#include <cstdint>

#include "kdispatch/base/compilers.hpp"

namespace kdispatch::detail::win32 {

using Handle = void*;
using Dword = std::uint32_t;

/// SYSTEM_LOGICAL_PROCESSOR_INFORMATION, as it is filled for a cache.
struct ProcessorRecord {
  static constexpr Dword of_a_cache = 2;
  static constexpr Dword for_instructions = 1;

  std::uint64_t cpus;
  Dword relation;
  alignas(8) std::uint8_t level;
  std::uint8_t ways;
  std::uint16_t line_bytes;
  Dword bytes;
  Dword type;
};

#ifdef _WIN64
Dword last_error() asm("GetLastError");
void pause_for(Dword milliseconds) asm("Sleep");
int close_handle(Handle) asm("CloseHandle");

Handle current_process() asm("GetCurrentProcess");
Dword process_id() asm("GetCurrentProcessId");
int module_handle(Dword flags, const void* address, Handle* found) asm("GetModuleHandleExW");
int affinity_of(Handle, std::uint64_t* allowed, std::uint64_t* all) asm("GetProcessAffinityMask");
Dword cpus_in_group(std::uint16_t group) asm("GetActiveProcessorCount");
int processor_records(ProcessorRecord*, Dword* bytes) asm("GetLogicalProcessorInformation");

Dword tls_alloc() asm("TlsAlloc");
void* tls_get(Dword cell) asm("TlsGetValue");
int tls_set(Dword cell, void* value) asm("TlsSetValue");

Handle open_mutex(void* security, int owned, const wchar_t* name) asm("CreateMutexW");
Dword wait_for(Handle, Dword milliseconds) asm("WaitForSingleObject");
int release_mutex(Handle) asm("ReleaseMutex");

Handle open_file(const wchar_t* path, Dword access, Dword sharing, void* security,
                 Dword disposition, Dword flags, Handle model) asm("CreateFileW");
int read_from(Handle, void* to, Dword bytes, Dword* done, void* overlapped) asm("ReadFile");
int write_to(Handle, const void* from, Dword bytes, Dword* done, void* overlapped) asm("WriteFile");
int flush_file(Handle) asm("FlushFileBuffers");
int size_of_file(Handle, std::int64_t* bytes) asm("GetFileSizeEx");
int move_file(const wchar_t* from, const wchar_t* to, Dword flags) asm("MoveFileExW");
#endif

}  // namespace kdispatch::detail::win32
