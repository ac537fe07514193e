#include "shapes.hpp"

#include <algorithm>
#include <kdispatch/tune/limits.hpp>

#include "draw.hpp"

namespace shapes_test {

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

struct Reading {
  const char* text;
  /// The m of each problem.
  std::vector<Index> rows;
  tuner::Notes notes;
};

TEST(Shapes, EachRowAndColumnIsReadOrNamed) {
  const Reading cases[] = {
      {"m,n,k\n1,8,8\n\n,,\n2,8,8\n1,8,8", {1, 2}, {}},
      {"m,n,k,TA\n1,8,8,T\nm,n,k,TA\n2,8,8,N",
       {1, 2},
       {"line 1: passed over an unknown column: 'TA'"}},
      {",m,n,k\n0,1,8,8\n1,2,8,8",
       {1, 2},
       {"line 2: passed over a column without a name: 'column 1'"}},
      {"Run of 2024-01-05 12:30:45\nm,n,k\nrows,-,-\n1,8,8\nStage 2\n#2,8,8",
       {1},
       {"line 1: passed over a row above the header: 'Run of 2024-01-05 12:30:45'",
        "line 3: passed over a row without sizes: 'rows,-,-'",
        "line 5: passed over a row without sizes: 'Stage 2'",
        "line 6: passed over a comment: '#2,8,8'"}},
      {"x,m,n,k\n\"two\nlines\",1,8,8\n\"#2\",2,8,8\nsummary,4,8,8\ntotal_proj,5,8,8\nend",
       {1, 2, 4, 5},
       {"line 1: passed over an unknown column: 'x'",
        "line 7: passed over a row without sizes: 'end'"}},
      {"m,n,k,x\n1,8,8\n1,8,8\n2,16,16,Sum\n3,984,8\n3,984,8,Subtotal\n5,\"1,000\",24,Total (all)",
       {1, 3},
       {"line 1: passed over an unknown column: 'x'", "line 4: passed over a total: '2,16,16,Sum'",
        "line 6: passed over a total: '3,984,8,Subtotal'",
        "line 7: passed over a total: '5,\"1,000\",24,Total (all)'"}},
      {"op,m,n,k,weights\nmatmul,1,8,8,q4\nsoftmax,2,8",
       {1},
       {"line 2: passed over weights, which this op does not have: 'q4'",
        "line 3: passed over an op that is not tuned: 'softmax,2,8'"}},
      {"# m n k\n1 8 8\n# k n m\n8 8 2", {1, 2}, {}},
      {"Encoder\nmatmul m = 1 n =8 k= 8\nmatmul\tm=2\tn=8\tk=8 heads=2\nmatmul m=0 n=8 k=8",
       {1, 2},
       {"line 1: passed over a row without sizes: 'Encoder'",
        "line 3: passed over heads, which this op does not have: '2'",
        "line 4: passed over an empty problem: 'm=0 n=8 k=8'"}},
      {"kdispatch: matmul m=1 n=8 k=8 | Simdkdispatch: matmul m = 2 n = 8 k = 8 | Simd\n"
       "matmul m=3 n=8 k=8\ndone",
       {1, 2, 3},
       {"line 3: passed over other output: 'done'"}},
  };
  for (const Reading& one : cases) {
    tuner::Notes notes;
    std::vector<Index> rows;
    for (const auto& problem : parse_shapes(one.text, &notes))
      rows.push_back(std::get<kd::MatmulProblem>(problem).m);
    EXPECT_EQ(rows, one.rows) << one.text;
    EXPECT_EQ(notes, one.notes) << one.text;
  }
}

TEST(Shapes, NoRowWithSizesIsLost) {
  Random random(3);
  const auto draw_separator = [&] { return random.among<const char*>({",", ";", "\t", "|", " "}); };
  for (int round = 0; round < 500; ++round) {
    const std::string usual = draw_separator();
    std::string text = "name";
    for (const char* const size : {"m", "n", "k"}) text.append(usual).append(size);
    for (int m = 1; m <= 3; ++m) {
      const std::string separator = random.one_in(6) ? draw_separator() : usual;
      text += random.among<const char*>(
          {"\na", "\nsums", "\n\"a\nb\"", "\n\"a", "\na\"", "\n7", "\nk"});
      for (const int size : {m, 8, 8}) text.append(separator).append(std::to_string(size));
    }
    try {
      EXPECT_EQ(parse_shapes(text).size(), 3) << text;
    } catch (const kd::Error& error) {
      EXPECT_TRUE(std::string_view(error.what()).starts_with("line ")) << text;
    }
  }
}

TEST(Shapes, ALogsOtherOutputIsCountedAfterTenLines) {
  std::string log = "kdispatch: matmul m=1 n=8 k=8 | Simd\n";
  for (int line = 0; line < 25; ++line) log += "word\n";
  tuner::Notes notes;
  parse_shapes(log, &notes);
  ASSERT_EQ(notes.size(), 11);
  EXPECT_EQ(notes.back(), "up to line 26: passed over other output: 15 more");
}

// If each comment were read on into the next ones, this would take minutes.
TEST(Shapes, AQuoteInACommentEndsWithItsLine) {
  std::string text = "# m,n,k\n1,2,3\n";
  for (int line = 0; line < 20000; ++line) text += "#x\",\"\n";
  EXPECT_EQ(tuner::parse_shapes(text + "# k,n,m\n4,5,6\n"),
            (Problems{kd::MatmulProblem{1, 2, 3}, kd::MatmulProblem{6, 5, 4}}));
}

TEST(Shapes, Utf16KeepsItsLetters) {
  for (const int high : {0, 1}) {
    std::string bytes;
    for (const char16_t unit : std::u16string(u"\uFEFFm,n,k,\u00E0/\U0001F600\n1,2,3")) {
      bytes += {static_cast<char>(unit >> 8 * high), static_cast<char>(unit >> 8 * (1 - high))};
    }
    tuner::Notes notes;
    EXPECT_EQ(parse_shapes(bytes, &notes), (Problems{kd::MatmulProblem{1, 2, 3}}));
    EXPECT_EQ(notes, tuner::Notes{"line 1: passed over an unknown column: '\u00E0/\U0001F600'"});
  }
  EXPECT_TRUE(fails_with("UTF-16", [] { parse_shapes("\xFF\xFE\x01\xDC\x01\xDC"); }));
}

TEST(Shapes, DefaultsAndShortForms) {
  EXPECT_EQ(parse_shapes("m,n,k,layout\n2,3,4,NT"),
            (Problems{kd::MatmulProblem{.m = 2, .n = 3, .k = 4, .b = kd::Layout::ColumnMajor}}));
  EXPECT_EQ(parse_shapes("Heads,Queries,Head dim\n12,128,32"),
            (Problems{kd::SdpaProblem{.heads = 12, .queries = 128, .head_dim = 32}}));
  EXPECT_EQ(parse_shapes("in_channels,out_channels,image,filter,padding\n3,8,20x30,3,1x2"),
            (Problems{kd::ConvProblem{1, 3, 8, {20, 30}, 3, 1, {1, 2}}}));
  EXPECT_EQ(parse_shapes("in_channels;out_channels;image;filter;padding\n3;8;1 024;3,0;0,0"),
            (Problems{kd::ConvProblem{1, 3, 8, 1024, 3}}));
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
      {"x,m,n,k\na,1,2,3\nb;4;5;6", "line 3: the row has sizes, but not in the header's columns"},
      {"m,n,k\n1,2,3\nb 4 5 6", "line 3: the row has sizes"},
      {"1,2,3\nm,n,k\n4,5,6", "line 1: the row has sizes, but the header is on line 2"},
      {"x,m,n,k\n\"a,1,2,3\n\"b,4,5,6", "line 2: a quoted cell runs over a row"},
      {"in_channels;out_channels;image;filter;padding\n3;8;9;3;1,0", "line 2: padding is '1,0'"},
      {"in_channels;out_channels;image;filter\n1;1;8,224;3", "line 2: image is '8,224'"},
      {"in_channels;out_channels;image;filter\n1;1;8 224;3", "line 2: image is '8 224'"},
      {"matmul m=1 n=2 k=3\nmatmul 4 5 6", "line 2: the line has sizes"},
      {"matmul m=1 n=2 k=3\nmatmul,m=4,n=5,k=6", "line 2: the line has sizes"},
      {"matmul m=1 n=2 k=3\nmatmul m = 4 n = 5", "line 2: the line has sizes"},
      {"matmul m=1 n=2 k=3 q=4", "line 1: 'q=4'"},
  };
  for (const auto& one : cases) {
    EXPECT_TRUE(fails_with(one.second, [&] { parse_shapes(one.first); })) << one.first;
  }
}

}  // namespace shapes_test
