// The checks, the driver and the scalar form of `quantize_rows`, which turns each row of floats
// into int8 codes and one scale (symmetric quantization by the largest magnitude). Appending to an
// 8-bit KV cache uses the same `CodeWriter`.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "kdispatch/base/checks.hpp"
#include "kdispatch/base/row_layout.hpp"
#include "kdispatch/detail/runtime/call.hpp"
#include "kdispatch/detail/simd/kernels.hpp"

namespace kdispatch::detail {

/// Quantizes one row at a time: contiguous rows with the SIMD kernel if the plan allows it, and
/// others in scalar code. Both give the same codes.
class CodeWriter {
 public:
  template <OpKind Kind, class T = float, class D>
  static CodeWriter for_plan(const Call<D>& call, const Plan& plan) {
    CodeWriter writer;
    if constexpr (Call<D>::paths(Kind, row_paths).simd) {
      if (plan.path == Path::Simd) writer.kernel_ = row_quantizer<T>(call.machine.isa);
    }
    return writer;
  }

  /// Writes the first row of `codes`, and returns its scale.
  float write(Matrix<const float> x, Matrix<std::int8_t> codes, Index count) const {
    if (kernel_ != nullptr && x.col == 1 && codes.col == 1)
      return kernel_(x.data, codes.data, count);
    float largest = 0;
    for (Index i = 0; i < count && !std::isnan(largest); ++i)
      largest = std::max(std::abs(x(0, i)), largest);
    const float scale = row_scale(largest);
    for (Index i = 0; i < count; ++i) {
      const float steps = scale > 0 ? std::clamp(x(0, i) / scale, -127.0F, 127.0F) : 0;
      // Unlike nearbyint, remainder ignores the rounding mode.
      codes(0, i) = static_cast<std::int8_t>(steps - std::remainder(steps, 1.0F));
    }
    return scale;
  }

 private:
  RowQuantizer<float> kernel_ = nullptr;
};

template <std::size_t Rank, class D>
void run_quantize_rows(const Call<D>& call, const View<const float, Rank>& x,
                       const View<std::int8_t, Rank>& codes, const View<float, Rank - 1>& scales) {
  constexpr const char* op = "quantize_rows";
  Indices<Rank - 1> row_extents{};
  Indices<Rank> scale_strides{};
  std::copy_n(x.extents().begin(), Rank - 1, row_extents.begin());
  std::copy_n(scales.strides().begin(), Rank - 1, scale_strides.begin());
  check_extents(op, "codes", codes, x.extents());
  check_extents(op, "scales", scales, row_extents);
  check_writable(op, "codes", codes);
  check_writable(op, "scales", scales);
  check_apart(op, "codes", codes, "x", x);
  check_apart(op, "scales", scales, "x", x);
  check_apart(op, "scales", scales, "codes", codes);

  const CallLog log(call);
  const auto strides_of = [](const auto& view) {
    return view.empty() ? Indices<Rank>{} : view.strides();
  };
  const RowLayout<Rank, 3> layout{x.extents(), {strides_of(x), strides_of(codes), scale_strides}};
  const RowProblem problem{OpKind::QuantizeRows, layout.rows(), layout.cols(), ElementType::I8};
  const Plan plan = call.plan(problem);
  const auto writer = CodeWriter::for_plan<OpKind::QuantizeRows>(call, plan);
  call.workers(plan).for_each(plan.tasks, [&](Index task, int /*worker*/) {
    layout.for_each_row(even_part(problem.rows, plan.tasks, task), [&](const auto& offsets) {
      scales.data()[offsets[2]] =
          writer.write({x.data() + offsets[0], 0, layout.col_stride(0)},
                       {codes.data() + offsets[1], 0, layout.col_stride(1)}, problem.cols);
    });
  });
  log.finish(problem, plan);
}

}  // namespace kdispatch::detail
