// The micro-kernel of resizing. It resizes each input row that it needs along the width, into a
// line, and keeps the last two lines to blend the output rows from. A line is filled by whole
// vectors of channels (`ByPixels`), by shuffles within a window of the row (`ByWindows`), or one
// element at a time. All three round alike.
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

/// Gathers the elements at `places` from the `Vectors` vectors that start at `window`.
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

// The two pickers, each of which resizes an input row a vector at a time. Each calls `store(span,
// at, value)`, for a span that counts from `at`. `Blends` is true for bilinear.

template <class T, bool Blends>
struct ByPixels {
  static constexpr bool has_short_rows = false;

  template <class Store>
  HWY_INLINE void operator()(const T* x, const Store& store) const {
    Index at = 0;
    for (const Sample sample : cols) {
      const T* const first = x + sample.first * step;
      const T* const second = x + sample.second * step;
      const Vec<T> weight = splat(sample.weight);
      for_each_chained<T>(channels, [&](auto span, std::size_t /*chain*/) KDISPATCH_LAMBDA {
        const Vec<T> value = span.load(first);
        store(span, at, Blends ? blended<T>(value, span.load(second), weight) : value);
      });
      at += channels;
    }
  }

  std::span<const Sample> cols;
  Index channels;
  Index step;
};

template <class T, bool Blends, int Vectors>
struct ByWindows {
  /// Two short rows that are written together are not a stream that the hardware prefetches.
  static constexpr bool has_short_rows = true;

  template <class Store>
  HWY_INLINE void operator()(const T* x, const Store& store) const {
    const Index* start = table.starts;
    const auto value_at = [&](Index at) KDISPATCH_LAMBDA {
      const T* const window = x + *start++;
      const Vec<T> value = picked<Vectors>(window, table.places[0] + at);
      if constexpr (!Blends) return value;
      return blended<T>(value, picked<Vectors>(window, table.places[1] + at),
                        hn::LoadU(Tag<T>(), table.weights + at));
    };
    Index at = 0;
    for (; at + lanes<T> <= count; at += lanes<T>) store(WholeSpan<T>{0}, at, value_at(at));
    if (at == count) return;
    const EdgeSpan<T> edge{0, count - at};
    store(edge, at, edge.front_of(value_at(at)));
  }

  LineTable<T> table;
  Index count;
};

template <class T, bool Blends>
class Resizer {
 public:
  HWY_INLINE explicit Resizer(const ResizeBlock<T>& block)
      : block_(block),
        count_(std::ssize(block.cols) * block.channels),
        ahead_(round_up(ceil_div(256, count_), Blends ? 1 : 2) * block.y.row) {}

  HWY_INLINE void run() {
    Index row = 0;
    if constexpr (!Blends) {
      if (block_.y.col == block_.channels)
        with_picker([&](auto pick) KDISPATCH_LAMBDA { row = pick_rows(pick); });
    }
    for (; row < std::ssize(block_.rows); ++row)
      write_from_lines(block_.rows[row], block_.y.data + row * block_.y.row);
  }

 private:
  template <class Body>
  HWY_INLINE void with_picker(const Body& body) const {
    const LineTable<T>* const table = block_.table;
    if (table == nullptr)
      return body(ByPixels<T, Blends>{block_.cols, block_.channels, block_.x.col});
    if (table->window_vectors == 1) return body(ByWindows<T, Blends, 1>{*table, count_});
    if (table->window_vectors == 2) return body(ByWindows<T, Blends, 2>{*table, count_});
    body(ByWindows<T, Blends, most_window_vectors>{*table, count_});
  }

  /// The input rows, from the top, that a picker may read.
  HWY_INLINE Index picked_rows() const {
    return block_.table != nullptr ? block_.table->window_rows : max_index;
  }

  /// Nearest resizing needs no line: this writes the output directly, and two rows at once if they
  /// have the same source. Returns the number of rows written.
  template <class Picker>
  HWY_NOINLINE Index pick_rows(Picker pick) const {
    const Image<const T> x = block_.x;
    const std::span<const Sample> rows = block_.rows;
    const Index stride = block_.y.row;
    const Index ahead = ahead_;
    const Index end = picked_rows();
    T* y = block_.y.data;
    Index row = 0;
    for (; row < std::ssize(rows) && rows[row].first < end; ++row, y += stride) {
      T* const twin = y;
      if (row + 1 < std::ssize(rows) && rows[row + 1].first == rows[row].first) ++row, y += stride;
      pick(x.data + rows[row].first * x.row,
           [&](auto span, Index at, Vec<T> value) KDISPATCH_LAMBDA {
             if constexpr (Picker::has_short_rows) __builtin_prefetch(twin + ahead + 2 * at);
             span.store(value, twin + at);
             span.store(value, y + at);
           });
    }
    return row;
  }

  HWY_INLINE void write_from_lines(Sample row, T* y) {
    const T* const first = line(row.first);
    const T* const second = Blends ? line(row.second) : first;
    const Vec<T> weight = splat(row.weight);
    const Index ahead = ahead_;
    // Pixels with gaps between them are written one by one.
    const Index step = block_.y.col;
    const Index length = step == block_.channels ? count_ : block_.channels;
    for (Index at = 0, count = count_; at < count; at += length, y += step) {
      for_each_chained<T>(length, [&](auto span, std::size_t chain) KDISPATCH_LAMBDA {
        if (chain * lanes<T> * sizeof(T) % cache_line == 0)
          __builtin_prefetch(y + ahead + span.offset);
        const Vec<T> value = span.load(first + at);
        span.store(Blends ? blended<T>(value, span.load(second + at), weight) : value, y);
      });
    }
  }

  /// Returns the line of an input row. Rows come in order, so a new one replaces the earlier of the
  /// two that are held.
  HWY_INLINE const T* line(Index row) {
    if (held_[0] == row) return block_.lines[0];
    if (held_[1] == row) return block_.lines[1];
    const std::size_t place = Blends && held_[1] < held_[0] ? 1 : 0;
    held_[place] = row;
    fill(row, block_.lines[place]);
    return block_.lines[place];
  }

  HWY_NOINLINE void fill(Index row, T* line) const {
    const T* const x = block_.x.data + row * block_.x.row;
    if (row >= picked_rows()) return fill_by_elements(x, *block_.table, line);
    with_picker([&](auto pick) KDISPATCH_LAMBDA {
      pick(x, [&](auto span, Index at, Vec<T> value)
                  KDISPATCH_LAMBDA { span.store(value, line + at); });
    });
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
  Index ahead_;  ///< the prefetch distance: to the same columns, at least 1 KB of output later
  std::array<Index, 2> held_{-1, -1};
};

template <class T>
void resize_block(const ResizeBlock<T>& block) {
  assert(block.channels == 1 || block.y.channel == 1);
  assert(block.table != nullptr || block.x.channel == 1);
  block.blends ? Resizer<T, true>(block).run() : Resizer<T, false>(block).run();
}

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
