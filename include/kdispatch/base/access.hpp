#pragma once

#include <memory>
#include <utility>

namespace kdispatch {
template <class T>
class PackedWeights;
class QuantizedWeights;
class PackedConvWeights;
class PackedConvTransposeWeights;
class QuantizedConvWeights;
class Weights;
}  // namespace kdispatch

namespace kdispatch::detail {

/// The friend of the public classes, through which the library reaches their private members.
struct Access {
  template <class Holder, class Contents>
  static Holder make(Contents contents) {
    Holder holder;
    holder.contents_ = std::make_shared<const Contents>(std::move(contents));
    return holder;
  }

  template <class Dispatcher>
  static constexpr const auto& pool(const Dispatcher& dispatcher) {
    return dispatcher.pool_;
  }
  template <class Table>
  static constexpr auto index(const Table& table) {
    return table.index();
  }

  /// Returns a holder's contents. They are empty if it was default-constructed or moved from.
  template <class Holder>
  static const auto& contents(const Holder& holder) {
    static const typename decltype(holder.contents_)::element_type empty{};
    return holder.contents_ ? *holder.contents_ : empty;
  }
};

}  // namespace kdispatch::detail
