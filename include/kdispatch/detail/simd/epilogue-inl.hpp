// The epilogue, activation(alpha * sum + beta * residual + bias), on the sums of a register tile.
// Every matmul and convolution kernel ends in `finish_tile`, so that the sums are stored only once.
#ifndef KDISPATCH_EPILOGUE_INL
#define KDISPATCH_EPILOGUE_INL

#include <utility>

#include "kdispatch/detail/simd/activations-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace kdispatch::detail::HWY_NAMESPACE {

/// One row of a tile. With `Edge`, the last vector holds only `edge` columns. Tiles of every height
/// share it, and it has no loops, which spares the compiler most of their cost.
template <class D, int Vectors, bool Edge, class = std::make_index_sequence<Vectors>>
struct TileRow;

template <class D, int Vectors, bool Edge, std::size_t... v>
struct TileRow<D, Vectors, Edge, std::index_sequence<v...>> : Registers<hn::Vec<D>, Vectors> {
  using Lanes = D;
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

  HWY_INLINE static TileRow loaded(const T* from, Index edge) {
    TileRow row;
    row.load(from, edge);
    return row;
  }
  HWY_INLINE void store(T* to, Index edge) const {
    ((is_edge<v> ? store_edge(items[v], D(), to + v * lanes_in<D>, edge)
                 : hn::StoreU(items[v], D(), to + v * lanes_in<D>)),
     ...);
  }

  HWY_INLINE void hold() { ((items[v] = in_register(items[v])), ...); }
  HWY_INLINE void rectify() { ((items[v] = relu(items[v])), ...); }
  HWY_INLINE void cap(V ceiling) { ((items[v] = at_most(items[v], ceiling)), ...); }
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

/// Where the rows of a tile lie in the output. With `Clamps`, those past `last` repeat it.
template <bool Clamps>
struct StridedPlaces {
  Index first;
  Index last;
  Index stride;

  HWY_INLINE Index row(int r) const { return Clamps ? std::min(first + r, last) : first + r; }
  HWY_INLINE Index offset(int r) const { return row(r) * stride; }
  HWY_INLINE static bool has(int /*r*/) { return true; }
};

template <class T>
constexpr bool rectifies(Activator<T> activation) {
  return activation.kind == Activation::Relu || activation.kind == Activation::Relu6;
}

/// True if `finish_tile`, or convolution's `dot_pixels`, applies the activation before it stores
/// the sums. Other activations need the registers, so `activate_stored` applies them afterwards.
template <class T>
constexpr bool is_fused(Activator<T> activation) {
  return activation.kind == Activation::None || rectifies(activation);
}

/// Applies the epilogue and stores each row r that `places` has, at its offset plus `col`. It reads
/// all of the residual first, so rows may repeat, and the residual may be the output.
template <class Row, int Rows, class T, class Places>
HWY_INLINE void finish_tile(Row (&sums)[Rows], const Epilogue<T>& epilogue, T* output,
                            const Places& places, Index col, Index edge) {
  const typename Row::Lanes d;
  if (epilogue.alpha != 1) {
    const auto alpha = hn::Set(d, epilogue.alpha);
    KDISPATCH_FOR_ROWS sums[r].scale(alpha);
  }
  if (epilogue.beta != 0) {
    const auto beta = hn::Set(d, epilogue.beta);
    const T* const residual = epilogue.residual.data + col;
    KDISPATCH_FOR_ROWS {
      if (places.has(r)) sums[r].add_product(beta, Row::loaded(residual + places.offset(r), edge));
    }
  }
  if (const Matrix<const T> bias = epilogue.bias; bias.data != nullptr && bias.col != 0) {
    const Row biases = Row::loaded(bias.data + col, edge);
    KDISPATCH_FOR_ROWS sums[r].add(biases);
  } else if constexpr (requires { places.row(0); }) {
    if (bias.data != nullptr) {
      KDISPATCH_FOR_ROWS sums[r].add(hn::Set(d, bias.data[places.row(r) * bias.row]));
    }
  }
  if (rectifies(epilogue.activation)) {
    KDISPATCH_FOR_ROWS sums[r].rectify();
    if (epilogue.activation.kind == Activation::Relu6) {
      const auto six = hn::Set(d, 6);
      KDISPATCH_FOR_ROWS sums[r].cap(six);
    }
  }
  KDISPATCH_FOR_ROWS {
    if (places.has(r)) sums[r].store(output + col + places.offset(r), edge);
  }
}

/// The same for one vector of each row.
template <class T, std::size_t Count, class Span, class Places, int Rows = Count>
HWY_INLINE void finish_span(const Vecs<T, Count>& sums, const Epilogue<T>& epilogue, T* output,
                            const Places& places, Span span) {
  TileRow<Tag<T>, 1, std::is_same_v<Span, EdgeSpan<T>>> rows[Rows];
  KDISPATCH_FOR_ROWS rows[r].fill(sums[r]);
  finish_tile(rows, epilogue, output, places, span.offset, span.count);
}

/// Completes the epilogue for `rows` that `finish_tile` has stored, each at `start_of(row)`. Those
/// that adjoin in memory take one call, which matters where they are only a vector or two long.
template <class T, class StartOf>
HWY_INLINE void activate_stored(const StartOf& start_of, Index rows, Index cols,
                                Activator<T> activation) {
  for (Index row = 0; row < rows && !is_fused(activation);) {
    T* const run = start_of(row);
    Index count = cols;
    while (++row < rows && start_of(row) == run + count) count += cols;
    activate_row(run, run, count, activation);
  }
}

template <class T>
HWY_INLINE void activate_stored_rows(Matrix<T> c, Index rows, Index cols, Activator<T> activation) {
  activate_stored([&](Index row) KDISPATCH_LAMBDA { return c.data + row * c.row; }, rows, cols,
                  activation);
}

/// The places of a tile of one row.
struct RowPlace {
  Index index;
  Index start;

  HWY_INLINE Index row(int /*r*/) const { return index; }
  HWY_INLINE Index offset(int /*r*/) const { return start; }
  HWY_INLINE static bool has(int /*r*/) { return true; }
};

/// `finish_tile` for those `cols` of a row whose sums gathered in memory. `sums` starts at the
/// first.
template <class T>
HWY_INLINE void finish_row(const T* sums, const Epilogue<T>& epilogue, T* output, RowPlace place,
                           Range cols) {
  Index col = cols.begin;
  for (; !is_fallback && col + width<T> <= cols.end; col += width<T>, sums += width<T>) {
    TileRow<Tag<T>, panel_vectors, false> whole[1];
    whole[0].load(sums, 0);
    finish_tile(whole, epilogue, output, place, col, 0);
  }
  for (; col < cols.end; col += lanes<T>, sums += lanes<T>) {
    const Index count = std::min(cols.end - col, lanes<T>);
    finish_span(Vecs<T, 1>{load_edge(Tag<T>(), sums, count)}, epilogue, output, place,
                EdgeSpan<T>{col, count});
  }
}

/// The whole epilogue, for a block of such rows.
template <class T>
void finish_sums(Matrix<const T> sums, const Epilogue<T>& epilogue_arg, Matrix<T> c, Index rows,
                 Index cols) {
  const Epilogue<T> epilogue = epilogue_arg;
  for (Index row = 0; row < rows; ++row) {
    finish_row(sums.data + row * sums.row, epilogue, c.data, {row, row * c.row}, {0, cols});
    activate_stored_rows(c.from(row, 0), 1, cols, epilogue.activation);
  }
}

}  // namespace kdispatch::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
