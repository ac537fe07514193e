// The scratch that large calls take, and whether they take it only once.
#pragma once

#include <kdispatch/kdispatch.hpp>
#include <string>
#include <thread>

#include "knobs/allocations.hpp"
#include "knobs/product.hpp"

namespace bench {

template <class Call>
void print_scratch(const std::string& name, const Call& call) {
  for (const int threads : one_thread_and_all()) {
    const kd::RuntimeDispatcher dispatcher{{.max_threads = threads}};
    // Scratch belongs to the calling thread, so a new one starts without any.
    std::thread([&] {
      const Allocations start = allocations_so_far();
      call(dispatcher);
      const Allocations first = allocations_so_far();
      call(dispatcher);
      const Allocations second = allocations_so_far();
      print_row({name, text(threads), text((first.bytes - start.bytes) / threads),
                 text(second.count - first.count)});
    }).join();
  }
}

inline void report_memory() {
  start_table("Memory",
              "What `operator new` is asked for in a thread's first call, and how often in its "
              "second. The goals are 8 MB a thread, and never.",
              {"call", "threads", "bytes a thread", "allocations in a second call"});
  const Product product({4096, 4096, 4096});
  print_scratch("matmul 4096x4096x4096",
                [&](const kd::RuntimeDispatcher& dispatcher) { product.multiply(dispatcher); });
  for (const Index tokens : {2048, 32768}) {
    constexpr Index dim = 64;
    const Buffer<float> input(tokens * dim, 0);
    const Buffer<float> output(tokens * dim, 1);
    const auto x = kd::view(input.data(), {1, 1, tokens, dim});
    const auto out = kd::view(output.data(), {1, 1, tokens, dim});
    print_scratch(text("causal sdpa, ", tokens, " tokens, one head of ", dim),
                  [&](const kd::RuntimeDispatcher& dispatcher) {
                    kd::sdpa(dispatcher, x, x, x, out, {.causal = kd::Causal::TopLeft});
                  });
  }
}

}  // namespace bench
