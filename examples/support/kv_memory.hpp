// Room for the keys and values of every layer, in a type that is chosen at run time.
#pragma once

#include <sys/mman.h>
#include <kdispatch/kdispatch.hpp>

#include <array>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <variant>

namespace examples {

namespace kd = kdispatch;

/// A value of the type of its elements.
using CacheType = std::variant<float, kd::float16, std::int8_t>;

inline CacheType cache_type_named(const std::string& name) {
  if (name == "f32") return float{};
  if (name == "f16") return kd::float16{};
  if (name == "int8") return std::int8_t{};
  throw std::invalid_argument("cache is '" + name + "', expected f32, f16 or int8");
}

class KvMemory {
 public:
  /// `extents` are those of a `KvCacheOf`.
  KvMemory(CacheType type, std::int64_t layers, const std::array<std::int64_t, 4>& extents)
      : type_(type),
        extents_{2 * layers, extents[0], extents[1], extents[2], extents[3]},
        elements_(allocate(std::visit([](auto one) { return sizeof(one); }, type) * extents[3])),
        scales_(has_8_bits() ? allocate(sizeof(float)) : nullptr) {}

  [[nodiscard]] bool has_8_bits() const { return std::holds_alternative<std::int8_t>(type_); }

  /// Calls `body(cache)` with one layer's, for sequences with those lengths and pages.
  template <class Body>
  void with_layer(std::int64_t layer, kd::View<const std::int64_t, 1> lengths,
                  const std::optional<kd::View<const std::int64_t, 2>>& page_table,
                  const Body& body) const {
    const auto typed = [&]<class T>(T /*element*/) {
      const auto all = kd::view(static_cast<T*>(elements_.get()), extents_);
      kd::KvCacheOf<T> cache{all.select(0, 2 * layer), all.select(0, 2 * layer + 1), lengths,
                             page_table};
      if constexpr (std::is_integral_v<T>) {
        const auto scales =
            kd::view(static_cast<float*>(scales_.get()), all.select(4, 0).extents());
        cache.k_scales = scales.select(0, 2 * layer);
        cache.v_scales = scales.select(0, 2 * layer + 1);
      }
      body(cache);
    };
    std::visit(typed, type_);
  }

 private:
  struct Free {
    void operator()(void* memory) const { std::free(memory); }
  };
  using Memory = std::unique_ptr<void, Free>;

  /// It takes up memory only once it is written. Decode reads huge pages about a fifth faster, but
  /// they would double the size of a small cache.
  [[nodiscard]] Memory allocate(std::size_t row_bytes) const {
    constexpr std::size_t huge_page = 2 << 20;
    const std::size_t rows = extents_[0] * extents_[1] * extents_[2] * extents_[3];
    const std::size_t bytes = (rows * row_bytes / huge_page + 1) * huge_page;
    Memory memory(std::aligned_alloc(huge_page, bytes));
    if (!memory) {
      throw std::length_error("there is no room for a KV cache of " + std::to_string(bytes >> 20) +
                              " MB: ask for fewer tokens, or for fewer sequences at once");
    }
#ifdef MADV_HUGEPAGE
    if (bytes > 4 * huge_page) madvise(memory.get(), bytes, MADV_HUGEPAGE);
#endif
    return memory;
  }

  CacheType type_;
  std::array<std::int64_t, 5> extents_;  ///< K and V of each layer, then those of a `KvCacheOf`
  Memory elements_;
  Memory scales_;
};

}  // namespace examples
