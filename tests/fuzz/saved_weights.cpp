// load_weights. What loads can be used, and saves again to the same value.
#include <kdispatch/kdispatch.hpp>
#include <optional>

#include "fuzz/use_weights.hpp"
#include "support/records.hpp"

namespace fuzz::saved_weights {

using kd::detail::RecordHeader;
using kd::detail::RecordKind;
using support::Bytes;

RecordHeader header_of(std::span<const std::byte> bytes) {
  RecordHeader header;
  std::copy_n(bytes.data(), std::min(bytes.size(), sizeof(header)),
              reinterpret_cast<std::byte*>(&header));
  return header;
}

/// Gives each record, and each part of a joined one, the checksum that it should have.
void repair(std::span<std::byte> rest) {
  while (rest.size() >= sizeof(RecordHeader)) {
    RecordHeader header = header_of(rest);
    if (header.size < sizeof(header) || header.size > rest.size() || header.size % 32 != 0) return;
    if (header.description.kind == RecordKind::Joined)
      repair(rest.first(header.size).subspan(sizeof(header)));
    header.checksum = kd::detail::record_checksum(rest.data(), header.size);
    std::memcpy(rest.data(), &header, sizeof(header));
    rest = rest.subspan(header.size);
  }
}

/// The one that they were packed under, which a call on them needs.
template <class Holder>
kd::Precision precision_for(const Holder& weights) {
  const bool fast = kd::detail::is_packed_for_fast(kd::detail::Access::contents(weights));
  return fast ? kd::Precision::Fast : kd::Precision::Full;
}

// Each uses the weights, and returns some of their values.

template <class T>
std::string use(const kd::PackedWeights<T>& weights) {
  if constexpr (std::same_as<T, std::int8_t>) {
    multiply_with<std::uint8_t, std::int32_t>(weights);
    return ends_of<T>(weights);
  } else if constexpr (std::same_as<T, double>) {
    multiply_with<T, T>(weights);
    return ends_of<T>(weights);
  } else {
    // All are multiplied as `Weights`, which lack the floats that small codes keep beside them.
    if constexpr (std::same_as<T, float>) multiply_with<T, T>(weights, precision_for(weights));
    return ends_of<float>(weights);
  }
}

std::string use(const kd::QuantizedWeights& weights) { return ends_of<float>(weights); }

std::string use(const kd::Weights& weights) {
  multiply_with<float, float>(weights, precision_for(weights));
  const kd::Weights all = kd::slice_outputs(weights, 0, weights.extent(1));
  require(all.memory_bytes() == weights.memory_bytes(), "a slice keeps what it was cut from");
  return ends_of<float>(all);
}

template <class Filter>
requires requires(const Filter& filter) { filter.extents(); }
std::string use(const Filter& weights) {
  constexpr bool transposed = std::same_as<Filter, kd::PackedConvTransposeWeights>;
  const auto [groups, outputs, inputs, height, width] = kd::detail::Access::contents(weights).shape;
  if (height * width == 0 || !is_small(groups * outputs) || !is_small(groups) ||
      !is_small(std::max<Index>(groups * inputs, 1) * height * width))
    return {};
  const Index side = 8;  // enough for Winograd
  std::array from{Index{1}, groups * inputs, height + side - 1, width + side - 1};
  std::array to{Index{1}, groups * outputs, side, side};
  if (transposed) std::swap_ranges(from.begin() + 2, from.end(), to.begin() + 2);
  const std::vector<float> x(from[1] * from[2] * from[3], 1);
  std::vector<float> y(to[1] * to[2] * to[3]);
  kd::Config config{.max_threads = 1};
  if constexpr (!std::same_as<Filter, kd::QuantizedConvWeights>)
    config.precision = precision_for(weights);
  const kd::RuntimeDispatcher serial{config};
  const kd::ConvOptions options{.groups = groups, .quantize_activations = true};
  if constexpr (transposed) {
    kd::conv_transpose2d(serial, kd::view(x.data(), from), weights, kd::view(y.data(), to),
                         options);
  } else {
    kd::conv2d(serial, kd::view(x.data(), from), weights, kd::view(y.data(), to), options);
  }
  return as_string(std::as_bytes(std::span(y)));
}

template <class Holder>
void load_as(std::span<const std::byte> bytes) {
  std::optional<Holder> weights;
  try {
    weights = kd::load_weights<Holder>(bytes);
  } catch (const kd::Error&) {
    return;
  }
  const Bytes saved = kd::save_weights(*weights);
  require(saved.size() <= 64 * kd::saved_weights_size(bytes), "weights grow 64 times at most");
  const support::Guarded copy(saved);
  const auto again = kd::load_weights<Holder>(copy.bytes);
  require(use(again) == use(*weights), "weights that are saved again keep their values");
  require(as_string(kd::save_weights(again)) == as_string(saved), "equal weights give equal bytes");
}

void run(std::string_view input) {
  // Zeros make up the size that the header gives, so that an edit of the extents can succeed.
  std::string text(input);
  const RecordHeader header = header_of(std::as_bytes(std::span(text)));
  if (header.size > text.size() && header.size <= 1 << 15) text.resize(header.size);
  repair(std::as_writable_bytes(std::span(text)));
  // The checksum that was drawn is free to say how the bytes are aligned.
  const support::Guarded guarded(std::as_bytes(std::span(text)), header.checksum % 16 / 13 * 2);

  const auto bytes = guarded.bytes;
  switch (header.description.kind) {
    case RecordKind::F32:
    case RecordKind::Q16: load_as<kd::PackedWeights<float>>(bytes); break;
    case RecordKind::F64: load_as<kd::PackedWeights<double>>(bytes); break;
    case RecordKind::BF16: load_as<kd::PackedWeights<kd::bfloat16>>(bytes); break;
    case RecordKind::F16: load_as<kd::PackedWeights<kd::float16>>(bytes); break;
    case RecordKind::I8: load_as<kd::PackedWeights<std::int8_t>>(bytes); break;
    case RecordKind::Quantized:
    case RecordKind::CoarseQuantized: load_as<kd::QuantizedWeights>(bytes); break;
    case RecordKind::QuantizedConv: load_as<kd::QuantizedConvWeights>(bytes); break;
    case RecordKind::ConvTranspose:
    case RecordKind::FastConvTranspose: load_as<kd::PackedConvTransposeWeights>(bytes); break;
    default: load_as<kd::PackedConvWeights>(bytes);
  }
  load_as<kd::Weights>(bytes);
}

/// The records that stand for users' files, each part of the joined ones, and a small join.
std::vector<std::string> seeds() {
  std::vector<std::string> all;
  for (const char* folder : {FUZZ_TESTS "/precision/version1", FUZZ_TESTS "/precision/version3",
                             FUZZ_TESTS "/precision/version4"}) {
    for (const auto& file : std::filesystem::directory_iterator(folder)) {
      for (const Bytes& record : support::records_in(file.path())) all.push_back(as_string(record));
    }
  }
  std::ranges::sort(all);
  for (const char* file :
       {FUZZ_TESTS "/weights/version5/joined.bin", FUZZ_TESTS "/weights/version2/joined.bin"}) {
    const Bytes joined = support::records_in(file).front();
    for (auto rest = std::span(joined).subspan(sizeof(RecordHeader)); !rest.empty();) {
      all.push_back(as_string(rest.first(kd::saved_weights_size(rest))));
      rest = rest.subspan(all.back().size());
    }
  }
  const auto last = kd::load_weights<kd::Weights>(std::as_bytes(std::span(all.back())));
  all.push_back(as_string(kd::save_weights(kd::join_outputs({last, last}))));
  all.push_back(as_string(kd::save_weights(kd::Weights())));
  return all;
}

const Registered target({"saved_weights", Input::Binary, seeds, run});

}  // namespace fuzz::saved_weights
