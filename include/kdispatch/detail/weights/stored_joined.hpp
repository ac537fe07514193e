// Saves and loads `Weights`, which may join several matrices of different formats. A single part is
// saved as that part's own record. Several parts are saved as a `Joined` record, whose payload is
// their records in order.
#pragma once

#include <algorithm>

#include "kdispatch/detail/weights/joined.hpp"
#include "kdispatch/detail/weights/stored_matrix.hpp"

namespace kdispatch::detail {

inline Description describe(const JoinedWeights& weights) {
  return {.kind = RecordKind::Joined, .inputs = weights.k, .outputs = weights.n};
}

template <class Bytes>
Bytes save_joined(const JoinedWeights& weights) {
  const auto save = [](const WeightsPart& part) {
    return with_element(
        part.type, [&]<class B>(std::type_identity<B>) { return save_matrix<Bytes, B>(part); });
  };
  if (weights.parts.size() == 1) return save(weights.parts.front());
  Index bytes = 0;
  for (const WeightsPart& part : weights.parts)
    bytes += static_cast<Index>(record_size(part.bytes()));
  return write_record<Bytes>(describe(weights), bytes, [&](std::byte* to) {
    for (const WeightsPart& part : weights.parts) {
      const auto saved = save(part);
      to = std::copy(saved.begin(), saved.end(), to);
    }
  });
}

template <class Opened>
WeightsPart load_part(const Opened& record) {
  const KindTraits kind = traits_of(record.description.kind);
  const ElementType type = kind.type.value_or(ElementType::F64);
  if (type == ElementType::F64 || type == ElementType::I8)
    fail("load_weights: the bytes hold ", kind.holder, ", expected Weights that multiply floats");
  return {
      with_element(type, [&]<class B>(std::type_identity<B>) { return load_matrix<B>(record); })};
}

template <class Bytes>
JoinedWeights load_joined(const Bytes& bytes, const Loading& loading) {
  const auto record = open_record(bytes, loading);
  if (record.description.kind != RecordKind::Joined) return JoinedWeights(load_part(record));
  JoinedWeights weights;
  weights.k = record.description.inputs;
  Record::require_extents({weights.k, record.description.outputs});
  const Bytes payload{record.payload.get(), record.size - sizeof(RecordHeader)};
  for (Bytes rest = payload; !rest.empty();) {
    const auto inner = open_record(rest, loading);
    Record::require(inner.description.kind != RecordKind::Joined, "joined weights are nested");
    WeightsPart part = load_part(inner);
    Record::require(part.k == weights.k && part.n <= record.description.outputs - weights.n,
                    "a part does not fit the extents of the whole");
    if (part.data == inner.payload) {  // a borrowed part keeps the whole payload alive
      part.kept = payload.data();
      part.kept_bytes = std::ssize(payload);
    }
    weights.append(part);
    rest = rest.subspan(inner.size);
  }
  record.require_match(describe(weights), std::ssize(payload));
  return weights;
}

}  // namespace kdispatch::detail
