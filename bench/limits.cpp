// What the machine can do at most: multiply-adds a second, and bytes read a second from memory.
#include <sys/mman.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <thread>
#include <vector>

#include "harness/measure.hpp"

namespace bench {
namespace {

// Chains must outnumber latency times issue width, and still fit in the registers.
#if defined(__AVX512F__)
constexpr int vector_bytes = 64, chains = 24;
#elif defined(__AVX__)
constexpr int vector_bytes = 32, chains = 12;
#elif defined(__aarch64__)
constexpr int vector_bytes = 16, chains = 24;
#else
constexpr int vector_bytes = 16, chains = 12;
#endif

constexpr Index line_bytes = 64;

template <class T>
using Vector [[gnu::vector_size(vector_bytes)]] = T;

// Makes the compiler forget what it knows of a value, and keep the code that computed it.
template <class T>
void hide(T& value) {
  asm volatile("" : "+m"(value));
}

// The best wall time of `work(thread)` running on all the threads at once. Between repetitions the
// threads spin, as waking a core can take longer than the work.
template <class Work>
double best_seconds(int threads, double estimate, double seconds, Work work) {
  std::atomic<Index> asked = 0, finished = 0;  // calls of each thread, and of all the others
  std::atomic<bool> stop = false;
  const auto follow = [&](int thread) {
    for (Index made = 0; !stop;) {
      for (; made < asked; ++made, ++finished) work(thread);
    }
  };
  std::vector<std::thread> others;
  for (int thread = 1; thread < threads; ++thread) others.emplace_back(follow, thread);
  const auto calls = [&](Index count) {
    asked += count;
    for (Index i = 0; i < count; ++i) work(0);
    while (finished < asked * (threads - 1)) std::this_thread::yield();
  };
  const double best = time_calls(calls, estimate, seconds);
  stop = true;
  for (std::thread& other : others) other.join();
  return best;
}

template <class T>
void multiply_add(Index steps) {
  T half = 0.5;
  hide(half);
  const Vector<T> factor = Vector<T>{} + half;
  Vector<T> sums[chains];
  for (int chain = 0; chain < chains; ++chain) sums[chain] = factor * T(chain);
  for (Index step = 0; step < steps; ++step) {
#pragma GCC unroll 24
    for (int chain = 0; chain < chains; ++chain) sums[chain] = sums[chain] * factor + factor;
  }
  Vector<T> total{};
  for (int chain = 0; chain < chains; ++chain) total += sums[chain];
  hide(total);
}

template <class T>
void measure_peak(const Case& spec) {
  constexpr Index steps = 500'000;
  constexpr Index lanes = vector_bytes / sizeof(T);
  const double flops = 2.0 * steps * chains * lanes * spec.threads();
  for (int attempt = 0; attempt < 12; ++attempt) {
    const double best =
        best_seconds(spec.threads(), 1e-3, 0.016, [](int) { multiply_add<T>(steps); });
    spec.report_rate(std::to_string(chains) + " chains", flops / best);
  }
}

enum class Prefetch { None, Near, Far, ToOuterCache, NonTemporal };
constexpr std::array prefetch_names{"no", "near", "far", "outer-cache", "non-temporal"};
constexpr Index farthest_prefetch = 2048;

// Reads `streams` equal parts of the bytes side by side, a cache line at a time.
template <Prefetch prefetch>
void read(const char* bytes, Index size, Index streams) {
  // An odd number of lines apart, so that the streams fall in different cache sets.
  const Index part = ((size / streams / line_bytes - 1) | 1) * line_bytes;
  Vector<std::uint64_t> bits{};
  for (Index offset = 0; offset < part; offset += line_bytes) {
    for (Index stream = 0; stream < streams; ++stream) {
      const char* line = bytes + stream * part + offset;
      if (prefetch == Prefetch::Near) __builtin_prefetch(line + 512, 0, 3);
      if (prefetch == Prefetch::Far) __builtin_prefetch(line + farthest_prefetch, 0, 3);
      if (prefetch == Prefetch::ToOuterCache) __builtin_prefetch(line + farthest_prefetch, 0, 2);
      if (prefetch == Prefetch::NonTemporal) __builtin_prefetch(line + 1024, 0, 0);
      for (Index at = 0; at < line_bytes; at += vector_bytes) {
        Vector<std::uint64_t> loaded;
        std::memcpy(&loaded, line + at, vector_bytes);
        bits ^= loaded;
      }
    }
  }
  hide(bits);
}

template <Prefetch prefetch>
void measure_reads(const Case& spec, const char* bytes, Index size) {
  const Index share = size / spec.threads() / line_bytes * line_bytes;
  for (const Index streams : {1, 2, 4, 8, 16}) {
    constexpr int passes = 5;
    const double best = best_seconds(spec.threads(), 1, passes, [&](int thread) {
      read<prefetch>(bytes + thread * share, share, streams);
    });
    spec.report_rate(std::to_string(streams) + " streams, " +
                         prefetch_names[static_cast<int>(prefetch)] + " prefetch",
                     static_cast<double>(share * spec.threads()) / best);
  }
}

void measure_bandwidth(const Case& spec) {
  // A library may put its packed weights on huge pages, so the limit gets them too.
  constexpr Index huge_page = 2 << 20;
  const Index size = spec.integer("bytes");
  const Index allocated = ((size + farthest_prefetch) / huge_page + 1) * huge_page;
  const std::unique_ptr<char, decltype(&std::free)> bytes(
      static_cast<char*>(std::aligned_alloc(huge_page, allocated)), &std::free);
  if (!bytes) throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
  madvise(bytes.get(), allocated, MADV_HUGEPAGE);
#endif
  std::memset(bytes.get(), 1, allocated);
  measure_reads<Prefetch::None>(spec, bytes.get(), size);
  measure_reads<Prefetch::Near>(spec, bytes.get(), size);
  measure_reads<Prefetch::Far>(spec, bytes.get(), size);
  measure_reads<Prefetch::ToOuterCache>(spec, bytes.get(), size);
  measure_reads<Prefetch::NonTemporal>(spec, bytes.get(), size);
}

void run(const Case& spec) {
  const std::string& limit = spec.text("case");
  if (limit == "f32") measure_peak<float>(spec);
  if (limit == "f64") measure_peak<double>(spec);
  if (limit == "bandwidth") measure_bandwidth(spec);
}

}  // namespace
}  // namespace bench

int main() {
  return bench::serve(std::to_string(bench::vector_bytes * 8) + "-bit vectors", bench::run);
}
