// best_tile_config against a sweep, and load specialization against the default.
#pragma once

#include <algorithm>
#include <array>
#include <random>
#include <vector>

#include "knobs/product.hpp"

namespace bench {

class TileSweep {
 public:
  static constexpr std::size_t size = 200;

  struct Entry {
    kd::TileConfig tile;
    double time = 0;  // over the model's, in the same race
  };

  TileSweep(const kd::MatmulProblem& problem, int threads)
      : problem_(problem), threads_(threads), product_(problem) {
    kd::Machine machine = kd::Machine::detect();
    machine.threads = threads;
    model_ = kd::best_tile_config(problem, machine);
  }

  const kd::TileConfig& model() const { return model_; }
  double model_seconds() const { return model_seconds_; }

  // Each stage measures the best of the one before afresh, so that luck does not pick the winner.
  Entry find_best() {
    std::vector<Entry> entries = draw_entries();
    keep_best(entries, 16, {.rounds = 2});
    keep_best(entries, 3, {.rounds = 6});
    keep_best(entries, 1, {.rounds = 30});
    return entries.front();
  }

 private:
  int among(std::initializer_list<int> choices) {
    return choices.begin()[random_() % choices.size()];
  }

  // Every field is drawn, or for a neighbour of the model's config only some of them.
  kd::TileConfig draw_tile(bool neighbour) {
    const auto tiles = [](Index extent) { return static_cast<int>((extent + 31) / 32); };
    const auto share = [&](Index extent) {
      const int parts = among({1, 1, 1, 2, 3, threads_, threads_, 2 * threads_});
      return (tiles(extent) + parts - 1) / parts;
    };
    const auto block = [&](int limit) {
      return std::min(among({1, 2, 3, 4, 6, 8, 12, 16, 32}), limit);
    };
    const auto redraws = [&] { return !neighbour || random_() % 3 == 0; };
    kd::TileConfig tile = model_;
    if (redraws()) {
      tile.grid_x = among({1, 2, threads_});
      tile.grid_y = std::max(among({1, 2}), (threads_ + tile.grid_x - 1) / tile.grid_x);
      tile.per_core_m = share(problem_.m);
      tile.per_core_n = share(problem_.n);
    }
    if (redraws()) {
      tile.in0_block_w = std::min(among({2, 4, 6, 8, 12, 16, 24, 32, 48, 64}), tiles(problem_.k));
    }
    if (redraws()) tile.out_subblock_h = block(tile.per_core_m);
    if (redraws()) tile.out_subblock_w = block(tile.per_core_n);
    return tile;
  }

  std::vector<Entry> draw_entries() {
    std::vector<Entry> entries;
    while (entries.size() < size) {
      const kd::TileConfig tile = draw_tile(random_() % 3 != 0);
      const auto is_it = [&](const Entry& entry) { return entry.tile == tile; };
      if (tile != model_ && std::none_of(entries.begin(), entries.end(), is_it)) {
        entries.push_back({tile});
      }
    }
    return entries;
  }

  Variant variant(const kd::TileConfig& tile) const {
    return product_.under({.tile = tile, .path = kd::Path::Tiled, .max_threads = threads_});
  }

  // Races in small heats, each with the model's config as its yardstick.
  void keep_best(std::vector<Entry>& entries, std::size_t kept, Effort effort) {
    constexpr std::size_t heat = 8;
    for (std::size_t first = 0; first < entries.size(); first += heat) {
      const std::size_t count = std::min(heat, entries.size() - first);
      std::vector<Variant> variants{variant(model_)};
      for (std::size_t i = 0; i < count; ++i) variants.push_back(variant(entries[first + i].tile));
      const std::vector<double> times = race(variants, effort);
      model_seconds_ = times[0];
      for (std::size_t i = 0; i < count; ++i) entries[first + i].time = times[i + 1] / times[0];
    }
    std::sort(entries.begin(), entries.end(),
              [](const Entry& x, const Entry& y) { return x.time < y.time; });
    entries.resize(kept);
  }

  kd::MatmulProblem problem_;
  int threads_;
  Product product_;
  kd::TileConfig model_;
  double model_seconds_ = 0;
  std::mt19937 random_{1};  // NOLINT(cert-msc32-c,cert-msc51-cpp): each run sweeps the same
};

inline void report_tiles() {
  using enum kd::Layout;
  start_table(
      "Tiles",
      text("`best_tile_config` against the best of ", TileSweep::size,
           " other configs. The gap is how much longer it takes; the goal is 5%."),
      {"m x n x k", "B", "threads", "GFLOP/s", "gap", "`best_tile_config`", "best of the sweep"});
  for (const kd::MatmulProblem& problem : {kd::MatmulProblem{.m = 128, .n = 3072, .k = 768},
                                           {.m = 128, .n = 768, .k = 3072, .b = Packed},
                                           {.m = 512, .n = 1536, .k = 384, .b = Packed},
                                           {.m = 1024, .n = 1024, .k = 1024},
                                           {.m = 2048, .n = 64, .k = 2048}}) {
    for (const int threads : one_thread_and_all()) {
      TileSweep sweep(problem, threads);
      const TileSweep::Entry best = sweep.find_best();
      print_row({name_of(problem), layouts_of(problem), text(threads),
                 decimals(gigaflops(problem, sweep.model_seconds()), 0),
                 decimals(100 / best.time - 100, 1) + '%', text(sweep.model()), text(best.tile)});
    }
  }
}

inline void report_load() {
  using enum kd::Layout;
  using enum kd::SpecializationTensorConfig;
  constexpr auto loads =
      std::to_array<kd::LoadSpecializationConfig>({{MainFlowOnly, MainFlowOnly},
                                                   {LoadFlowOnly, MainFlowOnly},
                                                   {MainFlowOnly, LoadFlowOnly},
                                                   {LoadFlowOnly, LoadFlowOnly}});
  start_table("Load specialization",
              text("Speed on ", all_threads(), " threads, loaders included, as a multiple of the ",
                   "default's on all threads and on one."),
              {"m x n x k", "B", "loading", "compute + load threads", "GFLOP/s", "against all",
               "against one"});
  for (const kd::MatmulProblem& problem : {kd::MatmulProblem{.m = 48, .n = 4096, .k = 4096},
                                           {.m = 64, .n = 3072, .k = 768, .b = ColumnMajor},
                                           {.m = 2048, .n = 64, .k = 2048, .a = ColumnMajor},
                                           {.m = 1024, .n = 1024, .k = 1024}}) {
    const Product product(problem);
    const auto config = [](kd::LoadSpecializationConfig load) {
      return kd::Config{.load = load, .path = kd::Path::Tiled, .max_threads = all_threads()};
    };
    std::vector<Variant> variants;
    variants.reserve(loads.size() + 1);
    for (const auto load : loads) variants.push_back(product.under(config(load)));
    variants.push_back(product.under({.path = kd::Path::Tiled, .max_threads = 1}));
    const std::vector<double> times = race(variants, {.seconds = 1.5});
    for (std::size_t i = 0; i < loads.size(); ++i) {
      const kd::PlaneRoles roles = kd::RuntimeDispatcher{config(loads[i])}.plan(problem).roles;
      print_row({name_of(problem), layouts_of(problem),
                 text(kd::SpecializedLoadingSides(loads[i]).load_only),
                 text(roles.main_flow, " + ", roles.load_only),
                 decimals(gigaflops(problem, times[i]), 0), decimals(times.front() / times[i]),
                 decimals(times.back() / times[i])});
    }
  }
}

}  // namespace bench
