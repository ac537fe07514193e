// What the other threads give where a benchmark's warm loop hides it: in a fresh process, between
// pauses, and on a busy machine.
#include <signal.h>  // NOLINT(modernize-deprecated-headers): kill is POSIX
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <stdexcept>
#include <thread>

#include "knobs/product.hpp"
#include "knobs/sections.hpp"

namespace bench {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view fresh_argument = "--fresh-process";
const char* this_program = nullptr;

constexpr auto problems = std::to_array<kd::MatmulProblem>({
    {.m = 32, .n = 384, .k = 384, .b = kd::Layout::Packed},
    {.m = 128, .n = 768, .k = 384, .b = kd::Layout::Packed},
    {.m = 512, .n = 768, .k = 768, .b = kd::Layout::Packed},
});

// The median call within `seconds`, with `pause` before each.
double median_call(const Product& product, int threads, double seconds,
                   std::chrono::milliseconds pause = 0ms) {
  const kd::RuntimeDispatcher dispatcher{{.max_threads = threads}};
  std::vector<double> times;
  for (const Stopwatch spent; spent.seconds() < seconds;) {
    std::this_thread::sleep_for(pause);
    const Stopwatch call;
    product.multiply(dispatcher);
    times.push_back(call.seconds());
  }
  std::sort(times.begin(), times.end());
  return times[times.size() / 2];
}

// Prints the gain from all threads in the first 30 ms of work, over one thread once all is quiet.
int run_fresh_process() {
  const Product product({.m = 128, .n = 768, .k = 384});
  const double first = median_call(product, all_threads(), 0.03);
  std::this_thread::sleep_for(150ms);
  std::cout << median_call(product, 1, 0.02) / first << '\n';
  return 0;
}

void report_first_calls() {
  constexpr int processes = 40;
  start_table("Fresh processes",
              "The gain from all threads over one, in the median call of the first 30 ms.",
              {"environment", "processes", "gain under 1.15", "median gain"});
  for (const char* setting : {"-u OPENBLAS_NUM_THREADS", "OPENBLAS_NUM_THREADS=1"}) {
    std::vector<double> gains(processes);
    for (double& gain : gains) {
      const std::string command = text("env ", setting, " '", this_program, "' ", fresh_argument);
      std::FILE* const child = popen(command.c_str(), "r");
      const bool answered = child != nullptr && std::fscanf(child, "%lf", &gain) == 1;
      if (!answered || pclose(child) != 0) throw std::runtime_error(command + " failed");
    }
    std::sort(gains.begin(), gains.end());
    print_row({text("env ", setting), text(processes),
               text(std::lower_bound(gains.begin(), gains.end(), 1.15) - gains.begin()),
               decimals(gains[processes / 2])});
  }
}

void report_gains(std::string_view title, std::chrono::milliseconds pause) {
  start_table(title, "The median call.", {"product", "1 thread, us", "all, us", "gain"});
  std::this_thread::sleep_for(150ms);  // OpenBLAS's threads spin that long once loaded
  for (const kd::MatmulProblem& problem : problems) {
    const Product product(problem);
    const double one = median_call(product, 1, 0.5, pause);
    const double all = median_call(product, all_threads(), 0.5, pause);
    print_row(
        {name_of(problem), decimals(one * 1e6, 0), decimals(all * 1e6, 0), decimals(one / all)});
  }
}

void report_busy() {
  const pid_t parent = getpid();
  const pid_t other = fork();
  if (other < 0) throw std::runtime_error("could not start a process");
  if (other == 0) {
    while (getppid() == parent) {
    }
    _exit(0);
  }
  report_gains("While another process keeps a core busy", 0ms);
  kill(other, SIGKILL);
  waitpid(other, nullptr, 0);
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  using namespace bench;
  this_program = argv[0];
  if (argc == 2 && argv[1] == fresh_argument) return run_fresh_process();
  constexpr auto sections = std::to_array<Section>({
      {"first-calls", report_first_calls},
      {"back-to-back", [] { report_gains("Calls back to back", 0ms); }},
      {"apart", [] { report_gains("Calls 2 ms apart", 2ms); }},
      {"busy", report_busy},
  });
  return serve_sections(sections, argc, argv);
}
