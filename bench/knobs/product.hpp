// The operands of one matmul, to be timed under many configs.
#pragma once

#include <kdispatch/kdispatch.hpp>
#include <string>

#include "harness/buffer.hpp"
#include "knobs/markdown.hpp"
#include "knobs/race.hpp"

namespace bench {

inline std::string name_of(const kd::MatmulProblem& problem) {
  return text(problem.m, 'x', problem.n, 'x', problem.k);
}

inline std::string layouts_of(const kd::MatmulProblem& problem) {
  const char* const b = problem.b == kd::Layout::Packed     ? "packed"
                        : problem.b == kd::Layout::RowMajor ? "raw"
                                                            : "transposed";
  return text(b, problem.a == kd::Layout::ColumnMajor ? ", A transposed" : "");
}

class Product {
 public:
  explicit Product(const kd::MatmulProblem& problem)
      : a_memory_(problem.m * problem.k, 0),
        b_memory_(problem.k * problem.n, 1),
        c_memory_(problem.m * problem.n, 2),
        a_(matrix(a_memory_, problem.m, problem.k, problem.a)),
        b_(matrix(b_memory_, problem.k, problem.n, problem.b)),
        c_(matrix(c_memory_, problem.m, problem.n, kd::Layout::RowMajor)),
        is_packed_(problem.b == kd::Layout::Packed) {
    if (is_packed_) packed_ = kd::pack_weights(b_);
  }

  void multiply(const kd::RuntimeDispatcher& dispatcher) const { multiply(dispatcher, a_, c_); }
  void multiply_rows(const kd::RuntimeDispatcher& dispatcher, Index rows) const {
    multiply(dispatcher, a_.slice(0, 0, rows), c_.slice(0, 0, rows));
  }

  Variant under(const kd::Config& config) const {
    return {config.max_threads,
            [this, dispatcher = kd::RuntimeDispatcher{config}] { multiply(dispatcher); }};
  }

 private:
  void multiply(const kd::RuntimeDispatcher& dispatcher, const kd::View<const float, 2>& a,
                const kd::View<float, 2>& c) const {
    if (is_packed_) return kd::matmul(dispatcher, a, packed_, c);
    kd::matmul(dispatcher, a, b_, c);
  }

  static kd::View<float, 2> matrix(const Buffer<float>& memory, Index rows, Index columns,
                                   kd::Layout layout) {
    if (layout != kd::Layout::ColumnMajor) return kd::view(memory.data(), {rows, columns});
    return kd::view(memory.data(), {columns, rows}).transposed();
  }

  Buffer<float> a_memory_;
  Buffer<float> b_memory_;
  Buffer<float> c_memory_;
  kd::View<const float, 2> a_;
  kd::View<const float, 2> b_;
  kd::View<float, 2> c_;
  bool is_packed_;
  kd::PackedWeights<float> packed_;
};

inline double gigaflops(const kd::MatmulProblem& problem, double seconds) {
  return 2e-9 * static_cast<double>(problem.m * problem.n * problem.k) / seconds;
}

}  // namespace bench
