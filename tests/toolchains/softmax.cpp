// A small program, for the checks of flags.
#include <kdispatch/kdispatch.hpp>
#include <vector>

int main() {
  std::vector<float> row(64, 3);
  const auto x = kdispatch::view(row, {1, 64});
  kdispatch::softmax(x, x);
  return row[63] == 1.0F / 64 ? 0 : 1;
}
