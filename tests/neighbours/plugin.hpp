// What a plug-in offers its host, under the symbol `plugin`.
#pragma once

#include <memory>

namespace neighbours {

/// Each test returns whether its results were right.
struct Plugin {
  int (*threads)();
  bool (*serial)();
  bool (*on_threads)();
  bool (*on_blas)();
  bool (*has_vectors)();
  std::shared_ptr<void> (*pack)();
  bool (*use_packed)(const void* packed, int rows);
  bool (*use_filter)(const void* packed);
  void (*bad_call)();
};

}  // namespace neighbours
