// Spreads the prefetches of the next block over the work on this one, so that memory and the
// multiply-add units are busy at the same time.

namespace kdispatch::detail::HWY_NAMESPACE {

class Prefetcher {
 public:
  HWY_INLINE Prefetcher() = default;

  /// It covers `next` in about `steps` calls of `step`.
  HWY_INLINE Prefetcher(const Upcoming& next, Index steps)
      : row_(next.data),
        rows_left_(next.rows),
        row_bytes_(next.row_bytes),
        stride_(next.stride_bytes) {
    if (rows_left_ == 0) return;
    const Index lines = rows_left_ * ceil_div(row_bytes_, cache_line);
    step_bytes_ = ceil_div(lines, std::max<Index>(steps, 1)) * cache_line;
  }

  HWY_INLINE bool active() const { return rows_left_ > 0; }

  HWY_INLINE void step() {
    for (Index budget = step_bytes_; budget > 0 && rows_left_ > 0;) {
      const Index end = std::min(offset_ + budget, row_bytes_);
      Index offset = offset_;
      for (; offset < end; offset += cache_line) __builtin_prefetch(row_ + offset, 0, 2);
      budget -= offset - offset_;
      offset_ = offset;
      if (offset < row_bytes_) return;
      offset_ = 0;
      if (--rows_left_ > 0) row_ += stride_;
    }
  }

 private:
  const char* row_ = nullptr;
  Index rows_left_ = 0;
  Index row_bytes_ = 0;
  Index stride_ = 0;
  Index offset_ = 0;
  Index step_bytes_ = 0;
};

}  // namespace kdispatch::detail::HWY_NAMESPACE
