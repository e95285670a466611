// Every MFMA form against a plain matrix product, with the layouts of AMD's matrix instruction calculator.
#include <fmt/core.h>

#include <bit>
#include <cmath>

#include "attest/reference/number_format.hpp"
#include "attest/reference/support/random.hpp"
#include "kernels/executor/bench.hpp"
#include "kernels/executor/instruction_cases.hpp"

namespace attest::executor {
namespace {

using enum DataType;

struct Form {
  int side;
  int depth;
  std::string inputs;
  DataType a;
  DataType b;
  bool only_gfx950;
  std::string modifiers;

  DataType result() const { return a == Int8 ? Int32 : (a == Double ? Double : Float); }
  int input_registers() const { return side * depth * size_of(a) / 4 / kLanes; }
  int result_registers() const { return side * side * size_of(result()) / 4 / kLanes; }
  std::string name() const {
    const char* type = a == Int8 ? "i32" : (a == Double ? "f64" : "f32");
    return fmt::format("v_mfma_{0}_{1}x{1}x{2}_{3}", type, side, depth, inputs);
  }
};

std::vector<Form> forms(Arch arch) {
  const DataType fp8 = arch == Arch::Gfx942 ? Fp8E4M3Fnuz : Fp8E4M3;
  const DataType bf8 = arch == Arch::Gfx942 ? Fp8E5M2Fnuz : Fp8E5M2;
  const Form large[] = {
      {32, 2, "f32", Float, Float},
      {32, 8, "f16", Half, Half},
      {32, 16, "f16", Half, Half, true},
      {32, 8, "bf16", BFloat16, BFloat16},
      {32, 16, "bf16", BFloat16, BFloat16, true},
      {32, 16, "i8", Int8, Int8},
      {32, 32, "i8", Int8, Int8, true},
      {32, 16, "fp8_fp8", fp8, fp8},
      {32, 16, "fp8_bf8", fp8, bf8},
      {32, 16, "bf8_fp8", bf8, fp8},
      {32, 16, "bf8_bf8", bf8, bf8},
      {32, 64, "f8f6f4", fp8, fp8, true},
      {32, 64, "f8f6f4", bf8, fp8, true, "cbsz:1"},
      {32, 64, "f8f6f4", fp8, bf8, true, "blgp:1"},
  };
  std::vector<Form> all{{16, 4, "f64", Double, Double}};
  for (Form form : large) {
    if (form.only_gfx950 && arch != Arch::Gfx950) continue;
    all.push_back(form);
    form.side = 16;
    form.depth *= 2;
    all.push_back(form);
  }
  return all;
}

// Each lane has 128 bytes of `out`: A, B, and then C, which becomes D.
constexpr int kLaneBytes = 128;

std::string kernel(const Form& form, const std::string& addend) {
  std::string body = "v_lshlrev_b32 v41, 7, v40;";
  for (int i = 0; i < 32; i += 4)
    body += fmt::format("global_load_dwordx4 a[{}:{}], v41, s[22:23] offset:{};", i, i + 3, 4 * i);
  const std::string d = fmt::format("a[16:{}]", 15 + form.result_registers());
  body +=
      fmt::format("s_waitcnt 0; s_mov_b64 exec, 1; {} {}, a[0:{}], a[8:{}], {} {}; s_mov_b64 exec, -1;", form.name(), d,
                  form.input_registers() - 1, form.input_registers() + 7, addend.empty() ? d : addend, form.modifiers);
  for (int i = 16; i < 32; i += 4)
    body += fmt::format("global_store_dwordx4 v41, a[{}:{}], s[22:23] offset:{};", i, i + 3, 4 * i);
  return body;
}

uint64_t factor_offset(const Form& form, int line, int k) {
  const int per_lane = form.depth * form.side / kLanes;
  return (line + k / per_lane * form.side) * kLaneBytes + k % per_lane * size_of(form.a);
}

uint64_t result_offset(const Form& form, int i, int j) {
  if (form.a == Double) return (16 * (i % 4) + j) * kLaneBytes + 64 + 8 * (i / 4);
  if (form.side == 16) return (16 * (i / 4) + j) * kLaneBytes + 64 + 4 * (i % 4);
  return (32 * (i / 4 % 2) + j) * kLaneBytes + 64 + 4 * (4 * (i / 8) + i % 4);
}

double value_at(const SparseBuffer& buffer, DataType type, uint64_t offset) {
  uint64_t bits = 0;
  buffer.read(offset, std::as_writable_bytes(std::span(&bits, 1)).first(size_of(type)));
  return decode(type, bits);
}

double put(SparseBuffer& buffer, DataType type, uint64_t offset, double value) {
  const uint64_t bits = encode(type, value);
  buffer.write(offset, std::as_bytes(std::span(&bits, 1)).first(size_of(type)));
  return decode(type, bits);
}

// Small integers make every sum exact, whatever its order.
void check_form(Bench& bench, const Form& form, const std::shared_ptr<const CodeObject>& code, size_t index,
                bool constant_addend) {
  Random random(index);
  std::vector<double> a;
  std::vector<double> b;
  for (int i = 0; i < form.side * form.depth; ++i) {
    const uint64_t offset = factor_offset(form, i / form.depth, i % form.depth);
    a.push_back(put(bench.out, form.a, offset, random.between(-7, 7)));
    b.push_back(put(bench.out, form.b, offset + 32, random.between(-7, 7)));
  }
  std::vector<double> expected;
  for (int i = 0; i < form.side; ++i) {
    for (int j = 0; j < form.side; ++j) {
      double sum = put(bench.out, form.result(), result_offset(form, i, j), random.between(-99, 99));
      if (constant_addend) sum = 2;
      for (int k = 0; k < form.depth; ++k) sum += a[i * form.depth + k] * b[j * form.depth + k];
      expected.push_back(sum);
    }
  }
  ASSERT_EQ(details(bench.run(code, index)), "");
  for (int n = 0; n < form.side * form.side; ++n) {
    ASSERT_EQ(value_at(bench.out, form.result(), result_offset(form, n / form.side, n % form.side)), expected[n])
        << form.name() << " " << form.modifiers << ", element " << n;
  }
}

TEST(ExecutorMatrix, EveryFormMultiplies) {
  for (const Arch arch : kBothArchs) {
    const std::vector<Form> all = forms(arch);
    std::vector<std::string> bodies;
    for (const Form& form : all)
      bodies.insert(bodies.end(), {kernel(form, ""), kernel(form, form.a == Int8 ? "2" : "2.0")});
    const auto code = assemble(arch, bodies);
    for (const HostLevel level : host_levels()) {
      for (size_t i = 0; i < bodies.size(); ++i) {
        Bench bench(arch);
        bench.settings.level = level;
        check_form(bench, all[i / 2], code, i, i % 2 == 1);
      }
    }
  }
}

TEST(ExecutorMatrix, RandomBitsGiveTheSameResultAtEveryHostLevel) {
  std::vector<std::string> bodies;
  for (const Form& form : forms(Arch::Gfx950)) bodies.push_back(kernel(form, ""));
  const auto code = assemble(Arch::Gfx950, bodies);
  for (size_t i = 0; i < bodies.size(); ++i) {
    const auto result_at = [&](HostLevel level) {
      Bench bench(Arch::Gfx950);
      bench.settings.level = level;
      Random random(i);
      for (int byte = 0; byte < kLanes * kLaneBytes; ++byte) put(bench.out, UInt8, byte, random.between(0, 255));
      bench.run(code, i);
      return bench.out;
    };
    EXPECT_TRUE(result_at(HostLevel::Baseline) == result_at(best_host_level())) << bodies[i];
  }
}

TEST(ExecutorMatrix, KeepsDenormalsThoughTheKernelFlushesThem) {
  const Form form{32, 8, "bf16", BFloat16, BFloat16};
  Bench bench;
  put(bench.out, BFloat16, factor_offset(form, 0, 0), 0x1p-130);
  put(bench.out, BFloat16, factor_offset(form, 0, 0) + 32, 0.5);
  bench.run(assemble(Arch::Gfx942, {kernel(form, "")}));
  EXPECT_EQ(value_at(bench.out, Float, result_offset(form, 0, 0)), 0x1p-131);
}

}  // namespace

std::vector<std::string> matrix_opcodes_tested() {
  std::vector<std::string> names;
  for (const Form& form : forms(Arch::Gfx950)) names.push_back(form.name());
  return names;
}

}  // namespace attest::executor
