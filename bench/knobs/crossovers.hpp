// The measurements behind each field of KernelConfig.
#pragma once

#include <array>
#include <cstdint>
#include <kdispatch/kdispatch.hpp>
#include <vector>

#include "knobs/product.hpp"

namespace bench {

inline constexpr kd::KernelConfig default_kernel{};
inline constexpr kd::Config serial{.max_threads = 1};

inline kd::Config always_parallel(Index grain = default_kernel.par_grain) {
  return {.kernel = {.par_grain = grain, .par_threshold = 0}, .max_threads = all_threads()};
}

// How many times as fast `first` is.
inline std::string speedup(const Variant& first, const Variant& second, double seconds) {
  const std::vector<double> times = race({first, second}, {.seconds = seconds});
  return decimals(times[1] / times[0]);
}

inline void report_seq_threshold() {
  using enum kd::Layout;
  constexpr auto row_counts = std::to_array<Index>({8, 16, 24, 32, 40, 48, 56, 64, 96, 128});
  start_table("Simd against Tiled",
              text("For each m, how many times as fast `Simd` is. It is picked below ",
                   "`neon_seq_threshold` = ", default_kernel.neon_seq_threshold, '.'),
              {"n x k", "B", "threads"}, row_counts);
  for (const kd::Layout b : {RowMajor, ColumnMajor, Packed}) {
    for (const auto& [n, k] : {std::array<Index, 2>{3072, 768}, {384, 1536}}) {
      for (const int threads : one_thread_and_all()) {
        Cells row{text(n, 'x', k), layouts_of({.b = b}), text(threads)};
        for (const Index m : row_counts) {
          const Product product({.m = m, .n = n, .k = k, .b = b});
          row.push_back(speedup(product.under({.path = kd::Path::Simd, .max_threads = threads}),
                                product.under({.path = kd::Path::Tiled, .max_threads = threads}),
                                0.12));
        }
        print_row(row);
      }
    }
  }
}

// About the cheapest body there is, so the one that threads help the least.
inline Variant scaling(const kd::Config& config, const Buffer<float>& x, const Buffer<float>& y) {
  return {config.max_threads, [&, dispatcher = kd::RuntimeDispatcher{config}] {
            kd::par_for(dispatcher, x.size(), [&](std::size_t first, std::size_t count) {
              std::transform(x.data() + first, x.data() + first + count, y.data() + first,
                             [](float value) { return 2 * value; });
            });
          }};
}

// The smallest of `shape(8)`, `shape(16)` and so on that counts as `elements`.
template <class Shape>
kd::MatmulProblem problem_worth(Index elements, const Shape& shape) {
  Index side = 8;
  while (kd::detail::element_equivalents(shape(side), kd::Machine::detect().isa) <
         static_cast<double>(elements))
    side += 8;
  return shape(side);
}

inline void report_par_threshold() {
  constexpr auto sizes =
      std::to_array<Index>({2560, 5120, 10240, 20480, 40960, 81920, 163840, 327680});
  constexpr double seconds = 0.12;
  start_table("Parallel against serial",
              text("For each number of elements, how many times as fast ", all_threads(),
                   " threads that are awake are as one. Calls fork from `par_threshold` = ",
                   default_kernel.par_threshold, " on. A matmul is the smallest, in steps of 8, ",
                   "that the planner counts as that many elements."),
              {"op"}, sizes);
  const auto print_op = [&](const char* name, const auto& measure) {
    Cells row{name};
    for (const Index size : sizes) row.push_back(measure(size));
    print_row(row);
  };
  const auto print_matmul = [&](const char* name, const auto& shape) {
    print_op(name, [&](Index size) {
      const Product product(problem_worth(size, shape));
      return speedup(product.under(always_parallel()), product.under(serial), seconds);
    });
  };
  print_matmul("matmul, a cube", [](Index side) { return kd::MatmulProblem{side, side, side}; });
  print_matmul("matmul, one row", [](Index side) { return kd::MatmulProblem{1, side, side}; });
  print_op("softmax, rows of 256", [&](Index size) {
    const Buffer<float> x(size, 0);
    const Buffer<float> y(size, 1);
    const auto under = [&](const kd::Config& config) {
      return Variant(config.max_threads, [&, dispatcher = kd::RuntimeDispatcher{config}] {
        kd::softmax(dispatcher, kd::view(x.data(), {size / 256, 256}),
                    kd::view(y.data(), {size / 256, 256}));
      });
    };
    return speedup(under(always_parallel()), under(serial), seconds);
  });
  print_op("par_for, y = 2x", [&](Index size) {
    const Buffer<float> x(size, 0);
    const Buffer<float> y(size, 1);
    return speedup(scaling(always_parallel(), x, y), scaling(serial, x, y), seconds);
  });
}

inline void report_par_grain() {
  constexpr auto grains = std::to_array<Index>({1, 8, 32, 128, 512, 2048, 8192, 32768});
  start_table("Chunks of par_for",
              text("For each `par_grain`, the microseconds of y = 2x on ", all_threads(),
                   " threads, with `par_threshold` = 0. The default is ", default_kernel.par_grain,
                   ". However small the grain, there are at most 16 chunks for each thread."),
              {"elements", "serial"}, grains);
  for (const Index total : {1024, 20480, 81920, 327680}) {
    const Buffer<float> x(total, 0);
    const Buffer<float> y(total, 1);
    std::vector<Variant> variants{scaling(serial, x, y)};
    for (const Index grain : grains) variants.push_back(scaling(always_parallel(grain), x, y));
    Cells row{text(total)};
    for (const double time : race(variants, {.seconds = 0.5})) row.push_back(decimals(1e6 * time));
    print_row(row);
  }
}

// One layer with packed weights. With cached tokens it is a decoder's: causal, with rope.
class AttentionLayer {
 public:
  struct Shape {
    const char* name;
    Index heads;
    Index kv_heads;
    Index head_dim;
    Index cached = 0;
    bool rows_are_sequences = false;
  };

  AttentionLayer(const Shape& shape, Index rows)
      : batch_(shape.rows_are_sequences ? rows : 1),
        seq_(rows / batch_),
        width_(shape.heads * shape.head_dim),
        x_(rows * width_, 0),
        y_(rows * width_, 1),
        keys_(batch_ * shape.kv_heads * (shape.cached + seq_) * shape.head_dim, 2),
        values_(keys_.size(), 3),
        qkv_(weights(width_ + 2 * shape.kv_heads * shape.head_dim)),
        out_(weights(width_)),
        frequencies_(kd::rope_frequencies(shape.head_dim)),
        lengths_(batch_, shape.cached),
        options_{.heads = shape.heads, .kv_heads = shape.kv_heads} {
    if (shape.cached == 0) return;
    const auto cache = [&](const Buffer<float>& memory) {
      return kd::view(memory.data(), {batch_, shape.kv_heads, shape.cached + seq_, shape.head_dim});
    };
    options_.frequencies = kd::view(frequencies_, {frequencies_.size()});
    options_.cache = {cache(keys_), cache(values_), kd::view(lengths_, {batch_})};
    options_.sdpa.causal = kd::Causal::BottomRight;
  }

  Variant under(Index fuse_attn_threshold, int threads) const {
    const kd::RuntimeDispatcher dispatcher{
        {.kernel = {.fuse_attn_threshold = fuse_attn_threshold}, .max_threads = threads}};
    return {threads, [this, dispatcher] {
              kd::attention_block(dispatcher, kd::view(x_.data(), {batch_, seq_, width_}), qkv_,
                                  out_, kd::view(y_.data(), {batch_, seq_, width_}), options_);
            }};
  }

 private:
  kd::PackedWeights<float> weights(Index columns) const {
    const Buffer<float> raw(width_ * columns, 4, 0.1F);
    return kd::pack_weights(kd::view(raw.data(), {width_, columns}));
  }

  Index batch_;
  Index seq_;
  Index width_;
  Buffer<float> x_;
  Buffer<float> y_;
  Buffer<float> keys_;
  Buffer<float> values_;
  kd::PackedWeights<float> qkv_;
  kd::PackedWeights<float> out_;
  std::vector<float> frequencies_;
  std::vector<std::int64_t> lengths_;
  kd::AttentionBlockOptions options_;
};

inline void report_fuse_threshold() {
  constexpr auto row_counts = std::to_array<Index>({1, 2, 4, 8, 16, 32, 48, 64, 128, 256});
  start_table(
      "Fused against separate attention block",
      text("For each batch*seq, how many times as fast the fused block is. It is picked up ",
           "to `fuse_attn_threshold` = ", default_kernel.fuse_attn_threshold, '.'),
      {"heads:kv_heads x dim", "rows", "threads"}, row_counts);
  for (const AttentionLayer::Shape& shape :
       {AttentionLayer::Shape{"one sequence, no cache", 12, 12, 32},
        {"one sequence, 256 cached", 9, 3, 64, 256},
        {"a sequence each, 64 cached", 9, 3, 64, 64, true}}) {
    for (const int threads : one_thread_and_all()) {
      Cells row{text(shape.heads, ':', shape.kv_heads, 'x', shape.head_dim), shape.name,
                text(threads)};
      for (const Index rows : row_counts) {
        const AttentionLayer layer(shape, rows);
        row.push_back(speedup(layer.under(rows, threads), layer.under(0, threads), 0.25));
      }
      print_row(row);
    }
  }
}

}  // namespace bench
