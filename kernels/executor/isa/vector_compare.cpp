// Vector comparisons.
#include "attest/kernels/executor/isa/bits.hpp"
#include "attest/kernels/executor/isa/vector_alu.hpp"

namespace attest::executor {
namespace {

// A predicate's position in these lists is the set of relations for which it holds.
enum Relation : U32 { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8 };
constexpr std::array kIntegerPredicates{"f", "lt", "eq", "le", "gt", "ne", "ge", "t"};
constexpr std::array kFloatPredicates{"f", "lt",  "eq",  "le",  "gt",  "lg",  "ge",  "o",
                                      "u", "nge", "nlg", "ngt", "nle", "neq", "nlt", "tru"};

template <class T>
ATTEST_INLINE U32 relation(T a, T b) {
  if constexpr (std::is_same_v<T, Half>) {
    return relation(a.value(), b.value());
  } else {
    if (a < b) return kLess;
    if (a > b) return kGreater;
    return a == b ? kEqual : kUnordered;
  }
}

template <class T, size_t kCount>
void add_comparisons(VectorAlu& alu, const std::string& type, const std::array<const char*, kCount>& predicates) {
  const std::string first = "v_cmp_f_" + type;
  alu.add(first, [](T a, T b, LaneContext how) { return (relation(a, b) & how.immediate) != 0; });
  for (U32 relations = 0; relations < kCount; ++relations) {
    const std::string ending = predicates[relations] + ("_" + type);
    if (relations > 0) alu.alias("v_cmp_" + ending, first).parameter = relations;
    alu.alias("v_cmpx_" + ending, first, kWritesExec).parameter = relations;
  }
}

// The bits of `classes`: signalling NaN, quiet NaN, then -inf, -normal, -denormal, -0 and their mirror images.
template <int kExponentBits, int kMantissaBits, class Bits>
ATTEST_INLINE bool in_class(Bits bits, U32 classes) {
  constexpr Bits kInfinityCode = ((Bits{1} << kExponentBits) - 1) << kMantissaBits;
  constexpr Bits kSignCode = Bits{1} << (kExponentBits + kMantissaBits);
  const Bits magnitude = bits & (kSignCode - 1);
  const int size = (magnitude != 0) + (magnitude >> kMantissaBits != 0) + (magnitude == kInfinityCode);
  const int number = (bits & kSignCode) != 0 ? 5 - size : 6 + size;
  const int nan = magnitude >> (kMantissaBits - 1) & 1;
  return (classes >> (magnitude > kInfinityCode ? nan : number) & 1) != 0;
}

}  // namespace

void add_compare_opcodes(OpcodeTable& table) {
  VectorAlu alu(table);
  add_comparisons<U16>(alu, "u16", kIntegerPredicates);
  add_comparisons<I16>(alu, "i16", kIntegerPredicates);
  add_comparisons<U32>(alu, "u32", kIntegerPredicates);
  add_comparisons<I32>(alu, "i32", kIntegerPredicates);
  add_comparisons<U64>(alu, "u64", kIntegerPredicates);
  add_comparisons<I64>(alu, "i64", kIntegerPredicates);
  add_comparisons<Half>(alu, "f16", kFloatPredicates);
  add_comparisons<float>(alu, "f32", kFloatPredicates);
  add_comparisons<double>(alu, "f64", kFloatPredicates);
  alu.add("v_cmp_class_f16", [](Half a, U32 classes) { return in_class<5, 10>(a.bits, classes); });
  alu.add("v_cmp_class_f32", [](float a, U32 classes) { return in_class<8, 23>(bits_of(a), classes); });
  alu.add("v_cmp_class_f64", [](double a, U32 classes) { return in_class<11, 52>(bits_of(a), classes); });
}

}  // namespace attest::executor
