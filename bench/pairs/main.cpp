// Looks for cliffs: calls that are much slower than a neighbour that does the same work or more.
#include <array>

#include "knobs/sections.hpp"
#include "pairs/attention.hpp"
#include "pairs/experts.hpp"
#include "pairs/gguf_rows.hpp"
#include "pairs/images.hpp"
#include "pairs/loading.hpp"
#include "pairs/long_batches.hpp"
#include "pairs/matmul.hpp"
#include "pairs/rows.hpp"
#include "pairs/top_k.hpp"

int main(int argc, char** argv) {
  constexpr auto sections = std::to_array<bench::Section>({
      {"few-rows", bench::report_few_rows},
      {"few-columns", bench::report_few_columns},
      {"gguf-rows", bench::report_gguf_rows},
      {"attention", bench::report_attention},
      {"elementwise", bench::report_elementwise},
      {"short-rows", bench::report_short_rows},
      {"columns", bench::report_columns},
      {"causal-conv", bench::report_causal_conv},
      {"images", bench::report_images},
      {"few-outputs", bench::report_few_outputs},
      {"top-k", bench::report_top_k},
      {"experts", bench::report_experts},
      {"long-batches", bench::report_long_batches},
      {"loading", bench::report_loading},
      {"importing", bench::report_importing},
  });
  return bench::serve_sections(sections, argc, argv);
}
