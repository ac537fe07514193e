#pragma once

#include <functional>
#include <thread>
#include <vector>

namespace support {

/// Calls `body(thread)` on `count` new threads at once, and waits for them.
inline void on_threads(int count, const std::function<void(int)>& body) {
  std::vector<std::thread> threads;
  threads.reserve(count);
  for (int thread = 0; thread < count; ++thread) threads.emplace_back(body, thread);
  for (std::thread& thread : threads) thread.join();
}

}  // namespace support
