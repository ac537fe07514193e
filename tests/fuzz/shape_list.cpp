// Fuzzes the reader of the tuner's SHAPES file. Every problem that it accepts must be one that can
// be planned, and must read back unchanged from the output of `--list`.
#include <kdispatch/tune/limits.hpp>

#include "fuzz/use_problems.hpp"
#include "shapes.hpp"

namespace fuzz::shape_list {

void run(std::string_view input) {
  std::vector<kd::TunableProblem> problems;
  tuner::Notes notes;
  try {
    problems = tuner::parse_shapes(std::string(input), &notes);
  } catch (const kd::Error& error) {
    require(std::string_view(error.what()).size() < 2000, "a message is short");
    return;
  }
  require(!problems.empty(), "a list that is read has a problem");
  std::string list;
  for (const kd::TunableProblem& problem : problems) {
    kd::detail::check_tunable(problem);  // as the tuner will
    plan(kd::RuntimeDispatcher{}, problem, input.size());
    list += tuner::spelled(problem) + '\n';
  }
  notes.clear();
  require(tuner::parse_shapes(list, &notes) == problems && notes.empty(),
          "a list reads back whole");
}

std::vector<std::string> seeds() {
  std::vector<std::string> all{
      "m,n,k\n1,2,3\n",
      "name,m,n,k,type\nup,1,64,512,q4_k\nEncoder Average,1.5,64,512\n",
      "\xEF\xBB\xBFTitle\r\nname;M;N;K;dtype;layout\r\n\"a\nb\";8;3072.0;\"3,072\";q4;NT\r\n",
      "| op | m | n | k |\n|---|--:|---|---|\n| matmul | 1 | 2 | 3 |\n| Total | 1 | 2 | 3 |\n",
      "# notes\nheads queries head_dim keys causal window\n4 8 16 32 top_left 2\n",
      "in_channels\tout_channels\timage\tfilter\tpadding\tgroups\n4\t8\t56x56\t3\t1x0\t2\n",
      "starting\nkdispatch: " + tuner::spelled(kd::MatmulProblem{1, 2, 32}) + " | Simd | 1.5 us\n",
      tuner::spelled(kd::SdpaProblem{1, 6, 2, 9, 40, 32, 16}) + '\n' +
          tuner::spelled(kd::ConvProblem{1, 8, 16, {12, 14}, {3, 5}, {1, 2}, {1, 2, 3, 4}})};
  std::string wide = "\xFF\xFE";
  for (const char letter : all.front()) wide += {letter, '\0'};
  all.push_back(wide);
  for (const std::string& seed : all) tuner::parse_shapes(seed);  // throws if a seed is invalid
  return all;
}

const Registered target({"shape_list", Input::Text, seeds, run});

}  // namespace fuzz::shape_list
