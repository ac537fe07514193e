#include "shapes.hpp"

#include <algorithm>
#include <kdispatch/tune/limits.hpp>

#include "draw.hpp"

namespace {

using namespace support;
using tuner::parse_shapes;
using tuner::spelled;
using Problems = std::vector<kd::TunableProblem>;

Problems draw_problems(Random& random) {
  return {draw_problem(random), draw_problem(random), draw_problem(random)};
}

std::string as_log(const Problems& problems) {
  std::string log = "m,n,k\n1,2,3\nkdispatch: softmax rows=4 cols=8 | Simd | 1.0 us\n";
  for (const auto& problem : problems) {
    const std::string line = "kdispatch: " + spelled(problem) + " | Tiled threads=2 | 9.5 us\n";
    log.append(line).append("streamed words").append(line);
  }
  return log + "kdispatch: matmul m=0 n=4 k=4 | Simd | 0.1 us\nmatmul time=3ms\n";
}

/// Made from the log's spelling, in a random column order and style.
std::string as_table(Random& random, const Problems& problems) {
  std::vector<tuner::Values> rows(1);
  std::vector<std::string> columns;
  for (const auto& problem : problems) {
    const std::string line = "op=" + spelled(problem) + " note=a,b;c";
    rows.emplace_back();
    for (std::string_view rest = line; !rest.empty();) {
      std::string_view value = tuner::take_until(rest, ' ');
      const std::string name(tuner::take_until(value, '='));
      rows.back()[name] = value;
      if (rows[0].emplace(name, name).second)
        columns.insert(columns.begin() + random.between(0, std::ssize(columns)), name);
    }
  }
  const std::string separator = random.among<const char*>({",", ";", "\t", " | "});
  const std::string end = random.among<const char*>({"\n", "\r\n", "\r", "\n\n"});
  std::string text = random.one_in(2) ? "\uFEFFShapes, v2" + end : "";
  for (auto& row : rows) {
    for (const std::string& name : columns) {
      const char* const quote = name == "note" || random.one_in(3) ? "\"" : "";
      text.append(quote).append(row[name]).append(quote).append(separator);
    }
    text += end;
  }
  return text;
}

TEST(Shapes, LogsListsAndTablesRoundTrip) {
  Random random(1);
  for (int round = 0; round < 200; ++round) {
    const Problems problems = draw_problems(random);
    std::string list;
    for (const auto& problem : problems) list += spelled(problem) + '\n';
    for (const std::string& text : {list, as_log(problems), as_table(random, problems)}) {
      ASSERT_EQ(parse_shapes(text), problems) << text;
    }
  }
}

TEST(Shapes, DamagedTextGivesAnErrorOrTunableProblems) {
  Random random(2);
  int accepted = 0;
  constexpr int rounds = 2000;
  for (int round = 0; round < rounds; ++round) {
    const Problems problems = draw_problems(random);
    const std::string text = round % 2 == 0 ? as_log(problems) : as_table(random, problems);
    Problems read;
    try {
      read = parse_shapes(mutated(random, text));
      ++accepted;
    } catch (const kd::Error&) {
      continue;
    }
    for (const auto& problem : read) ASSERT_NO_THROW(kd::detail::check_tunable(problem));
  }
  EXPECT_GT(accepted, 0);
  EXPECT_LT(accepted, rounds);
}

TEST(Shapes, TablesAsPeopleSaveThem) {
  const Problems expected{kd::MatmulProblem{1, 3072, 768}, kd::MatmulProblem{16, 1536, 384}};
  for (const std::string text : {
           "\uFEFFTitle;;;\r\nLayer; K ;N;M\r\n\"a; b\";768;3072;1\r\n;;;\r\nc;384;1536;16",
           "sep=;\nM (rows);N;K\n1,0;3.072;768\nDecoder\n16;1\u00A0536;384\n",
           "m,n,k,note\n1.0,\"3,072\",768,\"two\n\"\"lines\"\"\"\n# 2,2,2\n16,1536.000,384\n",
           "# Shapes\n\n| **m** | n | k |\n|--:|---|:-:|\n| 1 | 3,072 | 768 |\n| 16 | 1536 | 384 |",
           "# m n k\n1.0e+00 3.0720e+03 7.68e+02\n16   1536\t384 # last\n",
           "m,n,k\nrows,-,-\n\uFF11,3072,768\n16,1536,384",
           "layer,m,n,k\na,1,3072,768\nk,m,n\n384,16,1536\n768,1,3072\nTotal,17,4608",
           "Op,DType,m,n,k\nGEMM,float32,1,3072,768\nsoftmax,,1,2,\n,,16,1536,384",
       }) {
    EXPECT_EQ(parse_shapes(text), expected) << text;
    if (std::ranges::any_of(text, [](unsigned char letter) { return letter > 127; })) continue;
    std::string utf16 = "\xFF\xFE";
    for (const char letter : text) utf16 += {letter, '\0'};
    EXPECT_EQ(parse_shapes(utf16), expected) << text;
  }
}

TEST(Shapes, DefaultsAndShortForms) {
  EXPECT_EQ(parse_shapes("m,n,k,layout\n2,3,4,NT"),
            (Problems{kd::MatmulProblem{.m = 2, .n = 3, .k = 4, .b = kd::Layout::ColumnMajor}}));
  EXPECT_EQ(parse_shapes("Heads,Queries,Head dim\n12,128,32"),
            (Problems{kd::SdpaProblem{.heads = 12, .queries = 128, .head_dim = 32}}));
  EXPECT_EQ(parse_shapes("in_channels,out_channels,image,filter,padding\n3,8,20x30,3,1x2"),
            (Problems{kd::ConvProblem{1, 3, 8, {20, 30}, 3, 1, {1, 2}}}));
}

TEST(Shapes, NarrowWeightsKeepTheirTypeAtAnySize) {
  EXPECT_EQ(parse_shapes("m,n,k,dtype\n2,3,4,bfloat16\n1,256000,8192,Q4"),
            (Problems{kd::MatmulProblem{2, 3, 4, 1, kd::ElementType::BF16},
                      kd::MatmulProblem{1, 256000, 8192, 1, kd::ElementType::Q4}}));
}

TEST(Shapes, ErrorsNameTheLineAndTheCause) {
  const std::pair<const char*, const char*> cases[] = {
      {"", "no header row"},
      {"m,n,k\n", "no matmul"},
      {"m,n,k,M\n1,2,3,4", "line 1: two columns are named m"},
      {"m,n,k\n\n1,,3", "line 3: matmul needs a value for n"},
      {"m,n,k\n1,3,072,768", "line 2: k is '072'"},
      {"m,n,k\n1,1,536,768", "line 2: the row has 4 cells"},
      {"m,n,k\n1;2;3", "line 2: matmul needs"},
      {"m,n,k\n#N/A,2,3", "line 2: m is '#N/A'"},
      {"m;n;k\n1;2.000;3", "could be 2 or 2000"},
      {"m,n,k\n1,2.5,3", "line 2: n is '2.5'"},
      {"m,n,k\n1,-2,3", "line 2: n is '-2'"},
      {"m,n,k\n1,3.07E+03,3", "rounded"},
      {"m,n,k\n1,0,3", "nothing to compute"},
      {"m,n,k\n1,99999999999999999999,3", "too large"},
      {"m,n,k\n99999,99999,99999", "too large"},
      {"m,n,k\n\"1,2,3\n4,5,6", "line 2: a quote is never closed"},
      {"m,n,k,type\n1,2,3,f8", "expected one of f32, f64"},
      {"m,n,k,layout\n1,2,3,column_major", "which operand"},
      {"op,m,n,k\nmatmull,1,2,3", "line 2: op is 'matmull'"},
      {"m,n,k,heads,queries,head_dim\n1,2,3,4,5,6", "which op"},
      {"hello\nkdispatch: matmul m=1 n=2 k=38", "line 2: the log's line is cut short"},
      {"matmul m=1 n=2 k=3 q=4", "line 1: 'q=4'"},
  };
  for (const auto& one : cases) {
    EXPECT_TRUE(fails_with(one.second, [&] { parse_shapes(one.first); })) << one.first;
  }
}

}  // namespace
