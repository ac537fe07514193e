// The register tile: `Rows` broadcasts of A against `Vectors` vectors of B.

namespace kdispatch::detail::HWY_NAMESPACE {

/// Where column `col` of B starts.
template <class T>
HWY_INLINE Index panel_offset(const Panels<T>& b, Index col) {
  const auto at = static_cast<std::size_t>(col);
  return static_cast<Index>(at / width<T>) * b.panel + static_cast<Index>(at % width<T>);
}

/// One row of a tile. With `Edge`, the last vector holds only `edge` columns. Tiles of every height
/// share it, and it has no loops, which spares the compiler most of their cost.
template <class D, int Vectors, bool Edge, class = std::make_index_sequence<Vectors>>
struct TileRow;

template <class D, int Vectors, bool Edge, std::size_t... v>
struct TileRow<D, Vectors, Edge, std::index_sequence<v...>> : Registers<hn::Vec<D>, Vectors> {
  using T = hn::TFromD<D>;
  using V = hn::Vec<D>;
  using Registers<V, Vectors>::items;

  template <std::size_t Vector>
  static constexpr bool is_edge = Edge && (Vector + 1 == Vectors);

  HWY_INLINE static Index offset(Index vector, Index panel) {
    return vector / panel_vectors * panel + vector % panel_vectors * lanes_in<D>;
  }

  HWY_INLINE TileRow() {}  // NOLINT(modernize-use-equals-default): as for `Registers`

  HWY_INLINE void fill(V value) { ((items[v] = value), ...); }

  /// Each `panel_vectors` of them start `panel` elements after those before.
  HWY_INLINE void load(const T* from, Index edge, Index panel = panel_vectors * lanes_in<D>) {
    ((items[v] = is_edge<v> ? load_edge(D(), from + offset(v, panel), edge)
                            : hn::LoadU(D(), from + offset(v, panel))),
     ...);
  }

  HWY_INLINE void store(T* to, Index edge) const {
    ((is_edge<v> ? store_edge(items[v], D(), to + v * lanes_in<D>, edge)
                 : hn::StoreU(items[v], D(), to + v * lanes_in<D>)),
     ...);
  }

  HWY_INLINE void hold() { ((items[v] = in_register(items[v])), ...); }
  HWY_INLINE void rectify() { ((items[v] = relu(items[v])), ...); }
  HWY_INLINE void add(V value) { ((items[v] = hn::Add(items[v], value)), ...); }
  HWY_INLINE void add(const TileRow& row) { ((items[v] = hn::Add(items[v], row.items[v])), ...); }
  /// As a multiply-add, so that no compiler can fuse it with the bias in some tiles only.
  HWY_INLINE void scale(V factor) {
    ((items[v] = hn::MulAdd(factor, items[v], hn::Zero(D()))), ...);
  }
  HWY_INLINE void add_product(V factor, const TileRow& row) {
    ((items[v] = hn::MulAdd(factor, row.items[v], items[v])), ...);
  }
  HWY_INLINE void add_product(const TileRow& factors, const TileRow& row) {
    ((items[v] = hn::MulAdd(factors.items[v], row.items[v], items[v])), ...);
  }
};

/// A loop over the `Rows` of a tile as `r`, with no lambda for the compiler to instantiate.
#define KDISPATCH_FOR_ROWS \
  KDISPATCH_UNROLL         \
  for (int r = 0; r < Rows; ++r)

/// With `Edge`, the last vector holds only `edge` columns.
template <class D, int Rows, int Vectors, bool Edge>
class Tile {
 public:
  using T = hn::TFromD<D>;
  using V = hn::Vec<D>;

  /// `start` is optional.
  HWY_INLINE Tile(Matrix<const T> start, Index row, Index col, Index edge) : edge_(edge) {
    if (start.data == nullptr) {
      KDISPATCH_FOR_ROWS sums_[r].fill(hn::Zero(D()));
    } else {
      const T* const from = start.data + row * start.row + col;
      KDISPATCH_FOR_ROWS sums_[r].load(from + r * start.row, edge);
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
      opaque(a_at);
      // The shorter side stays in registers while the longer one passes through a single one.
      if constexpr (Vectors <= Rows || Edge) {
        Row held;
        held.load(b.data, edge_, b.panel);
        held.hold();
        KDISPATCH_FOR_ROWS {
          if (r > 0 && r % 3 == 0) limit_hoisting();
          sums_[r].add_product(hn::Set(D(), a[r][a_at]), held);
        }
      } else {
        Registers<V, Rows> held;
        KDISPATCH_FOR_ROWS held[r] = hn::Set(D(), a[r][a_at]);
        KDISPATCH_UNROLL
        for (int v = 0; v < Vectors; ++v) {
          if (v > 0 && v % 2 == 0) limit_hoisting();
          V from_b = hn::LoadU(D(), b.data + Row::offset(v, b.panel));
          if constexpr (Rows > 1) from_b = in_register(from_b);
          KDISPATCH_FOR_ROWS sums_[r][v] = hn::MulAdd(held[r], from_b, sums_[r][v]);
        }
      }
    }
  }

  /// One step in which each column has an A of its own: lane by lane, with no broadcast.
  HWY_INLINE void accumulate_lanes(const std::array<const T*, Rows>& a, Index a_at, const T* b) {
    Row held = loaded(b);
    held.hold();
    opaque(a_at);
    KDISPATCH_FOR_ROWS sums_[r].add_product(loaded(a[r] + a_at), held);
  }

  /// Adds the row at `row_at(r)` to each row r.
  template <class RowAt>
  HWY_INLINE void add(const RowAt& row_at) {
    KDISPATCH_FOR_ROWS sums_[r].add(loaded(row_at(r)));
  }

  HWY_INLINE void rectify() { KDISPATCH_FOR_ROWS sums_[r].rectify(); }

  /// All of the epilogue but the activations other than ReLU, which need the registers.
  HWY_INLINE void finish(const Epilogue<T>& epilogue, Index row, Index col) {
    const D d;
    if (epilogue.alpha != 1) {
      const V alpha = hn::Set(d, epilogue.alpha);
      KDISPATCH_FOR_ROWS sums_[r].scale(alpha);
    }
    if (epilogue.beta != 0) {
      const V beta = hn::Set(d, epilogue.beta);
      const Index stride = epilogue.residual.row;
      const T* const residual = epilogue.residual.data + row * stride + col;
      KDISPATCH_FOR_ROWS sums_[r].add_product(beta, loaded(residual + r * stride));
    }
    if (const Matrix<const T> bias = epilogue.bias; bias.data != nullptr && bias.col == 0) {
      KDISPATCH_FOR_ROWS sums_[r].add(hn::Set(d, bias.data[(row + r) * bias.row]));
    } else if (bias.data != nullptr) {
      const Row biases = loaded(bias.data + col);
      KDISPATCH_FOR_ROWS sums_[r].add(biases);
    }
    if (epilogue.activation == Activation::Relu) {
      KDISPATCH_FOR_ROWS sums_[r].rectify();
    }
  }

  HWY_INLINE void store_row(int r, T* row) const { sums_[r].store(row, edge_); }

  HWY_INLINE void store(T* c, Index stride) const {
    KDISPATCH_FOR_ROWS sums_[r].store(c + r * stride, edge_);
  }

 private:
  using Row = TileRow<D, Vectors, Edge>;

  HWY_INLINE Row loaded(const T* from) const {
    Row row;
    row.load(from, edge_);
    return row;
  }

  Row sums_[Rows];
  Index edge_;
};

}  // namespace kdispatch::detail::HWY_NAMESPACE
