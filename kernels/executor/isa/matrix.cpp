// The opcodes of the matrix unit. See docs/mfma.md.
#include "attest/kernels/executor/isa/matrix.hpp"

#include <fmt/format.h>

#include "attest/kernels/executor/isa/opcodes.hpp"

namespace attest::executor {
namespace {

using matrix::Accumulation;
using matrix::Format;

struct Family {
  std::string_view prefix;
  matrix::Sizes run;
  int sources = 3;
  uint32_t modifiers = 0;
  uint32_t traits = 0;
};

struct Inputs {
  std::string_view name;
  Format a;
  Format b = a;
};

// A depth is K of the 32 x 32 form; that of the 16 x 16 form is twice as large.
void add(OpcodeTable& table, const Family& family, const Inputs& inputs, std::initializer_list<int> depths) {
  for (const int depth : depths) {
    for (const int side : {32, 16}) {
      const std::string name = fmt::format("{0}_{1}x{1}x{2}_{3}", family.prefix, side, depth * 32 / side, inputs.name);
      add_opcode(table, name, Unit::Matrix, side == 32 ? family.run.large : family.run.small, family.sources,
                 family.modifiers, matrix::formats(inputs.a, inputs.b))
          .with(family.traits);
    }
  }
}

}  // namespace

void add_matrix_opcodes(OpcodeTable& table) {
  using enum Accumulation;
  using enum Format;
  const Family dense{"v_mfma_f32", matrix::dense(Once)};
  const Family sparse{"v_smfmac_f32", matrix::sparse(Once), 3, kMatrixFormat | kAbid, kAccumulates};
  for (const Inputs& inputs : {Inputs{"f16", F16}, {"bf16", BF16}}) {
    add(table, dense, inputs, {8, 16});
    add(table, sparse, inputs, {16, 32});
  }
  for (const Inputs& inputs :
       {Inputs{"fp8_fp8", Fp8}, {"fp8_bf8", Fp8, Bf8}, {"bf8_fp8", Bf8, Fp8}, {"bf8_bf8", Bf8}}) {
    add(table, dense, inputs, {16});
    add(table, sparse, inputs, {32, 64});
  }
  add(table, dense, {"xf32", XF32}, {4});
  add(table, {"v_mfma_f32", matrix::dense(EachStep)}, {"f32", F32}, {2});
  add(table, {"v_mfma_f32", matrix::dense(Once), 3, kMatrixFormat}, {"f8f6f4", Fp8}, {64});
  add(table, {"v_mfma_scale_f32", matrix::scaled(), 5, kMatrixFormat | kOpSel | kPacked}, {"f8f6f4", Fp8}, {64});
  add(table, {"v_mfma_i32", matrix::dense(Integer)}, {"i8", Int8}, {16, 32});
  add(table, {"v_smfmac_i32", matrix::sparse(Integer), 3, sparse.modifiers, sparse.traits}, {"i8", Int8}, {32, 64});

  Opcode& fp64 = add_opcode(table, "v_mfma_f64_16x16x4_f64", Unit::Matrix, matrix::dense_fp64(), 3);
  fp64.types.fill(Type::F64);
  fp64.result = Type::F64;
}

}  // namespace attest::executor
