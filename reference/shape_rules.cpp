#include "attest/reference/shape_rules.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>

#include "attest/reference/graph_rules.hpp"
#include "attest/reference/support/error.hpp"

namespace attest {
namespace {

[[noreturn]] void reject(int rule, Port port, const std::string& cause) {
  throw InvalidGraph(rule, std::string(name_of(port)), cause);
}

[[noreturn]] void reject_dims(const Problem& problem, int rule, Port port, const std::string& expected) {
  reject(rule, port, fmt::format("dims are [{}], expected {}", fmt::join(problem.tensor(port).dims, ","), expected));
}

// Empty if the port takes the type, and else what it would take. double is allowed wherever float is, so that
// references can be exchanged unrounded.
std::string_view objection_to(DataType type, Elements elements, DataType query) {
  using enum DataType;
  const bool is_wide = type == Float || type == Double;
  switch (elements) {
    case Elements::Operand:
      return is_float(type) || type == Int8 ? "" : "a floating type or int8";
    case Elements::Floating:
      return is_float(type) && (is_fp8(type) || !is_quantised(type)) ? "" : "a floating type";
    case Elements::Float:
      return is_wide ? "" : "float";
    case Elements::Descale:
      return is_wide || type == E8M0 ? "" : "float or fp8_e8m0";
    case Elements::Bias:
      return is_wide || type == Half || type == BFloat16 ? "" : "float";
    case Elements::Sink:
      return is_wide || (type == query && is_float(type)) ? "" : "float";
    case Elements::Bits:
      return type == UInt8 ? "" : "uint8";
    case Elements::Integers:
      return type == Int32 || type == Int64 ? "" : "int32";
    case Elements::PageNumbers:
      break;
  }
  return type == Int32 ? "" : "int32";
}

// A container's blocks and a table's entries are their own.
Index4 wanted_dims(const Problem& problem, Port port) {
  Index4 wanted = dims_of(port, problem);
  const Index4 own = shape_of(problem.tensor(port));
  const bool is_container = problem.graph().page_table_of(port).has_value();
  if (is_container) wanted[0] = own[0];
  if (is_container || facts_of(port).elements == Elements::PageNumbers) wanted[2] = own[2];
  return wanted;
}

void check_dims(const Problem& problem, Port port) {
  const PortFacts& facts = facts_of(port);
  const Tensor& tensor = problem.tensor(port);
  if ((port == Port::SeqLenQ || port == Port::SeqLenKv) && tensor.dims == std::vector{problem.batches + 1}) {
    reject(6, port, "B+1 running sums are an obsolete form here; give them as cu_seq_len, or give [B,1,1,1] lengths");
  }
  const Index4 wanted = wanted_dims(problem, port);
  bool fits = tensor.dims.size() == 4 || facts.broadcast_axes > 0;
  for (size_t axis = 0; axis < 4; ++axis) {
    const int64_t extent = shape_of(tensor)[axis];
    fits = fits && (extent == wanted[axis] || (extent == 1 && axis < facts.broadcast_axes));
  }
  if (fits) return;
  const char* relation = facts.broadcast_axes > 0 ? "a broadcast of " : "";
  reject_dims(problem, facts.rule, port, fmt::format("{}[{}]", relation, fmt::join(wanted, ",")));
}

// Rule 24.
void check_entries(const Problem& problem, Port port) {
  const Tensor& table = problem.tensor(port);
  const int64_t needed = divide_up(problem.max_keys, problem.tensor(*facts_of(port).serves).dims[2]);
  if (table.ragged_offset || table.dims[2] == needed) return;
  reject(24, port, fmt::format("{} entries a batch, but {} keys need {}", table.dims[2], problem.max_keys, needed));
}

void check_port(const Problem& problem, Port port) {
  const PortFacts& facts = facts_of(port);
  const Tensor& tensor = problem.tensor(port);
  if (port == Port::DBias) {
    const Tensor& bias = problem.tensor(Port::Bias);
    if (shape_of(tensor) != shape_of(bias) || tensor.type != bias.type) {
      reject(29, port, "its dims or type differ from the bias's");
    }
  }
  facts.elements == Elements::Descale ? static_cast<void>(blocks_of(problem, port)) : check_dims(problem, port);
  const std::string_view expected = objection_to(tensor.type, facts.elements, problem.tensor(Port::Q).type);
  if (!expected.empty()) {
    reject(facts.rule, port, fmt::format("the type is {}, expected {}", name_of(tensor.type), expected));
  }
  if (facts.elements == Elements::PageNumbers) check_entries(problem, port);
  if (problem.is_backward() && length_port_of(port) && is_quantised(tensor.type)) {
    reject(27, port, "backward has no fp8, nor any other type of a byte");
  }
}

// The power of two that cuts `size` into `count` blocks, or 0 if none does. Only one can.
int64_t block_length(int64_t size, int64_t count) {
  if (count == 1) return kWholeAxis;
  const auto length = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(divide_up(size, count))));
  return divide_up(size, length) == count ? length : 0;
}

}  // namespace

Blocks blocks_of(const Problem& problem, Port descale) {
  const Port operand = *facts_of(descale).serves;
  const Index4 own = shape_of(problem.tensor(descale));
  const Index4 stored = shape_of(problem.tensor(operand));
  const Index4 logical = dims_of(operand, problem);
  const bool fits_batches = own[0] == 1 || own[0] == problem.batches;
  const bool is_paged = problem.graph().page_table_of(operand) && own[0] == stored[0] && (own[2] > 1 || !fits_batches);
  if ((!is_paged && !fits_batches) || (own[1] != 1 && own[1] != logical[1] && own[1] != dims_of(descale, problem)[1])) {
    reject_dims(problem, 14, descale, fmt::format("the batches or pages and the heads of {}, or 1", name_of(operand)));
  }
  const int64_t page_rows = stored[2] % own[2] == 0 ? stored[2] / own[2] : 0;
  const Index4 extents{1, logical[1] / own[1], is_paged ? page_rows : block_length(logical[2], own[2]),
                       block_length(logical[3], own[3])};
  if (extents[2] == 0 || extents[3] == 0) {
    reject_dims(problem, 36, descale,
                fmt::format("the {} rows and {} columns of {} in equal blocks", is_paged ? stored[2] : logical[2],
                            logical[3], name_of(operand)));
  }
  return {extents, is_paged};
}

void check_shapes(const Problem& problem) {
  for (const auto& [port, heads] : {std::pair{Port::K, problem.k_heads}, {Port::V, problem.v_heads}}) {
    if (problem.q_heads % heads != 0) {
      reject(3, port, fmt::format("{} heads do not divide Q's {}", heads, problem.q_heads));
    }
  }
  for (const Port port : all_ports()) {
    if (problem.has(port)) check_port(problem, port);
  }
}

}  // namespace attest
