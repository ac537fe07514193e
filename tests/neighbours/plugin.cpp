// A plug-in with a hidden copy of kdispatch.
#include "neighbours/plugin.hpp"

#include <atomic>
#include <kdispatch/par_for.hpp>

#include "neighbours/products.hpp"

namespace neighbours {
namespace {

constexpr int size = 96;

bool on_threads() {
  std::atomic<std::size_t> visited{0};
  kd::par_for(1000, 1, [&](std::size_t /*offset*/, std::size_t count) { visited += count; });
  return visited == 1000 && multiplies({.path = kd::Path::Tiled});
}

std::shared_ptr<void> pack() {
  const std::vector<float> b = small_integers<float>(size * size, 11);
  return std::make_shared<kd::PackedWeights<float>>(kd::pack_weights(kd::view(b, {size, size})));
}

bool use_packed(const void* packed) {
  const std::vector<float> b = small_integers<float>(size * size, 11);
  std::vector<float> identity(b.size());
  for (int i = 0; i < size; ++i) identity[i * size + i] = 1;
  std::vector<float> c(b.size());
  kd::matmul(kd::RuntimeDispatcher{{}}, kd::view(identity, {size, size}),
             *static_cast<const kd::PackedWeights<float>*>(packed), kd::view(c, {size, size}));
  return c == b;
}

}  // namespace

extern "C" [[gnu::visibility("default")]] const Plugin plugin{
    .threads = [] { return kd::Machine::detect().threads; },
    .serial = [] { return multiplies({.path = kd::Path::Tiled, .max_threads = 1}); },
    .on_threads = on_threads,
    .on_blas = [] { return multiplies(on_blas); },
    .pack = pack,
    .use_packed = use_packed,
    .bad_call = [] { kd::par_for(-1, [](std::size_t /*offset*/, std::size_t /*count*/) {}); }};

}  // namespace neighbours
