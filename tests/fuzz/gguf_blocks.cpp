// import_gguf_weights. What it takes has the values that the tests' own decoder finds, and can be
// multiplied, saved and loaded.
#include <kdispatch/kdispatch.hpp>

#include "fuzz/use_weights.hpp"
#include "support/gguf.hpp"
#include "support/guarded_memory.hpp"

namespace fuzz::gguf_blocks {

/// The blocks follow it.
struct Head {
  std::uint64_t type = 0;
  kd::GgufExtents extents;
  std::uint64_t slack = 0;  ///< its low bits shift the bytes, and the next one keeps their number
};

void check_output(const kd::Weights& weights, const support::GgufLayout& layout,
                  std::span<const std::byte> bytes, Index output) {
  const Index k = weights.extent(0);
  std::vector<float> row(k);
  kd::gather_rows(weights, kd::view(&output, {1}), kd::view(row, {1, k}));
  for (Index i = 0; i < k; ++i) {
    const support::GgufBlock block(&bytes[(output * k + i) / layout.weights * layout.bytes]);
    const auto expected =
        static_cast<float>(block.weight(layout.type, static_cast<int>(i % layout.weights)));
    require(row[i] == expected || (std::isnan(row[i]) && std::isnan(expected)),
            "each weight keeps its value to one rounding");
  }
}

/// Repeats or cuts the blocks to fit small extents, so that an edit of those can succeed.
void fit(std::string& blocks, kd::GgufType type, kd::GgufExtents extents) {
  const auto* const layout =
      std::ranges::find(support::gguf_layouts, type, &support::GgufLayout::type);
  if (layout == support::gguf_layouts.end() || extents.inputs < 0 || extents.inputs > 1024 ||
      extents.outputs < 0 || extents.outputs > 70)
    return;
  const std::size_t size = extents.inputs / layout->weights * layout->bytes * extents.outputs;
  while (!blocks.empty() && blocks.size() < size) blocks += blocks;
  blocks.resize(size);
}

void run(std::string_view input) {
  Head head;
  if (input.size() < sizeof(head)) return;
  std::memcpy(&head, input.data(), sizeof(head));
  const auto type = static_cast<kd::GgufType>(head.type);
  std::string blocks(input.substr(sizeof(head)));
  if ((head.slack & 4) == 0) fit(blocks, type, head.extents);
  const support::Guarded file(std::as_bytes(std::span(blocks)), head.slack & 3);

  kd::Weights weights;
  try {
    weights = kd::import_gguf_weights(type, file.bytes, head.extents);
  } catch (const kd::Error&) {
    return;
  }
  const auto [k, n] = head.extents;
  require(weights.extent(0) == k && weights.extent(1) == n, "the extents are those given");
  if (!blocks.empty()) {
    for (const Index output : {Index{0}, n - 1})
      check_output(weights, support::layout_of(type), file.bytes, output);
  }
  multiply_with<float, float>(weights);
  const auto again = kd::load_weights<kd::Weights>(kd::save_weights(weights));
  require(ends_of<float>(again) == ends_of<float>(weights), "saved weights keep their values");
}

std::vector<std::string> seeds() {
  std::vector<std::string> all;
  for (const support::GgufLayout& layout : support::gguf_layouts) {
    const Head head{static_cast<std::uint64_t>(layout.type), {2 * layout.weights, 3}};
    std::string& seed = all.emplace_back(as_string(std::as_bytes(std::span(&head, 1))));
    for (Index i = 0; i < layout.bytes; ++i) seed += static_cast<char>(i * 37 % 120);
  }
  return all;
}

const Registered target({"gguf_blocks", Input::Binary, seeds, run});

}  // namespace fuzz::gguf_blocks
