// Scaled dot-product attention. K and V are dense [batch, kv_heads, keys, dim]. In latent
// attention V is K itself, and only the first `value_dim` columns of the output count.
#pragma once

#include "harness/buffer.hpp"
#include "harness/measure.hpp"

namespace bench {

// How Q and the output lie. Each contestant takes the order that suits it.
enum class QueryOrder {
  HeadMajor,   // [batch, heads, queries, dim]
  TokenMajor,  // [batch, queries, heads, dim]
  Folded,      // [batch, heads of a group, kv_heads, dim], for one query
};

struct AttentionWorkload final : Workload {
  explicit AttentionWorkload(const Case& spec)
      : batch(spec.integer("batch")),
        heads(spec.integer("heads")),
        kv_heads(spec.integer("kv_heads")),
        queries(spec.integer("queries")),
        keys(spec.integer("keys")),
        dim(spec.integer("dim")),
        value_dim(spec.integer("value_dim")),
        causal(spec.flag("causal")),
        q(batch * heads * queries * dim, 0, 4),  // scaled, so that the weights are far from even
        k(make_copies<float>(spec.integer("copies"), batch * kv_heads * keys * dim, 1)),
        own_v(make_copies<float>(value_dim < dim ? 0 : std::ssize(k), k[0].size(), 2)),
        v(value_dim < dim ? k : own_v),
        out(q.size(), 3) {}

  Index copies() const override { return std::ssize(k); }
  void poison_output() override { out.poison(); }

  Errors errors() const override {
    if (out.count_finite() < batch * heads * queries * value_dim) return Errors::incomplete();
    const double tolerance = 1e-5;  // outputs are means of values in [-1, 1)
    Errors errors;
    for (const Index row : sample_positions(batch * heads * queries, 8)) {
      const std::vector<double> expected = reference(row);
      for (Index i = 0; i < value_dim; ++i) errors.add(out[row * dim + i], expected[i], tolerance);
    }
    return errors;
  }

  Index group() const { return heads / kv_heads; }
  // Whether the query heads that share a KV head can be passed as its queries, as engines do.
  bool folds() const { return queries == 1 && group() > 1; }

  const Index batch, heads, kv_heads, queries, keys, dim, value_dim;
  const bool causal;
  QueryOrder order = QueryOrder::HeadMajor;
  Buffer<float> q;
  std::vector<Buffer<float>> k, own_v;
  std::vector<Buffer<float>>& v;
  Buffer<float> out;

 private:
  std::vector<double> reference(Index row) const {
    const bool head_major = order == QueryOrder::HeadMajor;
    const Index item = row / (heads * queries);
    const Index head = head_major ? row / queries % heads : row % heads;
    const Index query = head_major ? row % queries : row / heads % queries;
    const Index kv_head = order == QueryOrder::Folded ? head % kv_heads : head / group();
    const Index first_key = (item * kv_heads + kv_head) * keys;
    const Index visible = causal ? keys - queries + query + 1 : keys;

    std::vector<double> mean(dim);
    double total = 0;
    for (Index key = first_key; key < first_key + visible; ++key) {
      double score = 0;
      for (Index i = 0; i < dim; ++i) score += double{q[row * dim + i]} * k[0][key * dim + i];
      const double weight = std::exp(score / std::sqrt(double(dim)));
      for (Index i = 0; i < dim; ++i) mean[i] += weight * v[0][key * dim + i];
      total += weight;
    }
    for (double& value : mean) value /= total;
    return mean;
  }
};

}  // namespace bench
