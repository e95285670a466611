// Every matrix instruction against a plain product, with the layouts as AMD's manuals tabulate them.
// tests/mmasim/ checks the roundings of the exact form.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <bit>
#include <cmath>

#include "attest/reference/number_format.hpp"
#include "attest/reference/support/random.hpp"
#include "kernels/executor/bench.hpp"
#include "kernels/executor/instruction_cases.hpp"

namespace attest::executor {
namespace {

using enum DataType;
using testing::HasSubstr;

// A type of attest's, or one of the OCP's 6- and 4-bit floats.
struct Element {
  Element(DataType type) : type(type), bits(8 * size_of(type)) {}  // NOLINT(google-explicit-constructor)
  Element(int exponent_bits, int mantissa_bits)
      : bits(1 + exponent_bits + mantissa_bits), mantissa_bits(mantissa_bits) {}

  // Small integers, or any of the few narrow numbers, make every sum exact, whatever its order.
  uint64_t draw(Random& random) const {
    return type ? encode(*type, random.between(-7, 7)) : random.between(0, (1 << bits) - 1);
  }
  double value(uint64_t code) const {
    if (type) return decode(*type, code);
    const int exponent_bits = bits - 1 - mantissa_bits;
    const int exponent = (code >> mantissa_bits) % (1 << exponent_bits);
    const double fraction = std::ldexp(code % (1 << mantissa_bits), -mantissa_bits);
    const int bias = (1 << (exponent_bits - 1)) - 1;
    const double size = exponent == 0 ? std::ldexp(fraction, 1 - bias) : std::ldexp(1 + fraction, exponent - bias);
    return code >> (bits - 1) != 0 ? -size : size;
  }

  std::optional<DataType> type;
  int bits;
  int mantissa_bits = 0;
};

enum class Kind { Dense, Scaled, Sparse };

struct Form {
  int side;
  int depth;
  std::string inputs;
  Element a;
  Element b;
  Kind kind = Kind::Dense;
  std::string modifiers;
  std::array<int, 2> scale_bytes{};
  int index_set = 0;

  DataType result() const { return a.type == Int8 ? Int32 : (a.type == Double ? Double : Float); }
  int a_depth() const { return kind == Kind::Sparse ? depth / 2 : depth; }
  int a_registers() const { return side * a_depth() * a.bits / 32 / kLanes; }
  int b_registers() const { return side * depth * b.bits / 32 / kLanes; }
  int result_registers() const { return side * side * size_of(result()) / 4 / kLanes; }
  std::string name() const {
    const char* family = kind == Kind::Dense ? "mfma" : (kind == Kind::Scaled ? "mfma_scale" : "smfmac");
    const char* type = result() == Int32 ? "i32" : (result() == Double ? "f64" : "f32");
    return fmt::format("v_{0}_{1}_{2}x{2}x{3}_{4}", family, type, side, depth, inputs);
  }
};

// Each pair of formats, without scales and with them. The pairs also run through the sixteen choices of scale bytes.
void add_mixed_forms(std::vector<Form>& forms) {
  const Element formats[] = {Fp8E4M3, Fp8E5M2, {2, 3}, {3, 2}, {2, 1}};
  for (int pair = 0; pair < 25; ++pair) {
    Form form{32, 64, "f8f6f4", formats[pair / 5], formats[pair % 5]};
    form.modifiers = fmt::format("cbsz:{} blgp:{}", pair / 5, pair % 5);
    forms.push_back(form);
    const auto [of_a, of_b] = form.scale_bytes = {pair % 4, pair / 4 % 4};
    form.kind = Kind::Scaled;
    form.modifiers.insert(0,
                          fmt::format("op_sel:[{},{},0] op_sel_hi:[{},{},0] ", of_a % 2, of_b % 2, of_a / 2, of_b / 2));
    forms.push_back(form);
  }
}

void add_sparse_forms(std::vector<Form>& forms, Form form) {
  form.kind = Kind::Sparse;
  const int sets = 32 / form.depth * 2;
  for (int abid = 0; abid < 4; ++abid) {
    form.index_set = form.depth == 64 ? 0 : abid % sets;
    form.modifiers = fmt::format("abid:{}", abid);
    forms.push_back(form);
  }
  form.index_set = 0;
  form.modifiers = "cbsz:1 abid:1";
  forms.push_back(form);
}

std::vector<Form> forms(Arch arch) {
  const bool is_cdna4 = arch == Arch::Gfx950;
  const DataType fp8 = is_cdna4 ? Fp8E4M3 : Fp8E4M3Fnuz;
  const DataType bf8 = is_cdna4 ? Fp8E5M2 : Fp8E5M2Fnuz;
  std::vector<Form> large{{32, 2, "f32", Float, Float}};
  if (is_cdna4) add_mixed_forms(large);
  if (!is_cdna4) large.push_back({32, 4, "xf32", Float, Float});
  for (Form form : std::initializer_list<Form>{{32, 8, "f16", Half, Half},
                                               {32, 8, "bf16", BFloat16, BFloat16},
                                               {32, 16, "i8", Int8, Int8},
                                               {32, 16, "fp8_fp8", fp8, fp8},
                                               {32, 16, "fp8_bf8", fp8, bf8},
                                               {32, 16, "bf8_fp8", bf8, fp8},
                                               {32, 16, "bf8_bf8", bf8, bf8}}) {
    large.push_back(form);
    form.depth *= 2;
    add_sparse_forms(large, form);
    if (!is_cdna4) continue;
    if (!is_fp8(*form.a.type)) large.push_back(form);
    form.depth *= 2;
    add_sparse_forms(large, form);
  }
  std::vector<Form> all{{16, 4, "f64", Double, Double}};
  for (Form form : large) {
    all.push_back(form);
    form.side = 16;
    form.depth *= 2;
    all.push_back(form);
  }
  return all;
}

// Each lane has 256 bytes of `out`: A, B, C, which becomes D, and then two words of scales, or one of indices.
constexpr int kLaneBytes = 256;
enum Field { kA = 0, kB = 32, kC = 64, kExtra = 128 };

std::string kernel(const Form& form, const std::string& addend = "") {
  std::string body = "v_lshlrev_b32 v41, 8, v40; global_load_dwordx2 v[2:3], v41, s[22:23] offset:128;";
  for (int i = 0; i < 32; i += 4)
    body += fmt::format("global_load_dwordx4 a[{}:{}], v41, s[22:23] offset:{};", i, i + 3, 4 * i);
  const std::string d = fmt::format("a[16:{}]", 15 + form.result_registers());
  std::string rest = form.kind == Kind::Sparse ? "v2" : (addend.empty() ? d : addend);
  if (form.kind == Kind::Scaled) rest += ", v2, v3";
  body += fmt::format("s_waitcnt 0; s_mov_b64 exec, 1; s_nop 7; {} {}, a[0:{}], a[8:{}], {} {};", form.name(), d,
                      form.a_registers() - 1, form.b_registers() + 7, rest, form.modifiers);
  body += "s_nop 7; s_nop 7; s_nop 7; s_mov_b64 exec, -1;";
  for (int i = 16; i < 32; i += 4)
    body += fmt::format("global_store_dwordx4 v41, a[{}:{}], s[22:23] offset:{};", i, i + 3, 4 * i);
  return body;
}

// The registers of a wave, in `out`.
class Registers {
 public:
  Registers(Bench& bench, Form form) : out_(bench.out), form_(std::move(form)) {}

  // `k` counts the elements that are stored.
  void set_a(int row, int k, uint64_t code) { set_factor(kA, form_.a.bits, form_.a_depth(), row, k, code); }
  void set_b(int column, int k, uint64_t code) { set_factor(kB, form_.b.bits, form_.depth, column, k, code); }
  void set_c(int i, int j, double value) {
    set(result_bit(i, j), 8 * size_of(form_.result()), encode(form_.result(), value));
  }
  void set_index(int row, int k, int index) {
    const int per_lane = form_.a_depth() * form_.side / kLanes;
    set(first_bit(row + k / per_lane * form_.side, kExtra) + 2 * (form_.index_set * per_lane + k % per_lane), 2, index);
  }
  void set_scale(int source, int line, int block, int exponent) {
    set(first_bit(line + block * form_.side, kExtra) + 32 * source + 8 * form_.scale_bytes[source], 8, exponent + 127);
  }
  void fill_extras(uint32_t word) {
    for (int lane = 0; lane < kLanes; ++lane) set(first_bit(lane, kExtra), 64, word | uint64_t{word} << 32);
  }

  double d(int i, int j) const {
    uint64_t bits = 0;
    out_.read(result_bit(i, j) / 8, std::as_writable_bytes(std::span(&bits, 1)).first(size_of(form_.result())));
    return decode(form_.result(), bits);
  }

 private:
  static int first_bit(int lane, Field field) { return 8 * (lane * kLaneBytes + field); }

  void set(int bit, int width, uint64_t code) {
    const std::span<std::byte> page(out_.touch_page(bit / 8 / SparseBuffer::kPageSize), SparseBuffer::kPageSize);
    for (int i = 0; i < width; ++i, ++bit) {
      std::byte& byte = page[bit / 8 % page.size()];
      byte = (byte & ~(std::byte{1} << bit % 8)) | static_cast<std::byte>((code >> i & 1) << bit % 8);
    }
  }

  // In a factor of eight registers, the first four hold the lower half of k and the last four the upper.
  void set_factor(Field field, int width, int depth, int line, int k, uint64_t code) {
    const int part = depth * form_.side * width == 8 * 32 * kLanes ? depth / 2 : depth;
    const int per_lane = part * form_.side / kLanes;
    const int lane = line + k % part / per_lane * form_.side;
    set(first_bit(lane, field) + k / part * 4 * 32 + k % per_lane * width, width, code);
  }

  int result_bit(int i, int j) const {
    if (form_.result() == Double) return first_bit(16 * (i % 4) + j, kC) + 64 * (i / 4);
    if (form_.side == 16) return first_bit(16 * (i / 4) + j, kC) + 32 * (i % 4);
    return first_bit(32 * (i / 4 % 2) + j, kC) + 32 * (4 * (i / 8) + i % 4);
  }

  SparseBuffer& out_;
  Form form_;
};

// Fills in A or B, and gives it as a dense matrix with its scales applied.
std::vector<double> draw_factor(Registers& registers, const Form& form, int source, Random& random) {
  const Element& element = source == 0 ? form.a : form.b;
  const bool is_sparse = source == 0 && form.kind == Kind::Sparse;
  std::vector<double> matrix(form.side * form.depth);
  for (int line = 0; line < form.side; ++line) {
    int exponent = 0;
    int index = 0;
    for (int k = 0; k < (source == 0 ? form.a_depth() : form.depth); ++k) {
      if (form.kind == Kind::Scaled && k % 32 == 0) {
        registers.set_scale(source, line, k / 32, exponent = random.between(-3, 3));
      }
      if (is_sparse)
        registers.set_index(line, k, index = k % 2 == 0 ? random.between(0, 2) : random.between(index + 1, 3));
      const uint64_t code = element.draw(random);
      source == 0 ? registers.set_a(line, k, code) : registers.set_b(line, k, code);
      matrix[line * form.depth + (is_sparse ? k / 2 * 4 + index : k)] = std::ldexp(element.value(code), exponent);
    }
  }
  return matrix;
}

void check_form(Arch arch, const Form& form, const std::shared_ptr<const CodeObject>& code, size_t index,
                bool constant_addend) {
  Random random(index);
  Bench bench(arch);
  Registers registers(bench, form);
  const std::vector<double> a = draw_factor(registers, form, 0, random);
  const std::vector<double> b = draw_factor(registers, form, 1, random);
  std::vector<double> expected;
  for (int i = 0; i < form.side; ++i) {
    for (int j = 0; j < form.side; ++j) {
      double sum = random.between(-99, 99);
      registers.set_c(i, j, sum);
      if (constant_addend) sum = 2;
      const double* row = &a[i * form.depth];
      const double* column = &b[j * form.depth];
      for (int k = 0; k < form.depth; ++k) sum += row[k] * column[k];
      expected.push_back(static_cast<float>(sum));
    }
  }
  const SparseBuffer before = bench.out;
  const bool has_exact_form = architecture(arch).has_exact_mfma && form.kind != Kind::Sparse;
  for (const HostLevel level : host_levels()) {
    for (const bool exact : {false, true}) {
      if (exact && !has_exact_form) continue;
      bench.out = before;
      bench.settings.level = level;
      bench.settings.exact_mfma = exact;
      ASSERT_EQ(details(bench.run(code, index)), "");
      for (int n = 0; n < form.side * form.side; ++n) {
        ASSERT_EQ(registers.d(n / form.side, n % form.side), expected[n])
            << form.name() << " " << form.modifiers << ", element " << n << (exact ? ", exact" : "");
      }
    }
  }
}

TEST(ExecutorMatrix, EveryFormMultiplies) {
  for (const Arch arch : kBothArchs) {
    const std::vector<Form> all = forms(arch);
    std::vector<std::string> bodies;
    for (const Form& form : all) {
      bodies.insert(bodies.end(), {kernel(form), kernel(form, form.result() == Int32 ? "2" : "2.0")});
    }
    const auto code = assemble(arch, bodies);
    for (size_t i = 0; i < bodies.size(); ++i) {
      if (i % 2 == 0 || all[i / 2].kind != Kind::Sparse) check_form(arch, all[i / 2], code, i, i % 2 == 1);
    }
  }
}

TEST(ExecutorMatrix, RandomBitsGiveTheSameResultAtEveryHostLevel) {
  const std::vector<Form> all = forms(Arch::Gfx950);
  std::vector<std::string> bodies;
  bodies.reserve(all.size());
  for (const Form& form : all) bodies.push_back(kernel(form));
  const auto code = assemble(Arch::Gfx950, bodies);
  for (size_t i = 0; i < bodies.size(); ++i) {
    const auto result_at = [&](HostLevel level) {
      Bench bench(Arch::Gfx950);
      bench.settings.level = level;
      Random random(i);
      std::vector<uint64_t> words(kLanes * kLaneBytes / 8);
      for (uint64_t& word : words) word = random.bits();
      bench.out.write(0, std::as_bytes(std::span(words)));
      if (all[i].kind == Kind::Sparse) Registers(bench, all[i]).fill_extras(0x489CDE49);
      EXPECT_EQ(details(bench.run(code, i)), "");
      return bench.out;
    };
    EXPECT_TRUE(result_at(HostLevel::Baseline) == result_at(best_host_level())) << bodies[i];
  }
}

TEST(ExecutorMatrix, KeepsDenormalsThoughTheKernelFlushesThem) {
  for (const Form& form :
       {Form{32, 8, "bf16", BFloat16, BFloat16}, {32, 16, "bf16", BFloat16, BFloat16, Kind::Sparse}}) {
    Bench bench;
    Registers registers(bench, form);
    registers.fill_extras(0x44);
    registers.set_a(0, 0, encode(BFloat16, 0x1p-130));
    registers.set_b(0, 0, encode(BFloat16, 0.5));
    bench.run(assemble(Arch::Gfx942, {kernel(form)}));
    EXPECT_EQ(registers.d(0, 0), 0x1p-131) << form.name();
  }
}

TEST(ExecutorMatrix, TheExactFormCutsWhatTheFastOneRounds) {
  const Form form{32, 8, "bf16", BFloat16, BFloat16};
  const auto code = assemble(Arch::Gfx942, {kernel(form)});
  for (const bool exact : {false, true}) {
    Bench bench;
    bench.settings.exact_mfma = exact;
    Registers registers(bench, form);
    for (int k = 0; k < 8; ++k) registers.set_b(0, k, encode(BFloat16, 1));
    // A product more than 24 bits below the largest is lost, even if the large ones cancel.
    registers.set_a(0, 0, encode(BFloat16, 1));
    registers.set_a(0, 4, encode(BFloat16, -1));
    registers.set_a(0, 7, encode(BFloat16, 0x1p-25));
    // C is rounded toward minus infinity.
    registers.set_a(1, 0, encode(BFloat16, 1));
    registers.set_c(1, 0, -0x1p-40);
    ASSERT_EQ(details(bench.run(code)), "");
    EXPECT_EQ(registers.d(0, 0), exact ? 0 : 0x1p-25);
    EXPECT_EQ(registers.d(1, 0), exact ? 1 - 0x1p-24 : 1);
  }
}

TEST(ExecutorMatrix, TheExactFormIsUnjudgedWhereItIsNotKnown) {
  for (const auto& [arch, form] : {std::pair{Arch::Gfx942, Form{32, 16, "f16", Half, Half, Kind::Sparse}},
                                   {Arch::Gfx950, Form{32, 8, "f16", Half, Half}}}) {
    Bench bench(arch);
    Registers(bench, form).fill_extras(0x44);
    const auto code = assemble(arch, {kernel(form)});
    EXPECT_EQ(summary(bench.run(code)), "");
    bench.settings.exact_mfma = true;
    const RunReport report = bench.run(code);
    EXPECT_EQ(summary(report), "unjudged");
    EXPECT_THAT(details(report), HasSubstr("MFMA exactly"));
  }
}

TEST(ExecutorMatrix, ScalesCancelBeyondTheRangeOfFp32AndMayBeNan) {
  const Form form{32, 64, "f8f6f4", Fp8E4M3, Fp8E4M3, Kind::Scaled};
  Bench bench(Arch::Gfx950);
  Registers registers(bench, form);
  for (int row = 0; row < 3; ++row) registers.set_a(row, 0, encode(Fp8E4M3, 448));
  registers.set_b(0, 0, encode(Fp8E4M3, 0x1p-9));
  registers.set_scale(1, 0, 0, -127);
  registers.set_scale(0, 0, 0, 127);
  registers.set_scale(0, 1, 0, -3);
  registers.set_scale(0, 2, 1, 128);
  ASSERT_EQ(details(bench.run(assemble(Arch::Gfx950, {kernel(form)}))), "");
  EXPECT_EQ(registers.d(0, 0), 0.875);
  EXPECT_EQ(registers.d(1, 0), 0.875 * 0x1p-130);
  EXPECT_TRUE(std::isnan(registers.d(2, 0)));
}

TEST(ExecutorMatrix, SparseIndicesLeaveOutWhatTheyDoNotPickAndMustAscend) {
  const Form form{32, 16, "f16", Half, Half, Kind::Sparse};
  const auto code = assemble(Arch::Gfx942, {kernel(form)});
  Bench bench;
  Registers registers(bench, form);
  registers.fill_extras(0x44);
  registers.set_b(0, 3, encode(Half, NAN));
  registers.set_index(1, 1, 3);
  ASSERT_EQ(details(bench.run(code)), "");
  EXPECT_EQ(registers.d(0, 0), 0);
  EXPECT_TRUE(std::isnan(registers.d(1, 0)));

  registers.set_index(1, 0, 3);
  const RunReport report = bench.run(code);
  EXPECT_EQ(summary(report), "unjudged");
  EXPECT_THAT(details(report), HasSubstr("does not ascend"));
}

}  // namespace

std::vector<std::string> matrix_opcodes_tested() {
  std::vector<std::string> names;
  for (const Arch arch : kBothArchs) {
    for (const Form& form : forms(arch)) names.push_back(form.name());
  }
  return names;
}

}  // namespace attest::executor
