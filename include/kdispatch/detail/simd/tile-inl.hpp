// The register tile: `Rows` broadcasts of A against `Vectors` vectors of B.

namespace kdispatch::detail::HWY_NAMESPACE {

/// Where column `col` of B starts.
template <class T>
HWY_INLINE Index panel_offset(const Panels<T>& b, Index col) {
  const auto at = static_cast<std::size_t>(col);
  return static_cast<Index>(at / width<T>) * b.panel + static_cast<Index>(at % width<T>);
}

/// With `Edge`, the last vector holds only `edge` columns.
template <class D, int Rows, int Vectors, bool Edge>
class Tile {
 public:
  using T = hn::TFromD<D>;
  using V = hn::Vec<D>;

  /// `start` is optional.
  HWY_INLINE Tile(Matrix<const T> start, Index row, Index col, Index edge) : edge_(edge) {
    if (start.data == nullptr) {
      update([&](V, int, int) KDISPATCH_LAMBDA { return hn::Zero(D()); });
    } else {
      const T* const from = start.data + row * start.row + col;
      update([&](V, int r, int v) KDISPATCH_LAMBDA { return load(from + r * start.row, v); });
    }
  }

  /// Adds `depth` steps of K, from `a_at` on and `a_step` apart along the rows of A. With
  /// `Prefetch`, each also moves `next` on by `next_step` bytes.
  template <bool Prefetch>
  HWY_INLINE void accumulate(const std::array<const T*, Rows>& a, Index a_at, Index a_step,
                             Panels<T> b, Index depth, const char* next = nullptr,
                             Index next_step = 0) {
    // Not unrolled: that measured no faster, and GCC starts to shuffle the sums between registers.
    for (; depth > 0; --depth, a_at += a_step, b.data += b.row) {
      if constexpr (Prefetch) __builtin_prefetch(std::exchange(next, next + next_step), 0, 2);
      step(a, opaque(a_at), b.data, b.panel);
    }
  }

  /// One step in which each column has an A of its own: lane by lane, with no broadcast.
  HWY_INLINE void accumulate_lanes(const std::array<const T*, Rows>& a, Index a_at, const T* b) {
    Registers<V, Vectors> held;
    KDISPATCH_UNROLL
    for (int v = 0; v < Vectors; ++v) held[v] = in_register(load(b, v));
    opaque(a_at);
    update([&](V sum, int r, int v)
               KDISPATCH_LAMBDA { return hn::MulAdd(load(a[r] + a_at, v), held[v], sum); });
  }

  /// Adds the row at `row_at(r)` to each row r.
  template <class RowAt>
  HWY_INLINE void add(const RowAt& row_at) {
    update([&](V sum, int r, int v) KDISPATCH_LAMBDA { return hn::Add(sum, load(row_at(r), v)); });
  }

  HWY_INLINE void rectify() {
    update([](V sum, int, int) KDISPATCH_LAMBDA { return relu(sum); });
  }

  /// All of the epilogue but the activations other than ReLU, which need the registers.
  HWY_INLINE void finish(const Epilogue<T>& epilogue, Index row, Index col) {
    const D d;
    if (epilogue.alpha != 1) {
      // As a multiply-add, so that no compiler can fuse it with the bias in some tiles only.
      const V alpha = hn::Set(d, epilogue.alpha);
      update([&](V sum, int, int) KDISPATCH_LAMBDA { return hn::MulAdd(alpha, sum, hn::Zero(d)); });
    }
    if (epilogue.beta != 0) {
      const V beta = hn::Set(d, epilogue.beta);
      const Index stride = epilogue.residual.row;
      const T* const residual = epilogue.residual.data + row * stride + col;
      update([&](V sum, int r, int v) KDISPATCH_LAMBDA {
        return hn::MulAdd(beta, load(residual + r * stride, v), sum);
      });
    }
    if (const Matrix<const T> bias = epilogue.bias; bias.data != nullptr && bias.col == 0) {
      update([&](V sum, int r, int)
                 KDISPATCH_LAMBDA { return hn::Add(sum, hn::Set(d, bias(row + r, 0))); });
    } else if (bias.data != nullptr) {
      add([&](int) KDISPATCH_LAMBDA { return bias.data + col; });
    }
    if (epilogue.activation == Activation::Relu) rectify();
  }

  HWY_INLINE void store_row(int r, T* row) const {
    KDISPATCH_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      if (is_edge(v)) {
        store_edge(sums_[r][v], D(), row + v * lanes_in<D>, edge_);
      } else {
        hn::StoreU(sums_[r][v], D(), row + v * lanes_in<D>);
      }
    }
  }

  HWY_INLINE void store(T* c, Index stride) const {
    KDISPATCH_UNROLL
    for (int r = 0; r < Rows; ++r) store_row(r, c + r * stride);
  }

 private:
  static constexpr bool is_edge(int v) { return Edge && v == Vectors - 1; }

  template <class Function>
  HWY_INLINE void update(const Function& function) {
    KDISPATCH_UNROLL
    for (int r = 0; r < Rows; ++r) {
      KDISPATCH_UNROLL
      for (int v = 0; v < Vectors; ++v) sums_[r][v] = function(sums_[r][v], r, v);
    }
  }

  HWY_INLINE V load_at(const T* from, int v) const {
    return is_edge(v) ? load_edge(D(), from, edge_) : hn::LoadU(D(), from);
  }
  HWY_INLINE V load(const T* row, int v) const { return load_at(row + v * lanes_in<D>, v); }
  HWY_INLINE V load_b(const T* row, Index panel, int v) const {
    return load_at(row + v / panel_vectors * panel + v % panel_vectors * lanes_in<D>, v);
  }

  /// The shorter side stays in registers while the longer one passes through a single one.
  HWY_INLINE void step(const std::array<const T*, Rows>& a, Index a_at, const T* b, Index panel) {
    Registers<V, std::min(Rows, Vectors)> held;
    if constexpr (Vectors <= Rows) {
      KDISPATCH_UNROLL
      for (int v = 0; v < Vectors; ++v) held[v] = in_register(load_b(b, panel, v));
      KDISPATCH_UNROLL
      for (int r = 0; r < Rows; ++r) {
        if (r > 0 && r % 3 == 0) limit_hoisting();
        const V from_a = hn::Set(D(), a[r][a_at]);
        KDISPATCH_UNROLL
        for (int v = 0; v < Vectors; ++v) sums_[r][v] = hn::MulAdd(from_a, held[v], sums_[r][v]);
      }
    } else {
      KDISPATCH_UNROLL
      for (int r = 0; r < Rows; ++r) held[r] = hn::Set(D(), a[r][a_at]);
      KDISPATCH_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        if (v > 0 && v % 2 == 0) limit_hoisting();
        const V from_b = Rows > 1 ? in_register(load_b(b, panel, v)) : load_b(b, panel, v);
        KDISPATCH_UNROLL
        for (int r = 0; r < Rows; ++r) sums_[r][v] = hn::MulAdd(held[r], from_b, sums_[r][v]);
      }
    }
  }

  Registers<Registers<V, Vectors>, Rows> sums_;
  Index edge_;
};

}  // namespace kdispatch::detail::HWY_NAMESPACE
