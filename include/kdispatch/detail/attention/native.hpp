// The driver of `Path::Simd` and `Path::Tiled`.
#pragma once

#include <optional>
#include <utility>

#include "kdispatch/detail/attention/decode.hpp"
#include "kdispatch/detail/attention/key_runs.hpp"
#include "kdispatch/detail/attention/pieces.hpp"
#include "kdispatch/detail/attention/prefill.hpp"
#include "kdispatch/detail/runtime/workers.hpp"

namespace kdispatch::detail {

class AttentionWorker {
 public:
  AttentionWorker(Carver& carver, const Attention& attention, const SdpaSchedule& schedule,
                  const AttentionToolbox& tools)
      : attention_(attention), tools_(tools) {
    if (schedule.prefill_rows > 0) prefill_.emplace(carver, attention, schedule, tools);
    if (schedule.decode_rows > 0) decode_.emplace(carver, attention, schedule, tools);
  }

  /// Runs `some` of a sequence's pieces.
  void run(const Sequence& sequence, const SequencePieces& pieces, Range some) const {
    const SequenceCut& cut = pieces.cut;
    const SdpaProblem& problem = attention_.problem;
    const Index heads = group_size(problem);
    for (Index piece = some.begin; piece < some.end; ++piece) {
      const Index index = piece / cut.chunks;
      const Index chunk = piece % cut.chunks;
      const Range band = Range{0, problem.kv_heads}.from(index / cut.blocks * cut.band, cut.band);
      // Under a causal mask the last block is the longest, so it goes first.
      const Index block = cut.blocks - 1 - index % cut.blocks;
      if (block == 0 && chunk == 0)
        attention_.clear_padding(sequence, {band.begin * heads, band.end * heads});
      const HeadGroup group(attention_, sequence, band.begin, heads);
      const Unit unit{group, band.size(),
                      group.rows().from(block * cut.block_rows, cut.block_rows)};
      if (unit.rows.empty()) continue;
      if (cut.chunks > 1) {
        run_chunk(unit, pieces, index, chunk);
      } else {
        with_kernel(cut, [&](const auto& kernel) { kernel.run(unit); });
      }
    }
  }

 private:
  template <class Body>
  void with_kernel(const SequenceCut& cut, const Body& body) const {
    if (cut.decodes && decode_) body(*decode_);
    if (!cut.decodes && prefill_) body(*prefill_);
  }

  /// Whoever ends a unit's last chunk merges them all.
  void run_chunk(const Unit& unit, const SequencePieces& pieces, Index index, Index chunk) const {
    const SequenceCut& cut = pieces.cut;
    const auto memory = [&](Index each) {
      return pieces.partials + (index * cut.chunks + each) * cut.chunk_elements(attention_.problem);
    };
    const Range all = unit.first.sight(unit.rows).any;
    if (const Range keys = key_chunk(all, chunk); !keys.empty() || chunk == 0)
      with_kernel(cut, [&](const auto& kernel) { kernel.run_chunk(unit, keys, memory(chunk)); });
    if (pieces.pending[index].fetch_sub(1, std::memory_order_acq_rel) > 1) return;
    finish_chunks(attention_, tools_, unit, all, [&](Index each, Range /*keys*/) {
      return PartialSoftmax(memory(each), unit.all_rows(), attention_.problem.value_dim);
    });
  }

  const Attention& attention_;
  const AttentionToolbox& tools_;
  std::optional<Prefill> prefill_;
  std::optional<Decode> decode_;
};

/// `work` is that of all the sequences. It is a template so that it compiles only if called.
template <class T>
[[gnu::noinline]] void sdpa_native(Attention attention, const SdpaSchedule& schedule, double work,
                                   const AttentionToolbox& tools, Workers workers) {
  const Scratch scratch(workers.count, [&](Carver& carver) {
    return AttentionWorker(carver, attention, schedule, tools);
  });
  const Scratch shared(
      1,
      [&](Carver& carver) {
        return std::pair{Pieces(carver, attention.problem, schedule),
                         carve_key_runs(carver, attention)};
      },
      attention.sequences.batch_rows());
  if (workers.dry_run) return;
  const Pieces pieces = shared[0].first;
  workers = workers.at_most(schedule.threads);
  if (attention.has_addends()) {
    attention.runs = shared[0].second;
    find_key_runs(attention, tools.softmax, workers);
  }
  pieces.fill(attention.sequences, work);

  // Small pieces share their set-up.
  const Index tasks =
      workers.count > 1 ? std::min<Index>(2 * pieces.count(), 32 * workers.count) : 1;
  workers.for_each(tasks, [&](Index task, int worker) {
    const AttentionWorker mine = scratch[worker];
    pieces.for_each(task, tasks, [&](Index batch, const SequencePieces& of_sequence, Range some) {
      mine.run(attention.sequences[batch], of_sequence, some);
    });
  });
}

}  // namespace kdispatch::detail
