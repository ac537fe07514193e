// Matmul and attention at the shapes of real models: each precision's plan, error and speed.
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

std::vector<float> random_values(Index count) {
  static std::minstd_rand generator(1);
  std::uniform_real_distribution<float> uniform(-1, 1);
  std::vector<float> values(count);
  for (float& value : values) value = uniform(generator);
  return values;
}

/// The root mean square of the differences from the reference, over that of the reference.
class RelativeError {
 public:
  void add(float found, double exact) {
    differences_ += (found - exact) * (found - exact);
    magnitudes_ += exact * exact;
  }
  [[nodiscard]] double value() const { return std::sqrt(differences_ / magnitudes_); }

 private:
  double differences_ = 0;
  double magnitudes_ = 0;
};

/// The reference is slow, so it checks some rows: from the last, spread over all.
Index row_step(Index rows) { return rows / 32 + 1; }

double median_seconds(const std::function<void()>& call) {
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
  return seconds[seconds.size() / 2];
}

std::string blas_name() {
#if defined(OPENBLAS_VERSION) && !defined(KDISPATCH_GENERIC_CBLAS)
  return std::string(openblas_get_config()) + ", core " + openblas_get_corename();
#else
  return "not OpenBLAS";
#endif
}

/// Prints one case: a line for the rival, and two for each precision.
class Report {
 public:
  Report(double flops, std::string_view rival, double rival_seconds)
      : flops_(flops), rival_seconds_(rival_seconds) {
    print_speed("BLAS", rival_seconds);
    std::cout << "  " << rival << std::endl;
  }

  /// Returns whether the error is within what the config's precision allows.
  template <class Problem>
  [[nodiscard]] bool add(const kd::Config& config, const Problem& problem, double seconds,
                         double error) const {
    const bool is_fast = config.precision == kd::Precision::Fast;
    const bool right = error < (is_fast ? 1e-3 : 1e-5);
    print_speed(is_fast ? "Fast" : "Full", seconds);
    std::cout << std::setprecision(2) << std::setw(7) << rival_seconds_ / seconds << "x  error "
              << std::scientific << std::setprecision(1) << error << (right ? "" : "  WRONG")
              << "\n        " << kd::plan(config, problem, kd::Machine::detect()) << std::endl;
    return right;
  }

 private:
  void print_speed(std::string_view name, double seconds) const {
    std::cout << "  " << name << std::fixed << std::setprecision(3) << std::setw(9) << seconds * 1e3
              << " ms" << std::setprecision(1) << std::setw(8) << flops_ / seconds / 1e9
              << " GFLOP/s";
  }

  double flops_;
  double rival_seconds_;
};

/// Calls `show(dispatcher)` for each precision, and returns whether both results were right.
/// One type of dispatcher serves every config in this file, which keeps its build short.
bool in_both_precisions(const std::function<bool(const kd::RuntimeDispatcher&)>& show) {
  const bool full_is_right = show(kd::RuntimeDispatcher{});
  return show(kd::RuntimeDispatcher{{.precision = kd::Precision::Fast}}) && full_is_right;
}

double matmul_error(kd::View<const float, 2> a, kd::View<const float, 2> b,
                    kd::View<const float, 2> c) {
  const auto [m, n] = c.extents();
  RelativeError error;
  for (Index row = m - 1; row >= 0; row -= row_step(m)) {
    std::vector<double> exact(n);
    for (Index inner = 0; inner < a.extent(1); ++inner) {
      for (Index column = 0; column < n; ++column) {
        exact[column] += double{a(row, inner)} * b(inner, column);
      }
    }
    for (Index column = 0; column < n; ++column) error.add(c(row, column), exact[column]);
  }
  return error.value();
}

bool show_matmul(std::string_view title, int m, int n, int k) {
  const auto a_data = random_values(Index{m} * k);
  const auto b_data = random_values(Index{k} * n);
  std::vector<float> c_data(Index{m} * n);
  const auto a = kd::view(a_data, {m, k});
  const auto b = kd::view(b_data, {k, n});
  const auto c = kd::view(c_data, {m, n});

  const kd::MatmulProblem problem{.m = m, .n = n, .k = k};
  std::cout << '\n' << title << ": " << problem << '\n';
  const double blas = median_seconds([&] {
    if (m == 1) {
      cblas_sgemv(CblasRowMajor, CblasTrans, k, n, 1, b.data(), n, a.data(), 1, 0, c.data(), 1);
    } else {
      cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, m, n, k, 1, a.data(), k, b.data(), n,
                  0, c.data(), n);
    }
  });
  const Report report(2.0 * m * n * k, m == 1 ? "cblas_sgemv" : "cblas_sgemm", blas);
  return in_both_precisions([&](const kd::RuntimeDispatcher& dispatcher) {
    std::ranges::fill(c_data, NAN);
    const double seconds = median_seconds([&] { kd::matmul(dispatcher, a, b, c); });
    return report.add(dispatcher.config(), problem, seconds, matmul_error(a, b, c));
  });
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

/// Its operands are those of one sequence: [heads, tokens, width].
double attention_error(kd::View<const float, 3> q, kd::View<const float, 3> k,
                       kd::View<const float, 3> v, kd::View<const float, 3> out, bool causal) {
  const auto [heads, queries, width] = q.extents();
  RelativeError error;
  for (Index head = 0; head < heads; ++head) {
    const Index kv_head = head / (heads / k.extent(0));
    for (Index row = queries - 1; row >= 0; row -= row_step(queries)) {
      const Index visible = causal ? row + 1 : k.extent(1);
      const auto exact = exact_attention(q.select(0, head).select(0, row),
                                         k.select(0, kv_head).slice(0, 0, visible),
                                         v.select(0, kv_head).slice(0, 0, visible));
      for (Index i = 0; i < width; ++i) error.add(out(head, row, i), exact[i]);
    }
  }
  return error.value();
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
  const auto seconds_on = [&](const kd::RuntimeDispatcher& dispatcher) {
    std::ranges::fill(out_data, NAN);
    return median_seconds([&] { kd::sdpa(dispatcher, q, k, v, out, {.causal = problem.causal}); });
  };

  std::cout << '\n' << title << ": " << problem << '\n';
  const Report report(flops, "our own Blas path",
                      seconds_on(kd::RuntimeDispatcher{{.path = kd::Path::Blas}}));
  return in_both_precisions([&](const kd::RuntimeDispatcher& dispatcher) {
    const double seconds = seconds_on(dispatcher);
    const double error =
        attention_error(q.select(0, 0), k.select(0, 0), v.select(0, 0), out.select(0, 0), causal);
    return report.add(dispatcher.config(), problem, seconds, error);
  });
}

}  // namespace

int main() try {
  std::cout
      << "Machine: " << kd::Machine::detect() << "\n"
      << "BLAS:    " << blas_name() << "\n"
      << "Full is the default precision. Fast may round the operands to 16 bits, where that pays.\n"
      << "Each has its speed-up over the BLAS, its error against double precision, and its plan.\n"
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
