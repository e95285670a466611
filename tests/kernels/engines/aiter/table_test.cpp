#include "attest/kernels/engines/aiter/table.hpp"

#include <gtest/gtest.h>

#include <functional>

#include "attest/reference/support/error.hpp"

namespace attest::aiter {
namespace {

std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const InputError& error) {
    return error.what();
  }
  return "no error";
}

TEST(AiterTable, TakesWhatAitersBuildTakes) {
  const auto rows = parse_table(
      "\xEF\xBB\xBFts,co_name\r\n"
      "# a comment\r\n"
      "\r\n"
      " 64 ,a.co // another\r\n"
      "/* 1,skipped.co\n*/\n"
      ",\"b,#.co\" ; and a last one",
      "t.csv");
  ASSERT_EQ(rows.size(), 2U);
  EXPECT_EQ(rows[0].number("ts"), 64);
  EXPECT_EQ(rows[0].text("co_name"), "a.co");
  EXPECT_EQ(rows[1].number("ts"), 0);
  EXPECT_EQ(rows[1].text("co_name"), "b,#.co");
  EXPECT_EQ(rows[1].place(), "t.csv:7");
}

TEST(AiterTable, ReadsNumbersAndBlanksAsAitersBuildDoes) {
  const auto rows = parse_table("a,b,dtype,co_name\r128.0,1.28E+02, bf16,k.co\r", "t.csv");
  EXPECT_EQ(rows.at(0).number("a"), 128);
  EXPECT_EQ(rows.at(0).number("b"), 128);
  EXPECT_EQ(rows.at(0).text("dtype"), " bf16");
  for (const std::string cell : {"1.5", "nan", "inf"}) {
    EXPECT_THROW(parse_table("a,co_name\n" + cell, "t.csv").at(0).number("a"), InputError);
  }
}

TEST(AiterTable, ErrorsNameTheFileTheLineAndTheColumn) {
  const auto row = [](const std::string& line) { return parse_table("ts,co_name\n" + line, "t.csv").at(0); };
  EXPECT_EQ(error_of([&] { row("6x,a.co").number("ts"); }), "t.csv:2: ts: '6x' is not a 32-bit integer");
  EXPECT_EQ(error_of([&] { row("4294967296,a").number("ts"); }), "t.csv:2: ts: '4294967296' is not a 32-bit integer");
  EXPECT_EQ(error_of([&] { row("0,a.co").positive("ts"); }), "t.csv:2: ts: 0 is not positive");
  EXPECT_EQ(error_of([&] { row("1,a.co").text("mask"); }), "t.csv:2: mask: the table has no such column");
  EXPECT_EQ(error_of([&] { row("1,a.co,2"); }), "t.csv:2: 3 cells under 2 columns");
  EXPECT_EQ(error_of([] { parse_table("", "t.csv"); }), "t.csv: the table is empty: it has no header");
}

TEST(AiterTable, NamesAnotherSeparatorOrEncoding) {
  const auto error = [](std::string_view text) { return error_of([&] { parse_table(text, "t.csv"); }); };
  EXPECT_EQ(error("ts;co_name\n1;a.co"),
            "t.csv:1: the columns are separated by semicolons; AITER's build needs commas");
  EXPECT_EQ(error("#\nts\tco_name\n"), "t.csv:2: the columns are separated by tabs; AITER's build needs commas");
  EXPECT_EQ(error("Kernels\nts,co_name"),
            "t.csv:1: co_name: the table has no such column; this line is read as its header");
  EXPECT_EQ(error({"t\0s\0", 4}), "t.csv: holds zero bytes, as UTF-16 does; AITER's build needs UTF-8");
}

}  // namespace
}  // namespace attest::aiter
