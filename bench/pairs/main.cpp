// Looks for cliffs: calls that are much slower than a neighbour that does the same work or more.
#include <array>

#include "knobs/sections.hpp"
#include "pairs/attention.hpp"
#include "pairs/images.hpp"
#include "pairs/loading.hpp"
#include "pairs/matmul.hpp"
#include "pairs/rows.hpp"

int main(int argc, char** argv) {
  constexpr auto sections = std::to_array<bench::Section>({
      {"few-rows", bench::report_few_rows},
      {"few-columns", bench::report_few_columns},
      {"attention", bench::report_attention},
      {"elementwise", bench::report_elementwise},
      {"short-rows", bench::report_short_rows},
      {"columns", bench::report_columns},
      {"images", bench::report_images},
      {"loading", bench::report_loading},
  });
  return bench::serve_sections(sections, argc, argv);
}
