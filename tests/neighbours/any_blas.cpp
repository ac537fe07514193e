// One object file, linked to each BLAS in turn, with integers of 32 bits or of 64.
#include <array>

#include "neighbours/products.hpp"

namespace {

/// Leaves set bits where the upper halves of the arguments will lie.
[[gnu::noinline]] void soil_the_stack() {
  std::array<volatile long, 4096> words;
  for (volatile long& word : words) word = -1;
}

}  // namespace

int main() {
  using neighbours::multiplies, neighbours::on_blas;
  soil_the_stack();
  return multiplies<float>(on_blas) && multiplies<double>(on_blas) ? 0 : 1;
}
