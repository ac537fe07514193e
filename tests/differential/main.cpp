// Runs random problems, each under a few random configs, and prints how near each op came to its
// error bound, how often that bound would accept a zero, and how often `Precision::Fast` rounded.
// Problem i has the seed FIRST_SEED + i, so any one can be run alone.
#include <algorithm>
#include <charconv>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <iomanip>
#include <iostream>
#include <kdispatch/kdispatch.hpp>
#include <map>

#include "differential/problem.hpp"
#include "support/threads.hpp"

namespace {

using namespace differential;

constexpr int configs_per_problem = 3;
constexpr int most_faults_shown = 20;
constexpr int skipped = 77;

struct Tally {
  std::uint64_t problems = 0;
  std::uint64_t faults = 0;
  double worst_ratio = 0;
  double zero_shares = 0;    ///< the sum of each problem's `share_passing_zero`
  double fast_calls = 0;     ///< on plain values, under `Precision::Fast`
  double rounded_calls = 0;  ///< of those

  /// A zero may pass in 3% of places. Two whole problems are allowed on top of that, since a short
  /// run may have only one of a kind, with a single output that happens to lie near 0.
  bool is_too_loose() const { return zero_shares > 0.03 * static_cast<double>(problems) + 2; }

  /// A call that runs as under `Full` tests nothing new. A short run may have none that rounds.
  bool rounds_too_seldom() const { return rounded_calls < 0.25 * fast_calls - 15; }
};

/// Attention has 16-bit kernels only for these instruction sets.
bool can_round(std::string_view op) {
  const kdispatch::Isa isa = kdispatch::Machine::detect().isa;
  return op != "fast_sdpa" || isa == kdispatch::Isa::Avx2 || isa == kdispatch::Isa::Avx512;
}

/// Returns whether all results were right, under bounds that tell right from wrong.
bool report(const std::map<std::string, Tally>& tallies) {
  bool passed = true;
  std::cout << "op                              problems  faults  worst error / bound  a zero "
               "passes  rounded\n";
  for (const auto& [name, tally] : tallies) {
    std::cout << std::left << std::setw(32) << name << std::right << std::setw(8) << tally.problems
              << std::setw(8) << tally.faults << std::fixed << std::setprecision(3) << std::setw(21)
              << tally.worst_ratio << std::setprecision(2) << std::setw(14)
              << 100 * tally.zero_shares / static_cast<double>(tally.problems) << '%';
    if (tally.fast_calls > 0)
      std::cout << std::setw(8) << 100 * tally.rounded_calls / tally.fast_calls << '%';
    std::cout << (tally.rounds_too_seldom() ? "  Too few calls round." : "")
              << (tally.is_too_loose() ? "  The bound is too loose.\n" : "\n");
    passed = passed && tally.faults == 0 && !tally.is_too_loose() && !tally.rounds_too_seldom();
  }
  return passed;
}

bool parse(std::string_view word, std::uint64_t& number) {
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
  return error == std::errc{} && end == word.data() + word.size();
}

std::string current_seed;

/// A touch of a guard page ends the program, so say which problem did it.
void report_seed(int signal) {
  (void)std::fputs(current_seed.c_str(), stderr);
  std::signal(signal, SIG_DFL);
}

/// Without oneTBB, only a pool gives a call threads. On a pool, `Auto` never takes the BLAS.
Verdict run_once(const Problem& problem, kdispatch::Config config, bool with_blas) {
  if (KDISPATCH_WITH_TBB != 0 && with_blas) return problem.run(config);
  if (!with_blas && config.path == kdispatch::Path::Blas) config.path = kdispatch::Path::Auto;
  static support::Threads pool;
  return problem.run_on(kdispatch::RuntimeDispatcher{config}.on(pool));
}

/// Prints the first few wrong results as it meets them.
std::map<std::string, Tally> run_problems(std::uint64_t count, std::uint64_t first_seed,
                                          bool with_blas, bool only_fast) {
  std::vector<std::string_view> ops = op_names();
  for (const char* const op : {"matmul", "matmul_weights", "conv2d", "sdpa", "sdpa"})
    ops.insert(ops.end(), 3, op);
  ops.insert(ops.end(), {"fast_matmul", "fast_conv2d", "linear_attention"});
  if (only_fast) std::erase_if(ops, [](std::string_view op) { return !op.starts_with("fast_"); });

  std::map<std::string, Tally> tallies;
  std::uint64_t faults = 0;
  for (std::uint64_t seed = first_seed; seed < first_seed + count; ++seed) {
    current_seed = text("A fault in the problem with seed ", seed, ".\n");
    support::Random random(seed);
    const auto flavour =
        random.one_in(3) ? random.among({Flavour::NonFinite, Flavour::Denormal, Flavour::Extreme})
                         : Flavour::Plain;
    const std::string_view op = ops[seed % ops.size()];
    const Problem problem = draw_problem(random, op, flavour);
    const bool may_round = problem.precision == kdispatch::Precision::Fast &&
                           flavour == Flavour::Plain && can_round(op);
    Tally& tally = tallies[problem.name];
    ++tally.problems;
    tally.zero_shares += problem.share_passing_zero();
    for (int i = 0; i < configs_per_problem; ++i) {
      kdispatch::Config config = draw_config(random);
      config.precision = problem.precision;
      const Verdict verdict = run_once(problem, config, with_blas);
      tally.worst_ratio = std::max(tally.worst_ratio, verdict.worst_ratio);
      tally.fast_calls += may_round ? 1 : 0;
      tally.rounded_calls += may_round && verdict.looks_rounded ? 1 : 0;
      if (verdict.fault.empty()) continue;
      ++tally.faults;
      if (++faults > most_faults_shown) continue;
      std::cout << "seed " << seed << ", " << flavour_names.at(static_cast<std::size_t>(flavour))
                << ' ' << problem.name << ": " << verdict.fault << "\n " << problem.description
                << "\n  " << config << '\n'
                << std::flush;
    }
  }
  return tallies;
}

}  // namespace

int main(int argc, char** argv) {
  const auto take_flag = [&](std::string_view flag) {
    const bool given = argc > 1 && argv[1] == flag;
    if (given) --argc, ++argv;
    return given;
  };
  const bool with_blas = !take_flag("--no-blas");
  auto& machine = const_cast<kdispatch::Machine&>(kdispatch::detail::this_process().machine);
  if (take_flag("--no-features")) {
    if (machine.features == kdispatch::CpuFeatures{}) return skipped;
    machine.features = {};
  }
  const bool only_fast = take_flag("--only-fast");
  std::uint64_t count = 0;
  std::uint64_t first_seed = 0;
  if (argc < 3 || argc > 5 || !parse(argv[1], count) || !parse(argv[2], first_seed)) {
    std::cerr << "usage: kdispatch_differential [--no-blas] [--no-features] [--only-fast]"
                 " COUNT FIRST_SEED [INSTRUCTION_SET [EXTENSIONS]]\n"
                 "It fails if they are named and others run.\n";
    return 2;
  }
  std::cout << machine << std::endl;
  const std::string isa = text(machine.isa);
  if (argc >= 4 && isa != argv[3]) {
    std::cout << "Expected the instruction set " << argv[3] << ".\n";
    return 1;
  }
  if (argc == 5 && text(machine.features) != argv[4]) {
    std::cout << "Expected the extensions " << argv[4] << ", found " << machine.features << ".\n";
    return 1;
  }
  if (const char* const target = std::getenv("KDISPATCH_TARGET"); target && isa != target) {
    std::cout << "This CPU lacks " << target << ".\n";
    return skipped;
  }
  std::signal(SIGSEGV, report_seed);
  return report(run_problems(count, first_seed, with_blas, only_fast)) ? 0 : 1;
}
