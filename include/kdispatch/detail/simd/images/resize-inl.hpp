// Resizing, along the rows and then between them. Every way to fill a line rounds alike.
#ifndef KDISPATCH_RESIZE_INL
#define KDISPATCH_RESIZE_INL

#include "kdispatch/detail/kernels/images.hpp"
#include "kdispatch/detail/simd/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

template <class T>
HWY_INLINE Vec<T> blended(Vec<T> first, Vec<T> second, Vec<T> weight) {
  return hn::MulAdd(second, weight, hn::Mul(first, hn::Sub(splat<T>(1), weight)));
}

/// The elements at `places` in the `Vectors` vectors from `window` on.
template <int Vectors, class T>
HWY_INLINE Vec<T> picked(const T* window, const std::int32_t* places) {
  const Tag<T> d;
  const auto place = hn::LoadU(Tag<std::int32_t>(), places);
  const auto lane = hn::IndicesFromVec(
      d, Vectors > 1 ? hn::And(place, splat<std::int32_t>(lanes<T> - 1)) : place);
  Vec<T> result = hn::TableLookupLanes(hn::LoadU(d, window), lane);
  KDISPATCH_UNROLL
  for (int v = 1; v < Vectors; ++v) {
    const auto later = hn::RebindMask(d, hn::Gt(place, splat<std::int32_t>(v * lanes<T> - 1)));
    result = hn::IfThenElse(later, hn::TableLookupLanes(hn::LoadU(d, window + v * lanes<T>), lane),
                            result);
  }
  return result;
}

/// `Blends` is whether an output has two inputs along each axis.
template <class T, bool Blends>
class Resizer {
 public:
  HWY_INLINE explicit Resizer(const ResizeBlock<T>& block)
      : block_(block), count_(std::ssize(block.cols) * block.channels) {}

  HWY_INLINE void run() {
    // Pixels with gaps between them are written one by one.
    const Index run = block_.y.col == block_.channels ? count_ : block_.channels;
    const Index step = block_.y.col;
    T* row = block_.y.data;
    for (const Sample& sample : block_.rows) {
      const T* const first = line(sample.first);
      const T* const second = Blends ? line(sample.second) : first;
      const Vec<T> weight = splat(sample.weight);
      T* to = row;
      for (Index at = 0; at < count_; at += run, to += step) {
        for_each_chained<T>(run, [&](auto span, std::size_t /*chain*/) KDISPATCH_LAMBDA {
          const Vec<T> value = span.load(first + at);
          span.store(Blends ? blended<T>(value, span.load(second + at), weight) : value, to);
        });
      }
      row += block_.y.row;
    }
  }

 private:
  /// The rows come in order, so the earlier of the two lines is no longer needed.
  HWY_INLINE const T* line(Index row) {
    if (held_[0] == row) return block_.lines[0];
    if (held_[1] == row) return block_.lines[1];
    const std::size_t place = Blends && held_[1] < held_[0] ? 1 : 0;
    held_[place] = row;
    fill(block_.x.data + row * block_.x.row, row, block_.lines[place]);
    return block_.lines[place];
  }

  HWY_NOINLINE void fill(const T* x, Index row, T* line) const {
    if (block_.table == nullptr) return fill_by_pixels(x, line);
    const LineTable<T>& table = *block_.table;
    if (row >= table.window_rows) return fill_by_elements(x, table, line);
    if (table.window_vectors == 1) return fill_by_windows<1>(x, table, line);
    if (table.window_vectors == 2) return fill_by_windows<2>(x, table, line);
    fill_by_windows<most_window_vectors>(x, table, line);
  }

  HWY_INLINE void fill_by_pixels(const T* x, T* line) const {
    const Index channels = block_.channels;
    const Index step = block_.x.col;
    for (const Sample sample : block_.cols) {
      const T* const first = x + sample.first * step;
      const T* const second = x + sample.second * step;
      const Vec<T> weight = splat(sample.weight);
      for_each_chained<T>(channels, [&](auto span, std::size_t /*chain*/) KDISPATCH_LAMBDA {
        const Vec<T> value = span.load(first);
        span.store(Blends ? blended<T>(value, span.load(second), weight) : value, line);
      });
      line += channels;
    }
  }

  template <int Vectors>
  HWY_INLINE void fill_by_windows(const T* x, LineTable<T> table, T* line) const {
    for (Index at = 0, count = count_; at < count; at += lanes<T>) {
      const T* const window = x + *table.starts++;
      Vec<T> value = picked<Vectors>(window, table.places[0] + at);
      if constexpr (Blends) {
        value = blended<T>(value, picked<Vectors>(window, table.places[1] + at),
                           hn::LoadU(Tag<T>(), table.weights + at));
      }
      hn::StoreU(value, Tag<T>(), line + at);
    }
  }

  HWY_INLINE void fill_by_elements(const T* x, LineTable<T> table, T* line) const {
    const Index count = count_;
    for (Index at = 0; at < count; ++at) line[at] = x[table.offsets[0][at]];
    if constexpr (Blends) {
      T* const seconds = block_.lines[2];
      for (Index at = 0; at < count; ++at) seconds[at] = x[table.offsets[1][at]];
      for_each_span<T>(count, [&](auto span) KDISPATCH_LAMBDA {
        span.store(blended<T>(span.load(line), span.load(seconds), span.load(table.weights)), line);
      });
    }
  }

  const ResizeBlock<T>& block_;
  Index count_;
  std::array<Index, 2> held_{-1, -1};
};

template <class T>
void resize_block(const ResizeBlock<T>& block) {
  block.blends ? Resizer<T, true>(block).run() : Resizer<T, false>(block).run();
}

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
