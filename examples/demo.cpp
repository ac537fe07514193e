// Matmul and attention at the shapes of real models: the plan, the error, and the speed.
#if __has_include(<mkl_cblas.h>) && defined(KDISPATCH_GENERIC_CBLAS)
#include <mkl_cblas.h>
#elif __has_include(<cblas.h>)
#include <cblas.h>
#else
#include <Accelerate/Accelerate.h>
#endif
#include <kdispatch/kdispatch.hpp>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <exception>
#include <functional>
#include <iomanip>
#include <iostream>
#include <random>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

namespace kd = kdispatch;
using kd::Index;
using namespace std::chrono_literals;

namespace {

constexpr double tolerance = 1e-4;

std::vector<float> random_values(Index count) {
  static std::minstd_rand generator(1);
  std::uniform_real_distribution<float> uniform(-1, 1);
  std::vector<float> values(count);
  for (float& value : values) value = uniform(generator);
  return values;
}

/// The largest difference from the reference, over the reference's largest magnitude.
class RelativeError {
 public:
  void add(float found, double exact) {
    const double difference = std::abs(found - exact);
    if (std::isnan(difference) || difference > difference_) difference_ = difference;
    magnitude_ = std::max(magnitude_, std::abs(exact));
  }
  [[nodiscard]] double value() const { return difference_ / magnitude_; }

 private:
  double difference_ = 0;
  double magnitude_ = 0;
};

/// The reference is slow, so it checks some rows: from the last, spread over all.
Index row_step(Index rows) { return rows / 32 + 1; }

/// The speed of the median call.
double gflops(double flops, const std::function<void()>& call) {
  using Clock = std::chrono::steady_clock;
  // OpenBLAS's threads spin for 0.1 s after a call, and would take cores from the next contestant.
  std::this_thread::sleep_for(200ms);
  std::vector<double> seconds;
  for (const auto end = Clock::now() + 300ms; Clock::now() < end || seconds.size() < 5;) {
    const auto start = Clock::now();
    call();
    seconds.push_back(std::chrono::duration<double>(Clock::now() - start).count());
  }
  std::sort(seconds.begin(), seconds.end());
  return flops / seconds[seconds.size() / 2] / 1e9;
}

std::string blas_name() {
#if defined(OPENBLAS_VERSION) && !defined(KDISPATCH_GENERIC_CBLAS)
  return std::string(openblas_get_config()) + ", core " + openblas_get_corename();
#else
  return "not OpenBLAS";
#endif
}

/// Prints one case, and returns whether its result is right.
template <class Problem>
bool report(std::string_view title, const Problem& problem, double error, double ours,
            std::string_view rival, double theirs) {
  const bool right = error < tolerance;
  std::cout << '\n'
            << title << "\n  call   " << problem << "\n  plan   "
            << kd::plan(kd::Config{}, problem, kd::Machine::detect()) << "\n  error  "
            << std::scientific << std::setprecision(1) << error << (right ? "" : "  WRONG")
            << "\n  speed  " << std::fixed << ours << " GFLOP/s; " << rival << ' ' << theirs << " ("
            << std::setprecision(2) << ours / theirs << "x)\n"
            << std::flush;
  return right;
}

bool show_matmul(std::string_view title, int m, int n, int k) {
  const auto a_data = random_values(Index{m} * k);
  const auto b_data = random_values(Index{k} * n);
  std::vector<float> c_data(Index{m} * n);
  const auto a = kd::view(a_data, {m, k});
  const auto b = kd::view(b_data, {k, n});
  const auto c = kd::view(c_data, {m, n});

  const double flops = 2.0 * m * n * k;
  const double ours = gflops(flops, [&] { kd::matmul(a, b, c); });

  RelativeError error;
  for (Index row = m - 1; row >= 0; row -= row_step(m)) {
    std::vector<double> exact(n);
    for (Index inner = 0; inner < k; ++inner) {
      for (Index column = 0; column < n; ++column) {
        exact[column] += double{a(row, inner)} * b(inner, column);
      }
    }
    for (Index column = 0; column < n; ++column) error.add(c(row, column), exact[column]);
  }

  const double blas = gflops(flops, [&] {
    if (m == 1) {
      cblas_sgemv(CblasRowMajor, CblasTrans, k, n, 1, b.data(), n, a.data(), 1, 0, c.data(), 1);
    } else {
      cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, m, n, k, 1, a.data(), k, b.data(), n,
                  0, c.data(), n);
    }
  });
  return report(title, kd::MatmulProblem{.m = m, .n = n, .k = k}, error.value(), ours,
                m == 1 ? "cblas_sgemv" : "cblas_sgemm", blas);
}

/// One query's attention over the given keys and values, in double precision.
std::vector<double> exact_attention(kd::View<const float, 1> query, kd::View<const float, 2> keys,
                                    kd::View<const float, 2> values) {
  const Index width = query.size();
  std::vector<double> result(width);
  double total = 0;
  for (Index key = 0; key < keys.extent(0); ++key) {
    double score = 0;
    for (Index i = 0; i < width; ++i) score += double{query(i)} * keys(key, i);
    const double weight = std::exp(score / std::sqrt(width));
    for (Index i = 0; i < width; ++i) result[i] += weight * values(key, i);
    total += weight;
  }
  for (double& value : result) value /= total;
  return result;
}

/// Takes a batch of one, with no mask or a causal one whose queries are as many as its keys.
bool show_attention(std::string_view title, const kd::SdpaProblem& problem) {
  const Index width = problem.head_dim;
  const auto q_data = random_values(problem.heads * problem.queries * width);
  const auto k_data = random_values(problem.kv_heads * problem.keys * width);
  const auto v_data = random_values(problem.kv_heads * problem.keys * width);
  std::vector<float> out_data(q_data.size());
  const auto q = kd::view(q_data, {1, problem.heads, problem.queries, width});
  const auto k = kd::view(k_data, {1, problem.kv_heads, problem.keys, width});
  const auto v = kd::view(v_data, {1, problem.kv_heads, problem.keys, width});
  const auto out = kd::view(out_data, {1, problem.heads, problem.queries, width});

  const bool causal = problem.causal != kd::Causal::None;
  const Index scores = problem.queries * (causal ? problem.keys + 1 : 2 * problem.keys) / 2;
  const auto flops = static_cast<double>(4 * problem.heads * scores * width);
  const double ours = gflops(flops, [&] { kd::sdpa(q, k, v, out, {.causal = problem.causal}); });

  RelativeError error;
  for (Index head = 0; head < problem.heads; ++head) {
    const Index kv_head = head / (problem.heads / problem.kv_heads);
    for (Index row = problem.queries - 1; row >= 0; row -= row_step(problem.queries)) {
      const Index visible = causal ? row + 1 : problem.keys;
      const auto exact = exact_attention(q.select(0, 0).select(0, head).select(0, row),
                                         k.select(0, 0).select(0, kv_head).slice(0, 0, visible),
                                         v.select(0, 0).select(0, kv_head).slice(0, 0, visible));
      for (Index i = 0; i < width; ++i) error.add(out(0, head, row, i), exact[i]);
    }
  }

  const kd::Dispatcher<kd::Config{.path = kd::Path::Blas}> on_blas;
  const double blas =
      gflops(flops, [&] { kd::sdpa(on_blas, q, k, v, out, {.causal = problem.causal}); });
  return report(title, problem, error.value(), ours, "our own Blas path", blas);
}

}  // namespace

int main() try {
  std::cout
      << "Machine: " << kd::Machine::detect() << "\n"
      << "BLAS:    " << blas_name() << "\n"
      << "Errors are relative, against double precision on a sample of rows.\n"
      << "OpenBLAS has no attention. Our Blas path gives it the two products, head by head.\n";

  bool right = show_matmul("GPT-2 feed-forward, one token", 1, 3072, 768);
  right &= show_matmul("GPT-2 feed-forward, eight tokens", 8, 3072, 768);
  right &= show_matmul("MiniLM feed-forward, 128 tokens", 128, 1536, 384);
  right &= show_matmul("BERT feed-forward, 512 tokens", 512, 768, 3072);
  right &= show_matmul("Square matrices", 1024, 1024, 1024);
  right &=
      show_attention("BERT attention, 512 tokens", {.heads = 12, .queries = 512, .head_dim = 64});
  right &= show_attention(
      "GPT-2 attention, a prompt of 1024 tokens",
      {.heads = 12, .queries = 1024, .head_dim = 64, .causal = kd::Causal::BottomRight});
  right &=
      show_attention("Llama 3 8B attention, one token against a cache of 4096",
                     {.heads = 32, .kv_heads = 8, .queries = 1, .keys = 4096, .head_dim = 128});
  return right ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << "demo: " << error.what() << '\n';
  return 1;
}
