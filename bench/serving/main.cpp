// What each of sdpa's options for servers gains or costs, against the call without it.
#include <array>
#include <functional>

#include "knobs/sections.hpp"
#include "serving/batch.hpp"

namespace bench {
namespace {

using Call = std::function<void(const kd::RuntimeDispatcher&)>;
constexpr kd::Causal causal = kd::Causal::BottomRight;

struct Way {
  std::string name;
  Call call;
};

void start(std::string_view title, std::string_view against) {
  start_table(title, text("How many times as fast as ", against, '.'),
              {"shape", "call", "us on 1 thread", "on 1 thread", "on all"});
}

void compare(const std::string& shape, const Call& against, const std::vector<Way>& ways) {
  std::vector<std::vector<double>> times;
  for (const int threads : {1, all_threads()}) {
    const kd::RuntimeDispatcher on{{.max_threads = threads}};
    std::vector<Variant> variants{{threads, [&] { against(on); }}};
    for (const Way& way : ways) variants.emplace_back(threads, [&] { way.call(on); });
    times.push_back(race(std::move(variants), {.seconds = 0.15 * double(ways.size() + 1)}));
  }
  for (std::size_t i = 1; i <= ways.size(); ++i) {
    print_row({shape, ways[i - 1].name, decimals(times[0][i] * 1e6, 0),
               decimals(times[0][0] / times[0][i]), decimals(times[1][0] / times[1][i])});
  }
}

// It has a batch of its own. That of a decode lies in memory.
template <class T = float>
Call call_of(const kd::SdpaProblem& problem, Index page_size = 0, bool rounds = false) {
  return
      [rounds, batch = std::make_shared<Batch<T>>(problem, page_size, problem.queries <= 8)](
          const kd::RuntimeDispatcher& on) { batch->attend(on, {.quantize_activations = rounds}); };
}

template <class T>
void compare_pages(const char* kind, const kd::SdpaProblem& problem) {
  std::vector<Way> ways;
  for (const Index size : {16, 64, 256})
    ways.push_back({text("pages of ", size), call_of<T>(problem, size)});
  compare(text(kind, ' ', name_of(problem)), call_of<T>(problem), ways);
}

void report_pages() {
  start("Pages in random order", "a contiguous cache");
  for (const kd::SdpaProblem& problem :
       {kd::SdpaProblem{1, 32, 8, 1, 4096, 128}, {8, 12, 12, 1, 1024, 64}}) {
    compare_pages<float>("f32 decode", problem);
    compare_pages<kd::float16>("f16 decode", problem);
    compare_pages<std::int8_t>("int8 decode", problem);
  }
  compare_pages<float>("f32 prefill", {1, 12, 12, 1024, 1024, 64, 64, causal});
  compare_pages<kd::float16>("f16 prefill", {1, 8, 2, 512, 2048, 128, 128, causal});
}

void report_types() {
  start("Narrow caches, in memory", "an f32 cache");
  for (const Index dim : {64, 128}) {
    for (const Index group : {1, 2, 4, 8}) {
      const kd::SdpaProblem problem{2, 8 * group, 8, 1, 2048, dim};
      compare(name_of(problem), call_of(problem),
              {{"f16", call_of<kd::float16>(problem)},
               {"bf16", call_of<kd::bfloat16>(problem)},
               {"int8", call_of<std::int8_t>(problem)},
               {"int8, rounded", call_of<std::int8_t>(problem, 0, true)}});
    }
  }
}

void report_mixed() {
  start("A prompt's chunk with 31 decoding sequences", "a call for the chunk and one for the rest");
  for (const Index chunk : {32, 256}) {
    const kd::SdpaProblem p{32, 16, 4, chunk, 1024, 128, 128, causal};
    Batch<kd::float16> batch(p, 16, true);
    std::vector<std::int64_t> offsets(p.batch + 1);
    std::iota(offsets.begin() + 1, offsets.end(), chunk);
    const auto apart = [&](const kd::RuntimeDispatcher& on) {
      batch.next_copy();
      batch.attend(on, 0, 1, {1, p.heads, chunk, p.head_dim}, {});
      batch.attend(on, 1, p.batch - 1, {p.batch - 1, p.heads, 1, p.head_dim}, {});
    };
    const auto together = [&](const kd::RuntimeDispatcher& on) {
      batch.next_copy();
      batch.attend(on, 0, p.batch, {1, p.heads, offsets.back(), p.head_dim},
                   {.q_offsets = kd::view(offsets, {offsets.size()})});
    };
    compare(text("f16 ", name_of(p)), apart, {{text("a chunk of ", chunk), together}});
  }
}

void report_speculation() {
  start("A few queries on a cache in memory", "one query");
  for (const kd::SdpaProblem& one : {kd::SdpaProblem{1, 12, 12, 1, 8192, 64, 64, causal},
                                     {1, 8, 8, 1, 8192, 128, 128, causal},
                                     {1, 32, 8, 1, 8192, 128, 128, causal}}) {
    std::vector<Way> ways;
    for (kd::SdpaProblem few = one; (few.queries *= 2) <= 8;)
      ways.push_back({text(few.queries, " queries"), call_of(few)});
    compare(name_of(one), call_of(one), ways);
  }
}

void report_rounding() {
  start("Prefill with quantize_activations", "without");
  for (const kd::SdpaProblem& problem : {kd::SdpaProblem{1, 12, 12, 128, 128, 32},
                                         {1, 12, 12, 197, 197, 64},
                                         {1, 12, 12, 512, 512, 64},
                                         {1, 6, 6, 1500, 1500, 64},
                                         {1, 12, 12, 1024, 1024, 64, 64, causal},
                                         {1, 8, 2, 2048, 2048, 128, 128, causal}}) {
    compare(text(name_of(problem), problem.causal == causal ? " causal" : ""), call_of(problem),
            {{"rounded", call_of(problem, 0, true)}});
  }
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  constexpr auto sections = std::to_array<bench::Section>({
      {"pages", bench::report_pages},
      {"types", bench::report_types},
      {"mixed", bench::report_mixed},
      {"speculation", bench::report_speculation},
      {"rounding", bench::report_rounding},
  });
  return bench::serve_sections(sections, argc, argv);
}
