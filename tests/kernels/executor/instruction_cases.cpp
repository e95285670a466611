#include "kernels/executor/instruction_cases.hpp"

#include <fmt/format.h>

#include <filesystem>
#include <set>

#include "attest/reference/support/files.hpp"

namespace attest::executor {
namespace {

using Lines = std::vector<std::string>;

// "{a/b} x {c/d}" stands for "a x c" and "b x d".
Lines expand(const std::string& line) {
  const size_t first = line.find('{');
  if (first == std::string::npos) return {line};
  Lines lines(split(line.substr(first, line.find('}') - first), "/").size(), line);
  for (size_t choice = 0; choice < lines.size(); ++choice) {
    std::string& text = lines[choice];
    for (size_t open = first; open != std::string::npos; open = text.find('{')) {
      const size_t length = text.find('}') - open;
      text.replace(open, length + 1, split(text.substr(open + 1, length - 1), "/").at(choice));
    }
  }
  return lines;
}

void append(Lines& lines, const std::string& line) {
  for (const std::string& each : expand(line)) lines.push_back(each);
}

struct Compared {
  const char* type;
  const char* low;
  const char* high;
  const char* nan;  // null for integers
};

// Each pair would be ordered the other way if its signedness, or its upper half, were ignored.
constexpr Compared kCompared[] = {
    {"u16", "0x70001", "0x8000"},
    {"i16", "0x8000", "1"},
    {"u32", "1", "0x80000000"},
    {"i32", "-2", "1"},
    {"u64", "5L", "0x8000000000000000L"},
    {"i64", "0x8000000000000005L", "1L"},
    {"f16", "0xc000", "0xbc00", "0x7e00"},
    {"f32", "-2.0", "-1.0", "nan"},
    {"f64", "-2.0L", "-1.0L", "nanL"},
};

// Whether each holds for less, equal, greater and unordered.
using Predicate = std::pair<const char*, const char*>;
constexpr Predicate kPredicates[] = {{"f", "0000"},  {"lt", "1000"}, {"eq", "0100"},
                                     {"le", "1100"}, {"gt", "0010"}, {"ge", "0110"}};
constexpr Predicate kIntegerPredicates[] = {{"ne", "1010"}, {"t", "1110"}};
constexpr Predicate kFloatPredicates[] = {{"lg", "1010"},  {"o", "1110"},   {"u", "0001"},   {"nge", "1001"},
                                          {"nlg", "0101"}, {"ngt", "1101"}, {"nle", "0011"}, {"neq", "1011"},
                                          {"nlt", "0111"}, {"tru", "1111"}};

// Lanes 0 to 3 hold the four relations; the others are switched off, and must give 0.
void add_vector_comparison(Lines& lines, const Compared& values, const Predicate& predicate) {
  const bool wide = std::string(values.type).ends_with("64");
  const char* a = wide ? "v[2:3]" : "v2";
  const char* b = wide ? "v[4:5]" : "v4";
  int mask = 0;
  for (int lane = 0; lane < 4; ++lane) mask |= (predicate.second[lane] - '0') << lane;
  const std::string setup =
      fmt::format("{0}={2} {1}={2} {1}@0={3} {0}@2={3} {0}@3={4} exec={5}", a, b, values.low, values.high,
                  values.nan != nullptr ? values.nan : values.low, values.nan != nullptr ? 15 : 7);
  const std::string instruction = fmt::format("{}_{} s[0:1], {}, {}", predicate.first, values.type, a, b);
  lines.push_back(fmt::format("v_cmp_{} with {} => s[0:1]={}", instruction, setup, mask));
  lines.push_back(fmt::format("v_cmpx_{0} with {1} => s[0:1]={2} exec={2}", instruction, setup, mask));
}

void add_comparisons(Lines& lines) {
  for (const Compared& values : kCompared) {
    for (const Predicate& predicate : kPredicates) add_vector_comparison(lines, values, predicate);
    if (values.nan != nullptr) {
      for (const Predicate& predicate : kFloatPredicates) add_vector_comparison(lines, values, predicate);
    } else {
      for (const Predicate& predicate : kIntegerPredicates) add_vector_comparison(lines, values, predicate);
    }
  }
  const Predicate scalar[] = {{"lt", "1/0/0"}, {"eq", "0/1/0"}, {"le", "1/1/0"},
                              {"gt", "0/0/1"}, {"lg", "1/0/1"}, {"ge", "0/1/1"}};
  for (const auto& [name, truth] : scalar) {
    append(lines, fmt::format("s_cmp_{}_i32 : {{-2/-1/1}} -1 => scc={{{}}}", name, truth));
    append(lines, fmt::format("s_cmp_{}_u32 : {{1/2/-1}} 2 => scc={{{}}}", name, truth));
    append(lines, fmt::format("s_cmpk_{}_i32 s2, 0xffff with s2={{-2/-1/1}} => scc={{{}}}", name, truth));
    append(lines, fmt::format("s_cmpk_{}_u32 s2, 0xffff with s2={{1/0xffff/-1}} => scc={{{}}}", name, truth));
  }
}

// Each family reaches byte 16 * lane + 128 of data, or of private memory that is given lane 0's bytes.
struct Family {
  const char* load;
  const char* store;
  const char* atomic;
};

constexpr Family kFamilies[] = {
    {"buffer_load_{} {}, v41, s[24:27], 64 offen offset:64", "buffer_store_{} {}, v41, s[24:27], 64 offen offset:64",
     "buffer_atomic_{0} {2}, v41, s[24:27], 64 offen offset:64 sc0; s_waitcnt 0; v_mov_b64 v[0:1], v[4:5]"},
    {"global_load_{} {}, v41, s[20:21] offset:128", "global_store_{} v[42:43], {}, off offset:128",
     "global_atomic_{} {}, v41, {}, s[20:21] offset:128 sc0"},
    {"flat_load_{} {}, v[42:43] offset:128", "flat_store_{} v[42:43], {} offset:128",
     "flat_atomic_{} {}, v[42:43], {} offset:128 sc0"},
};

struct Transfer {
  const char* name;
  const char* registers;
  const char* result;
};

constexpr Transfer kLoads[] = {
    {"ubyte", "v0", "v0@0=0x80 v1=0x11111111"},
    {"sbyte", "v0", "v0@0=0xffffff80"},
    {"ushort", "v0", "v0@0=0x8180"},
    {"sshort", "v0", "v0@0=0xffff8180"},
    {"dword", "v0", "v0@0=0x83828180 v1=0x11111111"},
    {"dwordx2", "v[0:1]", "v0@0=0x83828180 v1@0=0x87868584 v2=0x11111111"},
    {"dwordx3", "v[0:2]", "v0@0=0x83828180 v2@0=0x8b8a8988 v3=0x11111111"},
    {"dwordx4", "v[0:3]", "v0@0=0x83828180 v1@0=0x87868584 v2@0=0x8b8a8988 v3@0=0x8f8e8d8c"},
};

constexpr Transfer kStores[] = {
    {"byte", "v4", "v0@0=0x838281dd"},
    {"byte_d16_hi", "v4", "v0@0=0x838281bb"},
    {"short", "v4", "v0@0=0x8382ccdd"},
    {"short_d16_hi", "v4", "v0@0=0x8382aabb"},
    {"dword", "v4", "v0=0xaabbccdd v1@0=0x87868584"},
    {"dwordx2", "v[4:5]", "v0=0xaabbccdd v1=5 v2@0=0x8b8a8988"},
    {"dwordx3", "v[4:6]", "v0=0xaabbccdd v1=5 v2=6 v3@0=0x8f8e8d8c"},
    {"dwordx4", "v[4:7]", "v0=0xaabbccdd v1=5 v2=6 v3=7"},
};

void add_transfers(Lines& lines) {
  const std::string read_back = "global_load_dwordx4 v[0:3], v41, s[20:21] offset:128";
  const std::string fill_stack =
      "global_load_dwordx4 v[8:11], v41, s[20:21] offset:128; s_waitcnt 0; scratch_store_dwordx4 off, v[8:11], off "
      "offset:32; s_mov_b32 s8, 8; v_mov_b32 v12, 8";
  const std::string values = " with v4=0xaabbccdd v5=5 v6=6 v7=7 => ";
  for (const auto& [name, registers, result] : kLoads) {
    for (const Family& family : kFamilies) {
      lines.push_back(fmt::format(fmt::runtime(family.load), name, registers) + " => " + result);
    }
    lines.push_back(
        fmt::format("{}; scratch_load_{} {}, v12, s8 offset:16 => {}", fill_stack, name, registers, result));
  }
  for (const auto& [name, registers, result] : kStores) {
    for (const Family& family : kFamilies) {
      const std::string store = fmt::format(fmt::runtime(family.store), name, registers);
      lines.push_back(fmt::format("{}; {}{}{}", store, read_back, values, result));
    }
    lines.push_back(
        fmt::format("{}; scratch_store_{} v12, {}, off offset:24; scratch_load_dwordx4 v[0:3], off, s8 offset:24{}{}",
                    fill_stack, name, registers, values, result));
  }
}

struct Atomic {
  std::string memory;
  std::string lds;
  std::string old;
  std::string operand;
  std::string result;
  std::string expected;  // for compare-and-swap
};

std::vector<Atomic> atomics() {
  return {
      {"swap", "wrxchg_b32", "3", "5", "5"},
      {"swap_x2", "wrxchg_b64", "3L", "-5L", "-5L"},
      {"cmpswap", "cmpst_b32", "3", "5", "5", "3"},
      {"cmpswap", "cmpst_b32", "3", "5", "3", "4"},
      {"cmpswap_x2", "cmpst_b64", "3L", "-5L", "-5L", "3L"},
      {"cmpswap_x2", "cmpst_b64", "3L", "-5L", "3L", "0x100000003L"},
      {"add", "add_u32", "3", "-5", "-2"},
      {"add_x2", "add_u64", "0xffffffffL", "1L", "0x100000000L"},
      {"sub", "sub_u32", "3", "5", "-2"},
      {"sub_x2", "sub_u64", "3L", "5L", "-2L"},
      {"smin", "min_i32", "3", "-5", "-5"},
      {"smin_x2", "min_i64", "3L", "-5L", "-5L"},
      {"umin", "min_u32", "-5", "3", "3"},
      {"umin_x2", "min_u64", "-5L", "3L", "3L"},
      {"smax", "max_i32", "-5", "3", "3"},
      {"smax_x2", "max_i64", "-5L", "3L", "3L"},
      {"umax", "max_u32", "3", "-5", "-5"},
      {"umax_x2", "max_u64", "3L", "-5L", "-5L"},
      {"and", "and_b32", "12", "10", "8"},
      {"and_x2", "and_b64", "-4L", "-6L", "-8L"},
      {"or", "or_b32", "12", "10", "14"},
      {"or_x2", "or_b64", "12L", "-6L", "-2L"},
      {"xor", "xor_b32", "12", "10", "6"},
      {"xor_x2", "xor_b64", "12L", "-6L", "-10L"},
      {"inc", "inc_u32", "3", "5", "4"},
      {"inc", "inc_u32", "5", "5", "0"},
      {"dec", "dec_u32", "3", "5", "2"},
      {"dec", "dec_u32", "0", "5", "5"},
      {"add_f32", "add_f32", "1.5", "2.25", "3.75"},
      {"add_f64", "add_f64", "1.5L", "2.25L", "3.75L"},
      {"", "min_f32", "-1.0", "-2.0", "-2.0"},
      {"", "max_f32", "-2.0", "-1.0", "-1.0"},
      {"min_f64", "min_f64", "-1.0L", "-2.0L", "-2.0L"},
      {"max_f64", "max_f64", "-2.0L", "-1.0L", "-1.0L"},
      {"pk_add_f16", "pk_add_f16", "0x3c004000", "0x40004000", "0x42004400"},
      {"pk_add_bf16", "pk_add_bf16", "0x3f804000", "0x40004000", "0x40404080"},
  };
}

// The old value goes to v0, and what memory then holds to v2.
void add_atomic(Lines& lines, const Atomic& atomic) {
  const bool wide = atomic.old.ends_with('L');
  const bool compares = !atomic.expected.empty();
  const auto at = [wide](int first) {
    return wide ? fmt::format("v[{}:{}]", first, first + 1) : fmt::format("v{}", first);
  };
  const std::string expected = at(wide ? 6 : 5);
  const std::string setup = fmt::format("with {}={} {}={} {}={} => {}={}", at(8), atomic.old, at(4), atomic.operand,
                                        expected, compares ? atomic.expected : "0", at(2), atomic.result);
  const std::string returned = fmt::format(" {}={}", at(0), atomic.old);

  const std::string data = compares ? (wide ? "v[4:7]" : "v[4:5]") : at(4);
  for (const Family& family : kFamilies) {
    if (atomic.memory.empty()) break;
    lines.push_back(
        fmt::format("global_store_dwordx2 v41, v[8:9], s[20:21] offset:128; {}; "
                    "global_load_dwordx2 v[2:3], v41, s[20:21] offset:128 {}{}",
                    fmt::format(fmt::runtime(family.atomic), atomic.memory, at(0), data), setup, returned));
  }
  const auto add_lds = [&](const std::string& start, const std::string& more) {
    lines.push_back(
        fmt::format("ds_write_b64 v41, v[8:9] offset:8; ds_{} v41, {} offset:8; ds_read_b64 v[2:3], v41 offset:8 {}{}",
                    start, compares ? expected + ", " + at(4) : at(4), setup, more));
  };
  if (!atomic.lds.starts_with("wrxchg")) add_lds(atomic.lds, "");
  add_lds(std::string(atomic.lds).insert(atomic.lds.rfind('_'), "_rtn") + " " + at(0) + ",", returned);
}

}  // namespace

Lines split(const std::string& text, const std::string& separator) {
  Lines pieces;
  for (size_t begin = 0; begin < text.size();) {
    const size_t end = std::min(text.find(separator, begin), text.size());
    if (end > begin) pieces.push_back(text.substr(begin, end - begin));
    begin = end + separator.size();
  }
  return pieces;
}

Lines written_cases() {
  Lines lines;
  const std::set<std::filesystem::path> files(
      std::filesystem::directory_iterator("tests/kernels/executor/instructions"), {});
  for (const std::filesystem::path& file : files) {
    if (file.extension() != ".txt") continue;
    for (const std::string& line : split(read_file(file), "\n")) {
      if (!line.starts_with('#')) append(lines, line);
    }
  }
  return lines;
}

Lines generated_cases() {
  Lines lines;
  add_comparisons(lines);
  add_transfers(lines);
  for (const Atomic& atomic : atomics()) add_atomic(lines, atomic);
  return lines;
}

}  // namespace attest::executor
