#include "attest/kernels/executor/isa/opcodes.hpp"

#include <unordered_map>

namespace attest::executor {

Opcode& add_opcode(OpcodeTable& table, std::string_view name, Unit unit, const Handler& run, int sources,
                   uint32_t modifiers, uint32_t parameter) {
  Opcode& opcode = table.emplace_back();
  opcode.name = name;
  opcode.unit = unit;
  opcode.run = run;
  opcode.sources = sources;
  opcode.modifiers = modifiers;
  opcode.parameter = parameter;
  return opcode;
}

const OpcodeTable& all_opcodes() {
  static const OpcodeTable table = [] {
    OpcodeTable all;
    for (const auto add :
         {add_control_opcodes, add_indexing_opcodes, add_scalar_opcodes, add_integer_opcodes, add_compare_opcodes,
          add_float_opcodes, add_conversion_opcodes, add_scaled_conversion_opcodes, add_cross_lane_opcodes,
          add_matrix_opcodes, add_memory_opcodes, add_lds_opcodes}) {
      add(all);
    }
    return all;
  }();
  return table;
}

const Opcode* find_opcode(std::string_view name) {
  static const auto by_name = [] {
    std::unordered_map<std::string_view, const Opcode*> index;
    for (const Opcode& opcode : all_opcodes()) index.emplace(opcode.name, &opcode);
    return index;
  }();
  const auto found = by_name.find(name);
  return found != by_name.end() ? found->second : nullptr;
}

}  // namespace attest::executor
