// Rows of SHAPES that could be taken for something else.
#include <gtest/gtest.h>

#include <algorithm>

#include "shapes.hpp"

namespace doubtful_rows_test {

using tuner::parse_shapes;
namespace kd = kdispatch;

/// The number of problems, and what is said of the line: a note, an error or nothing.
std::pair<std::size_t, std::string> outcome(const std::string& text, int line) {
  const std::string start = "line " + std::to_string(line) + ": ";
  tuner::Notes notes;
  std::size_t count = 0;
  try {
    count = parse_shapes(text, &notes).size();
  } catch (const kd::Error& error) {
    notes = {error.what()};
  }
  for (const std::string& note : notes) {
    if (note.starts_with(start)) return {count, note.substr(start.size())};
  }
  return {count, ""};
}

/// Puts each of `lines` between `above` and `below`. A file that is refused has no problems.
void expect_each(const std::string& above, std::initializer_list<const char*> lines,
                 std::size_t problems, const std::string& said, const char* below = "") {
  for (const char* const line : lines) {
    const auto [count, message] =
        outcome(above + line + below, static_cast<int>(std::ranges::count(above, '\n')) + 1);
    EXPECT_EQ(count, problems) << line;
    EXPECT_TRUE(said.empty() ? message.empty() : message.find(said) != std::string::npos)
        << line << ": " << message;
  }
}

TEST(Shapes, OnlyItsLabelMakesARowASummary) {
  const std::string table = "name,m,n,k,note\na,1,64,64\nb,2,64,64\n";
  expect_each(table,
              {"Total,3,128,64", "Sum,3,128,64", "sum,9,9,9", "**TOTAL:**,3,,", ",3,128,64,Total",
               "Total (all layers),3,128,64", "Sum [all],3,128,64", "Total of both,9,9,9",
               "Encoder total,9,9,9", "Grand Total,9,9,9", "Sub-total,9,9,9"},
              2, "passed over a total");
  expect_each(table, {"Average,1.5,64,64", "Avg.,9,9,9", "mean,9,9,9", "Encoder Average,9,9,9"}, 2,
              "passed over an average");
  expect_each(table, {"Max,2,64,64", "MAXIMUM,9,9,9", "Max of all,9,9,9"}, 2,
              "passed over a maximum");
  expect_each(table, {"Count,2,2,2", ",2,2,2,count"}, 2, "passed over a count");
  // Each of these is the sum of the rows above.
  expect_each(
      table,
      {",3,128,128", "Summe,3,128,128", "total_proj,3,128,128", "Total variation,3,128,128",
       "c,3,128,128,Sum", "Max pool,3,128,128", "residual sum,3,128,128", "discount,3,128,128"},
      3, "");
  const std::string numbered = "id,name,m,n,k\n1,a,1,64,64\n";
  expect_each(numbered, {"2,sum,2,64,64", "2,max,2,64,64"}, 2, "", "\n,Total,3,128,128");
  expect_each(numbered, {"2,total_proj,1,64,64"}, 1, "");
  expect_each(numbered, {"2,Total,2,64,64", "2,Sum,2,64,64"}, 1, "passed over a total");
}

TEST(Shapes, AnOpThatIsNotTunedMayBeSpelledInAnyCase) {
  expect_each("op,m,n,k\nmatmul,1,8,8\n",
              {"quantized_conv2d,2,8,8", "Quantized Conv2d,2,8,8", "Layer Norm,2,8,8"}, 1,
              "passed over an op that is not tuned");
}

TEST(Shapes, AShortRowMayNotHaveShifted) {
  for (const char* const table :
       {"name,m,n,k,batch\n", "name,m,n,k,flops\na,1,64,64,8\n", "m,n,k,name,batch\n1,64,64,a,8\n"})
    expect_each(table, {"2,128,256,8"}, 0, "4 of 5 cells, and a number under 'name'");
  expect_each("name,m,n,k,batch\n", {"b,2,8,8", ",2,8,8", "7,2,8,8,", "7,2,8,8,1"}, 1, "");
  for (const char* const table : {"id,m,n,k,batch\n", "name,m,n,k,\n", "m,n,k,flops,note\n",
                                  "layer,m,n,k,batch\n1,128,256,8,1\n"})
    expect_each(table, {"2,128,256,8"}, 1, "");
}

TEST(Shapes, OnlyAPlanIsDroppedAfterABar) {
  const std::string call = "matmul m=1 n=64 k=64 ";
  expect_each(call,
              {"| batch=8", "|batch = 8", "| matmul m=3 n=8 k=8", "| 2x64x64", "| Simd batch=8",
               "| Simd | 1.0 us | matmul m=3 n=8 k=8"},
              0, "follows '|'");
  expect_each(call, {"| Tiled threads=2 block=6x16x64 (large) | 9.5 us", "|"}, 1, "");
  expect_each(call, {"| first layer"}, 1, "passed over a remark");
}

TEST(Shapes, ACommentAfterTheSizesIsNamed) {
  const std::string named = "passed over a comment";
  expect_each("matmul m=1 n=8 k=8 ", {"# or | batch=8", "| Simd # matmul m=2 n=8 k=8"}, 1, named);
  expect_each("m n k\n", {"1 8 8 # 2 8 8", "1 8 8\t# first"}, 1, named);
  expect_each("x,m,n,k,y\n", {"a,1,8,8 # 2x8x8", "a,1,8,8 # the \"first\""}, 1, named);
  expect_each("x m n k\n", {"a# 1 8 8"}, 1, "");
  expect_each("x,m,n,k,y\n", {"layer #1,1,8,8", "a,1,8,8,\"b # c\"", "a,1,8,8, #1"}, 1, "");
}

TEST(Shapes, AColumnWithAMultiplierIsRefused) {
  expect_each("m,n,", {"k (x1024)", "K [* 32]", "k (\u00D71000)", "k (Thousands)", "k (in 1000s)"},
              0, "has a multiplier", "\n1,8,8");
  expect_each("m,n,", {"k (depth)", "k (e.g. 768)"}, 1, "", "\n1,8,8");
}

TEST(Shapes, ASpreadsheetsHeadingMayNameAShape) {
  const std::string table = "name,m,n,k\na,1,8,8\n";
  expect_each(table, {"ResNet input 3x224x224,,,"}, 1, "passed over a row without sizes");
  expect_each(table, {"2x64x64,,,", "matmul 2x64x64,,,", "b m=2 n=64 k=64,,,", "b;2;64;64,,,"}, 0,
              "the row has sizes");
}

TEST(Shapes, SizesInAnotherNotationAreRefusedOutsideALog) {
  const auto lines = {"m=2 n=64 k=64",         "M = 2; N = 64; K = 64", "b 2x64x64",
                      "2 x 64 x 64",           "matmul 2x64x64",        "matmul m:2 n:64 k:64",
                      "matmul m 2 n 64 k 64",  "matmul(2,64,64)",       "gemm 2x64 64x64",
                      "fc [2, 64] @ [64, 64]", "conv2d 3*64*56*3"};
  const auto titles = {"Llama 3.2 with batch 1 and context 2048", "ResNet-50 224x224",
                       "Attention layers 1 to 12", "Run of 2024-01-05 12:30:45"};
  for (const char* const above : {"name,m,n,k\na,1,8,8\n", "matmul m=1 n=8 k=8\n"}) {
    for (const char* const line : lines) {
      const auto [count, message] = outcome(std::string(above) + line, above[0] == 'n' ? 3 : 2);
      EXPECT_TRUE(count == 0 && !message.empty()) << above << line;
    }
    expect_each(above, titles, 1, "passed over a row without sizes");
  }
  expect_each("kdispatch: matmul m=1 n=8 k=8 | Simd\n", lines, 1, "passed over other output");
}

TEST(Shapes, ATitleAboveTheHeaderMayHoldNumbers) {
  const auto titles = {"Llama 3.2 with batch 1 and context 2048", "BERT base, 12, 768, 3072",
                       "Results for 2024 01 15", "Shapes for batch sizes 1, 8, 32 and 64"};
  for (const char* const table : {"\nm,n,k\n1,8,8", "\nm n k\n1 8 8", "\nx;m;n;k\na;1;8;8"})
    expect_each("", titles, 1, "passed over a row above the header", table);
  expect_each("", {"a,2,8,8", ",2,8,8,1"}, 0, "the header is on line 2",
              "\nx,m,n,k,batch\na,1,8,8");
}

}  // namespace doubtful_rows_test
