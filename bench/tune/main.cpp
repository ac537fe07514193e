// kdispatch-tune: measures the problems of a log or a table, and saves the fastest way to run each.
#include <cmath>
#include <cstdlib>
#include <iomanip>
#include <iostream>
#include <kdispatch/tune.hpp>
#include <kdispatch/tuning_file.hpp>

#include "header.hpp"
#include "shapes.hpp"

namespace {

namespace fs = std::filesystem;
namespace kd = kdispatch;
using kd::detail::fail;
using kd::detail::seconds_now;
using Problems = std::vector<kd::TunableProblem>;

constexpr const char* usage = R"(usage: kdispatch-tune SHAPES [OPTIONS]

SHAPES is a KDISPATCH_VERBOSE=1 log of your program, or a table with columns such as m, n, k.

  --seconds N    the budget of the whole run (default: 2 for each problem, 4 to calibrate)
  --out FILE     the tuning file to merge the results into (default: tuning.json)
  --header FILE  also write all that the tuning file holds as a constexpr table
  --list         only print the problems that were read
  --calibrate    measure the four KernelConfig thresholds first; SHAPES may be left out

With KDISPATCH_PRECISION=fast, the problems are tuned under Precision::Fast.
)";

constexpr double usual_seconds_each = 2;
/// Calibration gets as much of the budget as this many problems.
constexpr double calibration_shares = 2;

struct Options {
  fs::path shapes;
  std::optional<double> seconds;
  fs::path out = "tuning.json";
  fs::path header;
  bool list = false;
  bool calibrate = false;
  bool help = false;
};

/// Labels and arguments may hold any bytes, but a message is one line of UTF-8.
void tell(std::string message) {
  using nlohmann::json;
  std::ranges::replace(message, '\n', ' ');
  const std::string valid = json(message).dump(-1, ' ', false, json::error_handler_t::replace);
  std::cerr << "kdispatch-tune: " + json::parse(valid).get<std::string>() + '\n';
}

double parse_seconds(const std::string& text) {
  char* end = nullptr;
  const double seconds = std::strtod(text.c_str(), &end);
  if (*end != '\0' || !std::isfinite(seconds) || seconds <= 0)
    fail("--seconds is '", text, "', expected a positive number");
  return seconds;
}

Options parse_options(const std::vector<std::string>& words) {
  Options options;
  for (std::size_t at = 0; at < words.size(); ++at) {
    const std::string& word = words[at];
    const std::string flag = word.substr(0, word.find('='));
    const auto value = [&] {
      std::string text = flag != word ? word.substr(flag.size() + 1) : "";
      if (flag == word && at + 1 < words.size()) text = words[++at];
      if (text.empty() || text.starts_with("--")) fail(flag, " needs a value");
      return text;
    };
    if (flag == "--seconds") {
      options.seconds = parse_seconds(value());
    } else if (flag == "--out") {
      options.out = value();
    } else if (flag == "--header") {
      options.header = value();
    } else if (word == "--list") {
      options.list = true;
    } else if (word == "--calibrate") {
      options.calibrate = true;
    } else if (word == "--help" || word == "-h") {
      options.help = true;
    } else if (word.starts_with('-')) {
      fail("unknown option '", word, "'");
    } else if (options.shapes.empty()) {
      options.shapes = word;
    } else {
      fail("only one SHAPES file is read, but '", word, "' is a second");
    }
  }
  if (options.shapes.empty() && !options.help && (options.list || !options.calibrate))
    fail("SHAPES is needed");
  return options;
}

/// Throws now for outputs that could not be saved later. Returns what the tuning file already
/// holds.
kd::LoadedTuning check_outputs(const Options& options, const Problems& problems) {
  const fs::path out = kd::detail::writable_target(options.out);
  kd::LoadedTuning old = fs::exists(out) ? kd::load_tuning(options.out) : kd::LoadedTuning{};
  std::size_t count = old.entries().size();
  for (const kd::TunableProblem& problem : problems) {
    count += std::visit([&](const auto& one) { return old.find(one) == nullptr; }, problem) ? 1 : 0;
  }
  kd::detail::check_entry_count(count);
  if (options.header.empty()) return old;
  const fs::path header = kd::detail::writable_target(options.header);
  if (fs::weakly_canonical(header) == fs::weakly_canonical(out))
    fail("--header and --out name the same file");
  const std::string start = kd::detail::read_text(header);
  if (!start.empty() && start.find(tuner::header_mark) == std::string::npos)
    fail(options.header.string(), ": kdispatch-tune did not write it, so it is not replaced");
  return old;
}

void report(const kd::TuneResult& result) {
  const double work = 2e-9 * kd::detail::size_of(result.entry.problem).multiply_adds;
  const auto print_speed = [&](const char* label, double seconds) {
    std::cout << label << std::setprecision(2) << std::setw(11) << seconds * 1e6 << " us"
              << std::setprecision(1) << std::setw(8) << work / seconds << " GFLOP/s";
  };
  std::cout << std::fixed << result.entry.problem;
  print_speed("\n  default", result.default_seconds);
  print_speed("\n  tuned  ", result.tuned_seconds);
  std::cout << "  " << std::setprecision(2) << result.default_seconds / result.tuned_seconds
            << "x\n  choice  " << result.entry.choice << " (" << result.candidates << " candidates)"
            << std::endl;
}

/// The problems that can be tuned. It reports the others, which get no share of the budget.
Problems worth_measuring(const Problems& problems) {
  // A small product takes a fast path that never looks in the tuning table.
  const auto is_small = [](const auto& one) {
    return kd::detail::first_candidates(one, kd::detail::default_machine()).empty();
  };
  Problems rest;
  for (const kd::TunableProblem& problem : problems) {
    if (kd::detail::is_too_large(problem)) {
      std::cout << problem << "\n  not tuned: too large\n";
    } else if (std::visit(is_small, problem)) {
      std::cout << problem << "\n  not tuned: so small that there is one way to run it\n";
    } else {
      rest.push_back(problem);
    }
  }
  return rest;
}

/// Returns 0 if the problem was tuned, or else about the seconds that it needs.
double tune_one(const kd::TunableProblem& problem, double seconds, const kd::Config& config,
                const fs::path& out) {
  const auto [result, needed] = kd::detail::attempt(problem, seconds, config);
  // Nothing is saved if no candidate was timed, so that an earlier run's winner stays.
  if (result.candidates == 0) return std::ceil(std::max(needed, 2 * seconds));
  kd::save_tuning(out, std::array{result.entry});
  report(result);
  return 0;
}

void tune_each(const Problems& problems, const kd::Config& config, double deadline,
               const fs::path& out) {
  long long missed = 0;
  long long most_needed = 0;
  for (std::size_t at = 0; at < problems.size(); ++at) {
    const double seconds = (deadline - seconds_now()) / static_cast<double>(problems.size() - at);
    long long needed = 0;
    if (seconds > 0) {
      std::cerr << "tuning " << at + 1 << " of " << problems.size() << '\n';
      needed = std::llround(tune_one(problems[at], seconds, config, out));
      if (needed == 0) continue;
    }
    std::cout << problems[at] << "\n  not tuned: no time";
    if (needed > 0) std::cout << "; it needs about " << needed << " s";
    std::cout << std::endl;
    ++missed;
    most_needed = std::max(most_needed, needed > 0 ? needed : std::llround(usual_seconds_each));
  }
  if (missed == 0) return;
  std::cerr << missed << " of " << problems.size() << " problems were not tuned; try "
            << (missed < std::ssize(problems) ? "them alone with " : "") << "--seconds "
            << missed * most_needed << '\n';
}

void write_header(const Options& options, kd::Precision precision) {
  const kd::LoadedTuning tuning = kd::load_tuning(options.out);
  const kd::detail::MachineIdentity here = kd::detail::this_machine();
  std::ostringstream machine;
  machine << here.cpu << ", " << here.isa << ", threads=" << here.threads;
  kd::detail::replace_file(options.header, [&] {
    return tuner::header_text(tuning.entries(), tuning.kernel, precision, machine.str());
  });
  std::cerr << "wrote " << options.header.string() << '\n';
}

void run(const Options& options) {
  const double start = seconds_now();
  tuner::Notes notes;
  Problems problems =
      options.shapes.empty() ? Problems{} : tuner::read_shapes(options.shapes, &notes);
  for (const std::string& note : notes) tell(options.shapes.string() + ": " + note);
  if (options.list) {
    for (const kd::TunableProblem& problem : problems) std::cout << problem << '\n';
    return;
  }
  kd::Config config = kd::Config::from_env();
  // A tuning file is for all of the machine's threads, so KDISPATCH_NUM_THREADS does not apply.
  config.max_threads = 0;
  config.kernel = check_outputs(options, problems).kernel.value_or(config.kernel);
  problems = worth_measuring(problems);

  const double shares =
      static_cast<double>(problems.size()) + (options.calibrate ? calibration_shares : 0);
  const double seconds = options.seconds.value_or(usual_seconds_each * shares);
  if (shares > 0) std::cerr << "the budget is " << seconds << " s; leave the machine idle\n";
  if (options.calibrate) {
    std::cerr << "calibrating\n";
    config.kernel = kd::calibrate({seconds / shares * calibration_shares, config});
    kd::save_tuning(options.out, {}, config.kernel);
    std::cout << "calibrated " << config.kernel << std::endl;
  }
  tune_each(problems, config, start + seconds, options.out);
  if (!fs::exists(options.out)) kd::save_tuning(options.out, {});
  std::cerr << "the results are in " << options.out.string() << '\n';
  if (!options.header.empty()) write_header(options, config.precision);
}

}  // namespace

int main(int argc, char** argv) {
  std::optional<Options> options;
  try {
    options = parse_options({argv + 1, argv + argc});
    if (options->help) {
      std::cout << usage;
    } else {
      run(*options);
    }
    if (!std::cout.flush()) fail("cannot write to standard output");
    return 0;
  } catch (const std::exception& error) {
    tell(error.what() + std::string(options ? "" : "; see --help"));
    if (argc == 1) std::cerr << usage;
    return options ? 1 : 2;
  }
}
