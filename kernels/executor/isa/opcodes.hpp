// The parts of the opcode table.
#pragma once

#include "attest/kernels/executor/instruction.hpp"

namespace attest::executor {

void add_control_opcodes(OpcodeTable& table);
void add_indexing_opcodes(OpcodeTable& table);
void add_scalar_opcodes(OpcodeTable& table);
void add_integer_opcodes(OpcodeTable& table);
void add_compare_opcodes(OpcodeTable& table);
void add_float_opcodes(OpcodeTable& table);
void add_conversion_opcodes(OpcodeTable& table);
void add_scaled_conversion_opcodes(OpcodeTable& table);
void add_cross_lane_opcodes(OpcodeTable& table);
void add_matrix_opcodes(OpcodeTable& table);
void add_memory_opcodes(OpcodeTable& table);
void add_lds_opcodes(OpcodeTable& table);

// The reference is good until the next addition.
Opcode& add_opcode(OpcodeTable& table, std::string_view name, Unit unit, const Handler& run, int sources,
                   uint32_t modifiers = 0, uint32_t parameter = 0);

}  // namespace attest::executor
