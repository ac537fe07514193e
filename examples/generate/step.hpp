// What every kind of layer is given in one step of the decoder.
#pragma once

#include <kdispatch/kdispatch.hpp>

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "generate/cache.hpp"
#include "generate/settings.hpp"
#include "support/buffer.hpp"

namespace examples::generate {

using Rows = kd::View<float, 3>;  // [1, tokens, width], one sequence after another
using Integers = kd::View<const std::int64_t, 1>;

/// The start of the buffer, which grows if it must.
inline Rows rows_in(Buffer& buffer, std::int64_t count, std::int64_t width) {
  return matrix(buffer, count, width).reshaped({1, count, width});
}

/// Sees [1, tokens, heads * width] as [1, heads, tokens, width], without a copy.
inline kd::View<float, 4> heads_of(Rows rows, std::int64_t heads) {
  return rows.reshaped({1, rows.extent(1), heads, rows.extent(2) / heads}).permuted({0, 2, 1, 3});
}

/// Hands out the columns of `rest` from left to right.
struct ColumnCutter {
  Rows rest;

  Rows operator()(std::int64_t count) {
    const Rows first = rest.slice(2, 0, count);
    rest = rest.slice(2, count, rest.extent(2) - count);
    return first;
  }
};

inline std::optional<kd::View<const float, 1>> if_any(const std::vector<float>& values) {
  return values.empty() ? std::nullopt : std::optional(all_of(values));
}

/// Memory that a layer may use as it likes.
struct Workspace {
  std::array<Buffer, 3> floats;
  std::vector<std::int64_t> integers;
};

struct Step {
  const kd::RuntimeDispatcher& dispatcher;
  const Settings& model;
  Cache& cache;
  Workspace& workspace;
  Integers offsets;  ///< where each sequence's tokens start
  Integers lengths;  ///< the tokens that each sequence had before
  kd::View<const std::int64_t, 2> page_table;
  Integers read_slots;
  Integers write_slots;

  /// out = in * weights + beta * out
  void project(Rows in, const kd::Weights& weights, Rows out, float beta = 0) const {
    kd::matmul(dispatcher, in, weights, out,
               {.beta = beta, .quantize_activations = model.quantize_activations});
  }
};

}  // namespace examples::generate
