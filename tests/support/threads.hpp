#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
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

/// A pool. Body i runs on thread i, and none on the caller's. After its start it allocates nothing.
class Threads {
 public:
  explicit Threads(int count = 3) {
    threads_.reserve(count);
    for (int i = 0; i < count; ++i) threads_.emplace_back([this, i] { serve(i); });
  }
  ~Threads() {
    post(stop, {});
    for (std::thread& thread : threads_) thread.join();
  }

  int threads() const { return static_cast<int>(threads_.size()); }

  template <class Body>
  void run(int count, const Body& body) {
    post(count, std::cref(body));
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return finished_ == count; });
  }

 private:
  static constexpr int stop = -1;

  void post(int count, std::function<void(int)> body) {
    const std::lock_guard lock(mutex_);
    body_ = std::move(body);
    count_ = count;
    finished_ = 0;
    ++round_;
    changed_.notify_all();
  }

  void serve(int index) {
    std::unique_lock lock(mutex_);
    for (int seen = 0;;) {
      changed_.wait(lock, [&] { return round_ != seen; });
      seen = round_;
      if (count_ == stop) return;
      if (index >= count_) continue;
      lock.unlock();
      body_(index);
      lock.lock();
      if (++finished_ == count_) changed_.notify_all();
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::function<void(int)> body_;
  int count_ = 0;
  int finished_ = 0;
  int round_ = 0;
  std::vector<std::thread> threads_;
};

}  // namespace support
