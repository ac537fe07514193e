// The driver of group norm. One pass sums x and its square, and a second scales x. A variance from
// those two sums cancels if the mean is much larger than the standard deviation. So the sums are of
// x - pivot, where the pivot starts at 0, and a slice that would cancel is summed again with its
// mean as the pivot. Values near the limits of floats fall back on double precision.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>

#include "kdispatch/detail/images/common.hpp"
#include "kdispatch/detail/kernels/rows.hpp"
#include "kdispatch/detail/runtime/scratch.hpp"
#include "kdispatch/detail/runtime/workers.hpp"

namespace kdispatch::detail {

/// Normalises one slice at a time. `GroupNormSchedule` defines slices and chunks.
template <class T>
class Normaliser {
 public:
  Normaliser(Carver& carver, const GroupNorm& norm, const GroupNormSchedule& schedule,
             const GroupNormKernels<T>& kernels)
      : norm_(norm),
        schedule_(schedule),
        kernels_(kernels),
        channels_(schedule.slice_groups * norm.group_channels()),
        stride_(padded_stride<T>(channels_)),
        pivots_(carver.take<T>(stride_)),
        scales_(carver.take<T>(stride_)),
        shifts_(carver.take<T>(stride_)),
        totals_(carver.take<double>(schedule.planar ? 0 : 2 * stride_)),
        channel_sums_(carver.take<T>(schedule.planar ? 0 : 2 * stride_ * schedule.pixel_chunks)),
        chunk_sums_(carver.take<Moments>(schedule.planar ? chunks() * schedule.slice_groups : 0)) {}

  Index chunks() const { return schedule_.channel_chunks * schedule_.pixel_chunks; }

  /// `for_each_chunk(body)` must call `body(chunk, stage)` for every chunk, where `stage` is the
  /// calling thread's scratch for a strided image.
  template <class ForEachChunk>
  void run(Index slice, const ForEachChunk& for_each_chunk) {
    const Index first_group = slice * schedule_.slice_groups % norm_.groups;
    image_ = slice * schedule_.slice_groups / norm_.groups;
    first_ = first_group * norm_.group_channels();
    std::fill_n(pivots_, channels_, T{0});
    Verdict verdict = Verdict::Again;
    for (int pass = 0; verdict == Verdict::Again; ++pass) {
      for_each_chunk([&](Index chunk, T* stage) { sum(chunk, stage); });
      verdict = settle(pass < 2);
    }
    if (verdict == Verdict::Settled)
      return for_each_chunk([&](Index chunk, T* stage) { scale(chunk, stage); });
    for (Index group = 0; group < schedule_.slice_groups; ++group)
      common::group_norm(norm_, image_, first_group + group);
  }

 private:
  /// `Again` asks for another sum about a new pivot. `Extreme` means that floats will not do: a
  /// group's squares or a scale overflow or underflow, or the pivot does not settle.
  enum class Verdict : std::uint8_t { Settled, Again, Extreme };

  struct Chunk {
    Range channels;  ///< counted from the slice's first channel
    Range pixels;
  };

  bool is_staged() const { return norm_.layout == ImageLayout::Strided; }

  Chunk chunk_at(Index chunk) const {
    return {Range{0, channels_}.from(chunk / schedule_.pixel_chunks * schedule_.chunk_channels,
                                     schedule_.chunk_channels),
            Range{0, norm_.pixels()}.from(chunk % schedule_.pixel_chunks * schedule_.chunk_pixels,
                                          schedule_.chunk_pixels)};
  }

  /// Calls `body(in_image, in_stage, pixels)` for each row of the image that the chunk touches.
  template <class U, class Body>
  void for_each_staged(Image<U> image, Chunk chunk, T* stage, const Body& body) const {
    const Index width = norm_.image.width;
    for (Index at = chunk.pixels.begin, count = 0; at < chunk.pixels.end; at += count) {
      count = std::min(width - at % width, chunk.pixels.end - at);
      body(Matrix<U>{&image(image_, at / width, at % width, first_ + chunk.channels.begin),
                     image.col, image.channel},
           Matrix<T>{stage + (at - chunk.pixels.begin) * chunk.channels.size(),
                     chunk.channels.size(), 1},
           count);
    }
  }

  NormBlock<T> load(Chunk chunk, T* stage) const {
    const Index at = chunk.channels.begin;
    const auto lines = [&]<class U>(Image<U> image) {
      if (is_staged()) return Matrix<U>{stage, chunk.channels.size(), 1};
      return Matrix<U>{&image(image_, 0, chunk.pixels.begin, first_ + at),
                       schedule_.planar ? image.channel : image.col, 1};
    };
    if (is_staged()) {
      for_each_staged(norm_.x, chunk, stage,
                      [&](Matrix<const T> x, Matrix<T> staged, Index pixels) {
                        kernels_.copy(x, staged, pixels, chunk.channels.size());
                      });
    }
    return {(schedule_.planar ? chunk.channels : chunk.pixels).size(),
            (schedule_.planar ? chunk.pixels : chunk.channels).size(),
            lines(norm_.x),
            lines(norm_.y),
            pivots_ + at,
            scales_ + at,
            shifts_ + at,
            norm_.activation};
  }

  /// Either a group has several chunks, or a chunk has several groups.
  void sum_planes(NormBlock<T> block, Moments* sums) const {
    block.rows /= schedule_.slice_groups;
    for (Index group = 0; group < schedule_.slice_groups; ++group) {
      NormBlock<T> own = block;
      own.x = block.x.from(group * block.rows, 0);
      own.pivots += group * block.rows;
      sums[group] = kernels_.sum_planes(own);
    }
  }

  void sum(Index index, T* stage) const {
    const Chunk chunk = chunk_at(index);
    if (schedule_.planar) return sum_planes(load(chunk, stage), chunk_sums_ + index);
    T* const drifts =
        channel_sums_ + index % schedule_.pixel_chunks * 2 * stride_ + chunk.channels.begin;
    kernels_.sum_pixels(load(chunk, stage), drifts, drifts + stride_);
  }

  void scale(Index index, T* stage) const {
    const Chunk chunk = chunk_at(index);
    (schedule_.planar ? kernels_.scale_planes : kernels_.scale_pixels)(load(chunk, stage));
    if (!is_staged()) return;
    for_each_staged(norm_.y, chunk, stage, [&](Matrix<T> y, Matrix<T> staged, Index pixels) {
      kernels_.copy(staged, y, pixels, chunk.channels.size());
    });
  }

  /// Adds up the chunks' sums for each channel.
  void total_channels() const {
    for (const Index half : {Index{0}, stride_}) {
      double* const totals = totals_ + half;
      std::fill_n(totals, channels_, 0.0);
      for (Index chunk = 0; chunk < schedule_.pixel_chunks; ++chunk) {
        const T* const sums = channel_sums_ + chunk * 2 * stride_ + half;
        for (Index i = 0; i < channels_; ++i) totals[i] += sums[i];
      }
    }
  }

  Moments moments_of(Index group, Index channels) const {
    Moments total;
    if (schedule_.planar) {
      for (const Moments& chunk : std::span(chunk_sums_ + group, chunks()))
        total = {total.drift + chunk.drift, total.squares + chunk.squares};
    } else {
      for (Index i = group * channels; i < (group + 1) * channels; ++i)
        total = {total.drift + totals_[i], total.squares + totals_[stride_ + i]};
    }
    return total;
  }

  /// Turns the sums into each channel's scale and shift, or into a better pivot.
  Verdict settle(bool may_sum_again) const {
    if (!schedule_.planar) total_channels();
    const Index size = norm_.group_channels();
    const double per_element = 1 / volume(size, norm_.pixels());
    Verdict verdict = Verdict::Settled;
    for (Index group = 0; group < schedule_.slice_groups; ++group) {
      const Index first = group * size;
      const Moments sums = moments_of(group, size);
      if (!std::isfinite(sums.squares)) return Verdict::Extreme;
      const double drift = sums.drift * per_element;
      const double variance =
          std::max(sums.squares * per_element - drift * drift, 0.0) + norm_.epsilon;
      if (drift * drift > 8 * variance) {
        if (!may_sum_again) return Verdict::Extreme;
        std::fill_n(pivots_ + first, size, static_cast<T>(pivots_[first] + drift));
        verdict = Verdict::Again;
        continue;
      }
      if (variance < min_safe_variance<T> || variance > std::numeric_limits<T>::max())
        return Verdict::Extreme;
      const double inverse_root = 1 / std::sqrt(variance);
      for (Index i = first; i < first + size; ++i) {
        const double scale = inverse_root * norm_.gamma(0, first_ + i);
        if (scale != 0 && (std::abs(scale) < std::numeric_limits<T>::min() ||
                           std::abs(scale) > std::numeric_limits<T>::max() / 4))
          return Verdict::Extreme;
        scales_[i] = static_cast<T>(scale);
        shifts_[i] = static_cast<T>(norm_.beta(0, first_ + i) - drift * scale);
      }
    }
    return verdict;
  }

  const GroupNorm& norm_;
  const GroupNormSchedule& schedule_;
  const GroupNormKernels<T>& kernels_;
  Index channels_;  ///< in one slice
  Index stride_;
  T* pivots_;
  T* scales_;
  T* shifts_;
  double* totals_;   ///< each channel's drift, and `stride_` later its sum of squares
  T* channel_sums_;  ///< the same for each chunk of pixels
  Moments* chunk_sums_;
  Index image_ = 0;
  Index first_ = 0;  ///< the slice's first channel
};

template <class T>
[[gnu::noinline]] void normalise_groups(const GroupNorm& norm, const GroupNormPlan& plan, Isa isa,
                                        Workers workers) {
  const GroupNormSchedule& schedule = plan.schedule;
  const Scratch scratch(schedule.splits_slices ? 1 : workers.count, [&](Carver& carver) {
    return Normaliser<T>(carver, norm, schedule, group_norm_kernels<T>(isa));
  });
  const bool staged = norm.layout == ImageLayout::Strided;
  const Scratch stages(workers.count, [&](Carver& carver) {
    return carver.take<T>(staged ? schedule.chunk_channels * schedule.chunk_pixels : 0);
  });
  if (!schedule.splits_slices) {
    return workers.for_each(plan.tasks, [&](Index task, int worker) {
      Normaliser<T> own = scratch[worker];
      T* const stage = stages[worker];
      const Range slices = even_part(schedule.slices, plan.tasks, task);
      for (Index slice = slices.begin; slice < slices.end; ++slice) {
        own.run(slice, [&](const auto& body) {
          for (Index chunk = 0; chunk < own.chunks(); ++chunk) body(chunk, stage);
        });
      }
    });
  }
  Normaliser<T> shared = scratch[0];
  for (Index slice = 0; slice < schedule.slices; ++slice) {
    shared.run(slice, [&](const auto& body) {
      workers.for_each(plan.tasks, [&](Index task, int worker) {
        const Range chunks = even_part(shared.chunks(), plan.tasks, task);
        T* const stage = stages[worker];
        for (Index chunk = chunks.begin; chunk < chunks.end; ++chunk) body(chunk, stage);
      });
    });
  }
}

}  // namespace kdispatch::detail
