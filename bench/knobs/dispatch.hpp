// What a call with run-time extents costs on top of its kernel: checks, plan and driver.
#pragma once

#include <kdispatch/kdispatch.hpp>
#include <string>

#include "knobs/product.hpp"

namespace bench {

// Square products on one thread, through the public call and straight to the kernel.
class DispatchCost {
 public:
  DispatchCost(Index side, Index batch)
      : a_(batch * side * side, 0),
        b_(a_.size(), 1),
        c_(a_.size(), 2),
        side_(side),
        batch_(batch),
        block_{.rows = side,
               .cols = side,
               .depth = side,
               .a = {a_.data(), side, 1},
               .b = {b_.data(), side, kernels_.panel_width},
               .c = {c_.data(), side, 1}} {}

  void print_raw() const {
    const kd::detail::TinyShape shape{side_, side_, side_, side_, 1, side_, side_};
    const Variant tiny(1, [&] { kernels_.multiply_tiny(a_.data(), b_.data(), c_.data(), shape); });
    const bool is_tiny = side_ <= 8 && side_ <= kernels_.lanes;
    print<kd::Config{}>("raw", is_tiny ? tiny : kernel(block_), matrix(a_), matrix(b_), matrix(c_));
  }

  void print_packed() const {
    const auto weights = kd::pack_weights(matrix(b_));
    const auto& packed = kd::detail::Access::contents(weights);
    kd::detail::Block<float> block = block_;
    block.b = {reinterpret_cast<const float*>(packed.data.get()), packed.width,
               packed.panel_stride / Index{sizeof(float)}};
    print<kd::Config{}>("packed", kernel(block), matrix(a_), weights, matrix(c_));
  }

  void print_batched() const {
    const Variant each_item(1, [&] {
      kd::detail::Block<float> block = block_;
      for (Index item = 0; item < batch_; ++item) {
        kernels_.multiply(block);
        block.a.data += side_ * side_;
        block.b.data += side_ * side_;
        block.c.data += side_ * side_;
      }
    });
    const auto stack = [&](const Buffer<float>& memory) {
      return kd::view(memory.data(), {batch_, side_, side_});
    };
    print<kd::Config{}>(text("a batch of ", batch_), each_item, stack(a_), stack(b_), stack(c_));
  }

  void print_tiled() const {
    print<kd::Config{.path = kd::Path::Tiled, .max_threads = 1}>(
        "raw, `Tiled`", kernel(block_), matrix(a_), matrix(b_), matrix(c_));
  }

 private:
  kd::View<float, 2> matrix(const Buffer<float>& memory) const {
    return kd::view(memory.data(), {side_, side_});
  }

  Variant kernel(const kd::detail::Block<float>& block) const {
    return {1, [this, block] { kernels_.multiply(block); }};
  }

  template <kd::Config config>
  void print(const std::string& kind, const Variant& bare, const auto& a, const auto& b,
             const auto& c) const {
    const auto through = [&](const auto& dispatcher) {
      return Variant(1, [=] { kd::matmul(dispatcher, a, b, c); });
    };
    const std::vector<double> times =
        race({bare, through(kd::Dispatcher<config>{}), through(kd::RuntimeDispatcher{config})},
             {.seconds = 0.5});
    const auto nanoseconds = [](double seconds) { return decimals(1e9 * seconds, 1); };
    print_row({name_of({side_, side_, side_}), kind, nanoseconds(times[0]),
               nanoseconds(times[1] - times[0]), nanoseconds(times[2] - times[0])});
  }

  const kd::detail::MatmulKernels<float>& kernels_ =
      kd::detail::matmul_kernels<float>(kd::Machine::detect().isa);
  Buffer<float> a_;
  Buffer<float> b_;
  Buffer<float> c_;
  Index side_;
  Index batch_;
  kd::detail::Block<float> block_;
};

inline void report_dispatch() {
  start_table(
      "Dispatch",
      "Nanoseconds of the bare kernel, and what `matmul` with run-time extents adds to them. "
      "The goal is 20. Only small single products take the short way round the planner.",
      {"m x n x k", "operands", "kernel", "`Dispatcher` adds", "`RuntimeDispatcher` adds"});
  for (const Index side : {4, 8, 16, 23, 32}) DispatchCost(side, 1).print_raw();
  for (const Index side : {4, 16}) DispatchCost(side, 1).print_packed();
  for (const Index side : {4, 16}) DispatchCost(side, 4).print_batched();
  for (const Index side : {16, 64}) DispatchCost(side, 1).print_tiled();
}

}  // namespace bench
