// One attention block with its operands, to be run under many configs.
#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <cstdint>
#include <kdispatch/kdispatch.hpp>
#include <optional>
#include <string>
#include <vector>

#include "support/checks.hpp"
#include "support/configs.hpp"
#include "support/reference.hpp"
#include "support/tensor.hpp"

namespace support {

struct BlockCase {
  Index batch = 1;
  Index seq = 1;
  Index model_dim = 24;
  Index heads = 4;
  Index kv_heads = 2;
  Index head_dim = 8;
  Index out_dim = model_dim;
  bool any_layout = false;
  bool packed_qkv = false;
  bool packed_out = false;
  bool in_place = false;  ///< needs `out_dim` to be `model_dim`
};

/// What a call writes.
struct BlockOutputs {
  Values y;
  Values cache;
};

inline testing::AssertionResult same_bits(const BlockOutputs& found, const BlockOutputs& expected) {
  testing::AssertionResult y = same_bits(found.y, expected.y);
  return y ? same_bits(found.cache, expected.cache) << " in the cache" : y << " in y";
}

inline kdispatch::Config fused(kdispatch::Config config) {
  config.kernel.fuse_attn_threshold = huge;
  return config;
}

inline kdispatch::Config separate(kdispatch::Config config) {
  config.kernel.fuse_attn_threshold = 0;
  return config;
}

/// The `add_` functions switch options on.
class BlockOperands {
 public:
  static constexpr double tolerance = 2e-5;

  BlockOperands(Random& random, const BlockCase& wanted)
      : random_(random),
        spec(wanted),
        x(random, {spec.batch, spec.seq, spec.model_dim}, storage(input_storages)),
        qkv_weights(draw_weights(spec.model_dim, (spec.heads + 2 * spec.kv_heads) * spec.head_dim)),
        out_weights(draw_weights(spec.heads * spec.head_dim, spec.out_dim)),
        y(random, {spec.batch, spec.seq, spec.out_dim}, storage(output_storages)),
        options{.heads = spec.heads, .kv_heads = spec.kv_heads},
        packed_qkv_(kdispatch::pack_weights(qkv_weights.view())),
        packed_out_(kdispatch::pack_weights(out_weights.view())) {}

  void add_qkv_bias() { options.qkv_bias = draw(qkv_bias_, {qkv_weights.view().extent(1)}); }
  void add_out_bias() { options.out_bias = draw(out_bias_, {spec.out_dim}); }
  void add_rope(Index pairs) { options.frequencies = draw(frequencies_, {pairs}); }

  void add_positions() {
    options.positions = draw(positions_, broadcast_at_random<2>({spec.batch, spec.seq}));
    for_each_element(positions_->view(),
                     [&](std::int64_t& at) { at = random_.between(0, 99'999); });
  }

  void add_q_lengths() { options.sdpa.q_lengths = draw_lengths(q_lengths_); }
  void add_kv_lengths() { options.sdpa.kv_lengths = draw_lengths(kv_lengths_); }

  /// K and V share a buffer, so some layouts interleave them. What lies past a length is NaN.
  void add_cache(Index capacity, const std::vector<std::int64_t>& held) {
    lengths = held;
    cache_.emplace(random_, Extents<5>{2, spec.batch, spec.kv_heads, capacity, spec.head_dim},
                   storage(output_storages));
    for (Index item = 0; item < spec.batch; ++item) {
      fill(cache_->view().select(1, item).slice(2, held[item], capacity - held[item]),
           not_a_number);
    }
    old_cache_ = cache_->values();
    options.cache = {cache_->view().select(0, 0), cache_->view().select(0, 1),
                     kdispatch::view(lengths, {spec.batch})};
  }

  /// Each sequence holds some tokens and has room for the call's; some have no more than that.
  void add_ragged_cache(Index capacity) {
    std::vector<std::int64_t> held;
    for (Index item = 0; item < spec.batch; ++item) {
      const Index most = capacity - real_tokens(item);
      held.push_back(random_.one_in(3) ? random_.among({Index{0}, most})
                                       : random_.between(0, most));
    }
    add_cache(capacity, held);
  }

  void add_random_options() {
    using kdispatch::Causal;
    if (random_.one_in(2)) add_qkv_bias();
    if (random_.one_in(2)) add_out_bias();
    if (!random_.one_in(3)) {
      add_rope(random_.one_in(2) ? spec.head_dim / 2 : random_.between(0, spec.head_dim / 2));
      if (random_.one_in(2)) options.rope.style = kdispatch::RopeStyle::Interleaved;
      if (random_.one_in(3)) add_positions();
    }
    if (random_.one_in(3)) add_q_lengths();
    if (random_.one_in(2)) {
      add_ragged_cache(spec.seq + random_.among({0, 1, 9, 70, 300}));
    } else if (random_.one_in(3)) {
      add_kv_lengths();
    }

    kdispatch::SdpaOptions& sdpa = options.sdpa;
    sdpa.causal = random_.among({Causal::None, Causal::TopLeft, Causal::BottomRight});
    if ((sdpa.causal != Causal::None || !options.cache) && random_.one_in(3))
      sdpa.window = random_.among({1, 5, 64});
    if (random_.one_in(4)) sdpa.scale = 0.2F;
    if (random_.one_in(4)) sdpa.softcap = 0.5F;
    const Extents<4> scores{spec.batch, spec.heads, spec.seq, capacity()};
    if (random_.one_in(3)) sdpa.bias = draw(bias_, broadcast_at_random(scores));
    if (random_.one_in(3)) {
      sdpa.mask = draw(mask_, broadcast_at_random(scores));
      for_each_element(mask_->view(), [&](bool& visible) { visible = !random_.one_in(3); });
    }
  }

  void reset() const {
    spec.in_place ? assign(y.view(), x.values()) : fill(y.view(), not_a_number);
    if (cache_) assign(cache_->view(), old_cache_);
  }

  /// Nothing but the library's call.
  void call(const kdispatch::Config& config) const {
    const auto with = [&](const auto& qkv, const auto& out) {
      kdispatch::attention_block(kdispatch::RuntimeDispatcher{config},
                                 spec.in_place ? y.view() : x.view(), qkv, out, y.view(), options);
    };
    const auto with_qkv = [&](const auto& qkv) {
      spec.packed_out ? with(qkv, packed_out_) : with(qkv, out_weights.input());
    };
    spec.packed_qkv ? with_qkv(packed_qkv_) : with_qkv(qkv_weights.input());
  }

  BlockOutputs outputs() const { return {y.values(), cache_ ? cache_->values() : Values{}}; }

  BlockOutputs run(const kdispatch::Config& config) const {
    reset();
    call(config);
    return outputs();
  }

  testing::AssertionResult is_right(const Configs& configs) const {
    const BlockOutputs wanted = expected();
    for (const kdispatch::Config& config : configs) {
      run(config);
      testing::AssertionResult result = holds(y, wanted.y, tolerance) << " in y";
      if (result && cache_) result = holds(*cache_, wanted.cache, tolerance) << " in the cache";
      if (!result) return result << '\n' << description() << '\n' << config;
    }
    return testing::AssertionSuccess();
  }

  std::string description() const {
    using testing::PrintToString;
    return printed(
        "batch=", spec.batch, " seq=", spec.seq, " model_dim=", spec.model_dim,
        " heads=", spec.heads, '/', spec.kv_heads, " head_dim=", spec.head_dim,
        " out_dim=", spec.out_dim, " packed=", spec.packed_qkv, spec.packed_out,
        " in_place=", spec.in_place, " pairs=", frequencies_ ? frequencies_->view().size() : 0,
        " positions=", positions_.has_value(), " capacity=", capacity(),
        " lengths=", PrintToString(lengths), " q_lengths=", PrintToString(q_lengths_),
        " kv_lengths=", PrintToString(kv_lengths_), " causal=", options.sdpa.causal,
        " window=", options.sdpa.window, " mask=", mask_.has_value(), " bias=", bias_.has_value());
  }

 private:
  Random& random_;

 public:
  BlockCase spec;
  Tensor<float, 3> x;
  Tensor<float, 2> qkv_weights;
  Tensor<float, 2> out_weights;
  Tensor<float, 3> y;
  kdispatch::AttentionBlockOptions options;
  std::vector<std::int64_t> lengths;  ///< of the cache

 private:
  Index capacity() const { return cache_ ? cache_->view().extent(3) : spec.seq; }
  Index real_tokens(Index item) const { return q_lengths_.empty() ? spec.seq : q_lengths_[item]; }

  template <class Storages>
  Storage storage(const Storages& choices) {
    return spec.any_layout && random_.one_in(2) ? random_.among(choices) : Storage::Dense;
  }

  template <std::size_t Rank>
  Extents<Rank> broadcast_at_random(Extents<Rank> extents) {
    for (Index& extent : extents) extent = random_.one_in(3) ? 1 : extent;
    return extents;
  }

  template <class T, std::size_t Rank>
  kdispatch::View<const T, Rank> draw(std::optional<Tensor<T, Rank>>& place,
                                      const Extents<Rank>& extents) {
    return place.emplace(random_, extents, storage(input_storages)).input();
  }

  /// Small enough that the scores stay of the order of 1.
  Tensor<float, 2> draw_weights(Index k, Index n) {
    Tensor<float, 2> weights(random_, {k, n}, storage(output_storages));
    for_each_element(weights.view(), [&](float& w) { w *= 2 / std::sqrt(static_cast<float>(k)); });
    return weights;
  }

  kdispatch::View<const std::int64_t, 1> draw_lengths(std::vector<std::int64_t>& drawn) {
    for (Index item = 0; item < spec.batch; ++item) drawn.push_back(random_.between(0, spec.seq));
    return kdispatch::view(drawn, {spec.batch});
  }

  static Values project(const Values& row, const Tensor<float, 2>& weights,
                        const std::optional<Tensor<float, 1>>& bias) {
    Values out = bias ? bias->values() : Values(weights.view().extent(1), 0);
    for (std::size_t i = 0; i < row.size(); ++i) {
      for (std::size_t j = 0; j < out.size(); ++j) out[j] += row[i] * weights.view()(i, j);
    }
    return out;
  }

  /// Writes one token's queries to `q`, and its keys and values to `kv` behind the `past` ones.
  void expect_token(Index item, Index token, Index past, const kdispatch::View<float, 4>& q,
                    const kdispatch::View<float, 5>& kv) const {
    const Values row =
        project(values_of(x.view().select(0, item).select(0, token)), qkv_weights, qkv_bias_);
    const Index position =
        positions_ ? reference::position_of(positions_->view(), item, token) : past + token;
    const Values frequencies = frequencies_ ? frequencies_->values() : Values{};
    const auto head = [&](Index index) {
      return Values(row.begin() + index * spec.head_dim, row.begin() + (index + 1) * spec.head_dim);
    };
    const auto turned = [&](Index index) {
      return reference::rotate(head(index), position, frequencies, options.rope.style);
    };
    for (Index i = 0; i < spec.heads; ++i) {
      assign(q.select(0, item).select(0, i).select(0, token), turned(i));
    }
    for (Index i = 0; i < spec.kv_heads; ++i) {
      const auto slot = kv.select(1, item).select(1, i).select(1, past + token);
      assign(slot.select(0, 0), turned(spec.heads + i));
      assign(slot.select(0, 1), head(spec.heads + spec.kv_heads + i));
    }
  }

  /// Each step is in double precision. Q, K and V are kept as floats, as a cache keeps them.
  BlockOutputs expected() const {
    Random unused(0);
    const Tensor<float, 4> q(unused, {spec.batch, spec.heads, spec.seq, spec.head_dim});
    const Tensor<float, 5> kv(unused, {2, spec.batch, spec.kv_heads, capacity(), spec.head_dim});
    if (cache_) assign(kv.view(), old_cache_);
    std::vector<std::int64_t> keys(spec.batch);
    kdispatch::SdpaOptions sdpa = options.sdpa;
    if (cache_) sdpa.kv_lengths = kdispatch::view(keys, {spec.batch});
    if (!sdpa.kv_lengths) sdpa.kv_lengths = sdpa.q_lengths;

    Values out;
    for (Index item = 0; item < spec.batch; ++item) {
      const Index past = cache_ ? lengths[item] : 0;
      keys[item] = cache_ ? past + real_tokens(item) : spec.seq;
      for (Index token = 0; past + token < keys[item]; ++token) {
        expect_token(item, token, past, q.view(), kv.view());
      }
      for (Index token = 0; token < spec.seq; ++token) {
        Values attended;
        for (Index head = 0; head < spec.heads; ++head) {
          const Values part = reference::attend(q.view(), kv.view().select(0, 0),
                                                kv.view().select(0, 1), sdpa, item, head, token);
          attended.insert(attended.end(), part.begin(), part.end());
        }
        const Values row = project(attended, out_weights, out_bias_);
        out.insert(out.end(), row.begin(), row.end());
      }
    }
    return {out, kv.values()};
  }

  kdispatch::PackedWeights<float> packed_qkv_;
  kdispatch::PackedWeights<float> packed_out_;
  std::optional<Tensor<float, 1>> qkv_bias_;
  std::optional<Tensor<float, 1>> out_bias_;
  std::optional<Tensor<float, 1>> frequencies_;
  std::optional<Tensor<std::int64_t, 2>> positions_;
  std::optional<Tensor<bool, 4>> mask_;
  std::optional<Tensor<float, 4>> bias_;
  std::optional<Tensor<float, 5>> cache_;
  Values old_cache_;
  std::vector<std::int64_t> q_lengths_;
  std::vector<std::int64_t> kv_lengths_;
};

}  // namespace support
