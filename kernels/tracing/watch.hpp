// Where a traced wave is looked at, and what is read there.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace attest {

// The instructions from one address to another, or the first of each stretch that comes from a line of source.
struct Breakpoint {
  std::string name;  // as it was written
  uint64_t first = 0;
  uint64_t last = 0;
  std::string file;  // the end of a path; empty for addresses
  uint32_t line = 0;
};

struct Watch {
  enum class Kind { Vector, Accumulator, Scalar, Exec, Vcc, M0, Scc, Lds };
  static constexpr uint32_t kMaxLdsBytes = 4096;

  std::string name;  // as it was written
  Kind kind = Kind::Vector;
  uint32_t first = 0;  // a register, or a byte of LDS
  uint32_t count = 1;  // of registers or words

  bool has_lanes() const { return kind == Kind::Vector || kind == Kind::Accumulator; }
  std::string name_of_part(uint32_t part) const;  // such as "s5" or "lds:0x104"
};

// Both take lists with commas, and throw InputError.
std::vector<Breakpoint> parse_breakpoints(std::string_view list);  // "0x4678,0x4700-0x4720,attention.hip:31"
std::vector<Watch> parse_watches(std::string_view list);           // "v12,s[4:7],a3,exec,lds:0x100+64"

}  // namespace attest
