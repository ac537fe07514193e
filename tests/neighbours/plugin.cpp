// A plug-in with a hidden copy of kdispatch.
#include "neighbours/plugin.hpp"

#include <algorithm>
#include <atomic>
#include <kdispatch/kdispatch.hpp>

#include "neighbours/products.hpp"

namespace neighbours {
namespace {

constexpr int size = 24;

bool on_threads() {
  std::atomic<std::size_t> visited{0};
  kd::par_for(1000, 1, [&](std::size_t /*offset*/, std::size_t count) { visited += count; });
  return visited == 1000 && multiplies({.path = kd::Path::Tiled});
}

/// One matrix, also as a 1x1 filter.
struct Packed {
  std::vector<float> b = small_integers<float>(size * size, 11);
  kd::PackedWeights<float> matrix = kd::pack_weights(kd::view(b, {size, size}));
  kd::PackedConvWeights filter = kd::pack_conv_weights(kd::view(b, {size, size, 1, 1}));
};

/// The first rows of the identity pick those of the matrix.
bool use_packed(const void* erased, int rows) {
  const auto& packed = *static_cast<const Packed*>(erased);
  std::vector<float> identity(rows * size);
  for (int i = 0; i < rows; ++i) identity[i * size + i] = 1;
  std::vector<float> c(identity.size());
  kd::matmul(kd::RuntimeDispatcher{{}}, kd::view(identity, {rows, size}), packed.matrix,
             kd::view(c, {rows, size}));
  return std::equal(c.begin(), c.end(), packed.b.begin());
}

bool use_filter(const void* erased) {
  const auto& packed = *static_cast<const Packed*>(erased);
  std::vector<float> y(size);
  std::vector<float> pixel(size);
  pixel[0] = 1;
  kd::conv2d(kd::Dispatcher<kd::Config{.path = kd::Path::Common}>{},
             kd::view(pixel, {1, size, 1, 1}), packed.filter, kd::view(y, {1, size, 1, 1}));
  for (int output = 0; output < size; ++output) {
    if (y[output] != packed.b[output * size]) return false;
  }
  return true;
}

}  // namespace

extern "C" [[gnu::visibility("default")]] const Plugin plugin{
    .threads = [] { return kd::Machine::detect().threads; },
    .serial = [] { return multiplies({.path = kd::Path::Tiled, .max_threads = 1}); },
    .on_threads = on_threads,
    .on_blas = [] { return multiplies(on_blas); },
    .has_vectors = [] { return kd::Machine::detect().isa != kd::Isa::Scalar; },
    .pack = []() -> std::shared_ptr<void> { return std::make_shared<Packed>(); },
    .use_packed = use_packed,
    .use_filter = use_filter,
    .bad_call = [] { kd::par_for(-1, [](std::size_t /*offset*/, std::size_t /*count*/) {}); }};

}  // namespace neighbours
