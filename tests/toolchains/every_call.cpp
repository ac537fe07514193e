// For the toolchains that only compile: it instantiates every op, the tuner and its file.
#include <kdispatch/tune.hpp>
#include <kdispatch/tuning_file.hpp>

#include "differential/problem.cpp"  // NOLINT(bugprone-suspicious-include)

void multiply_fast(const kdispatch::View<float, 2>& a, const kdispatch::View<float, 2>& c) {
  const kdispatch::Dispatcher<kdispatch::Config{.precision = kdispatch::Precision::Fast}> fast;
  kdispatch::matmul(fast, a, kdispatch::pack_weights(fast, a), c);
}

void tune_and_save(const kdispatch::TunableProblem& problem, const std::filesystem::path& path) {
  kdispatch::tune(problem);
  kdispatch::save_tuning(path, {}, kdispatch::calibrate());
}
