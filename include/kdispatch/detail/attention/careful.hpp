// Recomputes a query whose fast result cannot be trusted, so that the kernels need no guards of
// their own. The kernels give a hidden value a weight of 0, which turns an infinity there into NaN,
// and their floats may overflow. They also turn an overflowed score into NaN, since a partial sum
// may have reached an infinity of either sign. This slow pass skips hidden keys, and works in
// double precision.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "kdispatch/detail/attention/attention.hpp"
#include "kdispatch/detail/kernels/convert.hpp"

namespace kdispatch::detail {

class CarefulQuery {
 public:
  /// `widen` converts K's and V's elements.
  CarefulQuery(const Attention& attention, ConvertKernel<float> widen, const Sequence& sequence,
               QueryRow row)
      : attention_(attention),
        widen_(widen),
        sequence_(sequence),
        row_(row),
        kv_head_(row.head / group_size(attention.problem)),
        keys_(attention.visible_keys(sequence, row).keys) {}

  /// Writes the query's output and its log-sum-exp anew.
  [[gnu::noinline]] void write() const {
    const double sink = attention_.sink_of(row_.head);
    double max = std::max(sink, std::numeric_limits<double>::lowest());
    for_each_score([&](Slot /*key*/, double score) {
      if (!(score <= max)) max = score;
      return !std::isnan(max);
    });
    const Matrix<float> out = Attention::row_of(attention_.out, sequence_, row_);
    double sum = 0;
    for_each_range(std::max<Index>(attention_.v.dim, 1), segment, [&](Range cols) {
      cols.end = std::min(cols.end, attention_.v.dim);
      std::array<double, segment> values{};
      sum = std::exp(sink - max);
      for_each_score([&](Slot key, double score) {
        const double weight = std::exp(score - max);
        sum += weight;
        add_row(key, cols, weight, values.data());
        return !std::isnan(sum);
      });
      for (Index i = 0; i < cols.size(); ++i)
        out(0, cols.begin + i) = static_cast<float>(values[i] / (sum == 0 ? 1 : sum));
    });
    if (float* const log_sum_exp = attention_.log_sum_exp_of(sequence_, row_))
      *log_sum_exp = sum == 0 ? hidden : static_cast<float>(max + std::log(sum));
  }

 private:
  /// A row is read this many elements at a time, on the stack, so the pass needs no scratch.
  static constexpr Index segment = 256;
  using Segment = std::array<float, segment>;

  /// Calls `body(key, score)` for each key that is not hidden, for as long as that returns true.
  template <class Body>
  void for_each_score(const Body& body) const {
    bool goes_on = true;
    for_each_page(sequence_.pages, keys_, [&](Slot key, Range part) {
      for (Index at = part.begin; at < part.end && goes_on; ++at, ++key.slot) {
        float addend = 0;
        if (attention_.write_addends(sequence_, row_, {at, at + 1}, &addend))
          goes_on = body(key, score_of(key) + addend);
      }
    });
  }

  double score_of(Slot key) const {
    const Matrix<const float> q = Attention::row_of(attention_.q, sequence_, row_);
    double score = 0;
    for_each_range(attention_.k.dim, segment, [&](Range cols) {
      Segment k;  // NOLINT(*-member-init): filled as far as it is read
      const double scale = read(attention_.k, key, cols, k) * attention_.scale;
      double dot = 0;
      for (Index i = 0; i < cols.size(); ++i) dot += double{q(0, cols.begin + i)} * k[i];
      score += dot * scale;
    });
    const double cap = attention_.softcap;
    return cap > 0 ? cap * std::tanh(score / cap) : score;
  }

  void add_row(Slot key, Range cols, double weight, double* values) const {
    if (cols.empty()) return;
    Segment v;  // NOLINT(*-member-init): filled as far as it is read
    weight *= read(attention_.v, key, cols, v);
    for (Index i = 0; i < cols.size(); ++i) values[i] += weight * v[i];
  }

  /// Widens `cols` of one row of K or V into `to`, and returns the row's scale.
  double read(const Cached& cached, Slot key, Range cols, Segment& to) const {
    widen_(cached.from(key, kv_head_).from(0, cols.begin), {to.data(), 0, 1}, 1, cols.size());
    return cached.is_scaled() ? cached.scales(key.page, kv_head_, key.slot) : 1;
  }

  const Attention& attention_;
  ConvertKernel<float> widen_;
  const Sequence& sequence_;
  QueryRow row_;
  Index kv_head_;
  Range keys_;
};

inline constexpr float in_doubt = std::numeric_limits<float>::quiet_NaN();

/// Recomputes a query unless its result is sound. `sum` is its sum of weights, or `in_doubt` if its
/// output is not finite. A sum of 0 means either that every key is hidden or that the scores
/// overflowed.
inline void redo_if_in_doubt(float sum, const Attention& attention, ConvertKernel<float> widen,
                             const Sequence& sequence, QueryRow row) {
  if (sum > 0 || (sum == 0 && attention.visible_keys(sequence, row).keys.empty())) [[likely]]
    return;
  CarefulQuery(attention, widen, sequence, row).write();
}

}  // namespace kdispatch::detail
