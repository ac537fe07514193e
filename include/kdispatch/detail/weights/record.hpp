// Writes and validates the record that holds saved weights: a header with a checksum, and a
// payload. docs/weight-format.md is the specification. Users keep these bytes, so nothing that a
// released version specifies may change.
//
// The containers of bytes are template arguments, so that a file that saves no weights instantiates
// none of this.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string_view>

#include "kdispatch/base/checks.hpp"
#include "kdispatch/detail/weights/checksum.hpp"
#include "kdispatch/detail/weights/extent_limit.hpp"
#include "kdispatch/plan/formats.hpp"
#include "kdispatch/types/weight_options.hpp"

namespace kdispatch::detail {

/// The kinds of record. GGUF's formats have further kinds, which the table `formats` lists.
enum class RecordKind : Index {
  F32 = 1,
  F64,
  BF16,
  F16,
  I8,
  Quantized,
  Conv,
  Joined,
  QuantizedConv,
  ConvTranspose,
  CoarseQuantized,
  Q16,
  FastConv,
  FastConvTranspose
};

struct KindTraits {
  std::string_view holder;  ///< the class that saves and loads this kind
  /// The version that added the kind. Its records carry that version, so that older releases open
  /// all that they understand. It is 0 for an unknown kind.
  std::uint64_t version = 0;
  std::optional<ElementType> type{};  ///< for a matrix, the first format that is saved as this kind
};

/// A row for each `RecordKind`, by its number.
inline constexpr std::array record_kinds{
    KindTraits{"weights of an unknown kind"},
    KindTraits{"PackedWeights<float>", 1, ElementType::F32},
    KindTraits{"PackedWeights<double>", 1, ElementType::F64},
    KindTraits{"PackedWeights<bfloat16>", 1, ElementType::BF16},
    KindTraits{"PackedWeights<float16>", 1, ElementType::F16},
    KindTraits{"PackedWeights<int8_t>", 1, ElementType::I8},
    KindTraits{"QuantizedWeights", 1, ElementType::Q8},
    KindTraits{"PackedConvWeights", 1},
    KindTraits{"Weights", 2},
    KindTraits{"QuantizedConvWeights", 3},
    KindTraits{"PackedConvTransposeWeights", 3},
    KindTraits{"QuantizedWeights", 3, ElementType::Q8},
    KindTraits{"PackedWeights<float>", 4, ElementType::Q16},
    KindTraits{"PackedConvWeights", 4},
    KindTraits{"PackedConvTransposeWeights", 4}};

/// `kind` may be any number that a file holds.
inline KindTraits traits_of(RecordKind kind) {
  if (is_named(kind, record_kinds)) return record_kinds[static_cast<std::size_t>(kind)];
  for (std::size_t row = 0; row < formats.size(); ++row) {
    if (RecordKind{formats[row].saved_kind} == kind)
      return {"Weights", static_cast<std::uint64_t>(formats[row].saved_since),
              static_cast<ElementType>(row)};
  }
  return record_kinds[0];
}

/// What the payload holds. A field that the kind does not use is 0.
struct Description {
  RecordKind kind{};
  Index inputs = 0;   ///< k, or the input channels of a group
  Index outputs = 0;  ///< n, or the output channels of a group
  Index panel_width = 0;
  Index bits = 0;
  Index block = 0;
  RecordKind scale_kind{};
  Index has_zero_points = 0;
  Index groups = 0;
  Index filter_height = 0;
  Index filter_width = 0;
  Index has_winograd = 0;

  friend bool operator==(const Description&, const Description&) = default;
};

inline constexpr std::uint64_t record_magic = 0x544847494557444B;  // "KDWEIGHT"
inline constexpr std::uint64_t record_version = 5;
inline constexpr Index record_alignment = 64;

struct RecordHeader {
  std::uint64_t magic = record_magic;
  std::uint64_t version = record_version;
  std::uint64_t size = 0;
  std::uint64_t checksum = 0;  ///< of all that follows it
  Description description;
};
static_assert(sizeof(RecordHeader) == 2 * record_alignment);

inline std::uint64_t record_checksum(const std::byte* record, std::size_t size) {
  constexpr std::size_t start = offsetof(RecordHeader, description);
  return checksum_of(record + start, size - start);
}

inline std::size_t record_size(Index payload_bytes) {
  return sizeof(RecordHeader) + static_cast<std::size_t>(round_up(payload_bytes, record_alignment));
}

/// Builds a record. `fill(payload)` writes the payload, which starts out as zeros.
template <class Bytes, class Fill>
Bytes write_record(const Description& description, Index payload_bytes, const Fill& fill) {
  check_little_endian<Bytes>();
  // Weights with an extent of 0 can exceed the limit in another extent, and would then not load.
  if (!within_extent_limit({description.inputs, description.outputs, description.groups,
                            description.filter_height, description.filter_width}))
    fail("save_weights: ", extent_limit_text);
  Bytes record(record_size(payload_bytes));
  RecordHeader header{.version = traits_of(description.kind).version,
                      .size = record.size(),
                      .description = description};
  std::memcpy(record.data(), &header, sizeof(header));
  fill(record.data() + sizeof(header));
  header.checksum = record_checksum(record.data(), record.size());
  std::memcpy(record.data(), &header, sizeof(header));
  return record;
}

/// Returns the header of the first record, after checking that the whole record lies within
/// `bytes`.
template <class Bytes>
RecordHeader read_header(const char* op, const Bytes& bytes) {
  check_little_endian<Bytes>();
  RecordHeader header;
  // The bytes may end within the header. The missing fields then keep their valid defaults, so that
  // a wrong magic number or version is reported before the short length.
  std::copy_n(bytes.data(), std::min(bytes.size(), sizeof(header)),
              reinterpret_cast<std::byte*>(&header));
  if (header.magic != record_magic) {
    fail(op, ": these are not saved weights: the bytes do not start with KDWEIGHT");
  }
  if (header.version < 1 || header.version > record_version) {
    fail(op, ": the bytes are in format version ", header.version,
         ", but this release of kdispatch reads versions 1 to ", record_version);
  }
  if (bytes.size() < sizeof(header)) {
    fail(op, ": the bytes are cut short: there are ", bytes.size(), ", and a header takes ",
         sizeof(header));
  }
  if (header.size < sizeof(header) || header.size % record_alignment != 0) {
    fail(op, ": the bytes are damaged: their header gives a size of ", header.size);
  }
  if (header.size > bytes.size()) {
    fail(op, ": the bytes are cut short: there are ", bytes.size(), ", and their header gives ",
         header.size);
  }
  return header;
}

/// What `load_weights` takes beside the bytes.
struct Loading {
  const std::shared_ptr<const void>& owner;
  LoadOptions options;
};

/// A record whose size and version are valid. The loader must still check its description, because
/// the checksum may be forged, or not verified.
struct Record {
  Description description;
  std::size_t size = 0;
  std::shared_ptr<const std::byte> payload;

  static void require(bool holds, const char* what) {
    if (!holds) fail("load_weights: the bytes are damaged: ", what);
  }

  static void require_extents(std::initializer_list<Index> extents) {
    require(within_extent_limit(extents), extent_limit_text);
  }

  /// Compares with what `save_weights` would have written for the fields that were read.
  void require_match(const Description& expected, Index payload_bytes) const {
    require(description == expected, "the header holds a field that is not valid for its kind");
    require(size == record_size(payload_bytes), "their size does not match their extents");
  }
};

template <class Bytes>
Record open_record(const Bytes& bytes, const Loading& loading) {
  const RecordHeader header = read_header("load_weights", bytes);
  Record::require(!loading.options.verify_checksum ||
                      record_checksum(bytes.data(), header.size) == header.checksum,
                  "the checksum does not match");
  const std::uint64_t version = traits_of(header.description.kind).version;
  Record::require(version == 0 || header.version == version,
                  "the version is not that of their kind");
  return {header.description, header.size, {loading.owner, bytes.data() + sizeof(header)}};
}

template <class Bytes>
Record open_record(const Bytes& bytes, const Loading& loading, RecordKind kind) {
  Record record = open_record(bytes, loading);
  const std::string_view found = traits_of(record.description.kind).holder;
  const std::string_view expected = traits_of(kind).holder;
  if (found != expected) fail("load_weights: the bytes hold ", found, ", expected ", expected);
  return record;
}

}  // namespace kdispatch::detail
