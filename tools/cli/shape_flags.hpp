// A case given as flags, so that a first check needs no file.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "attest/bundles/sources/case_source.hpp"
#include "command.hpp"

namespace attest::cli {

class ShapeFlags {
 public:
  void declare(Command& command);
  // The flags as they were given, each after a space. Empty if there was none.
  std::string spelt_out() const;
  // Throws InputError naming the flag. The architecture decides what fp8 means.
  CaseEntry entry(const std::string& arch, std::optional<int64_t> seed) const;

 private:
  std::string shape_;
  std::string type_;
  std::string layout_;
  std::string scale_;
  std::optional<int64_t> keys_;
  std::optional<int64_t> kv_heads_;
  std::optional<int64_t> v_head_size_;
  std::optional<int64_t> window_;
  std::optional<int64_t> page_size_;
  std::vector<std::string> features_;
  bool causal_ = false;
  bool bottom_right_ = false;
  bool backward_ = false;
};

}  // namespace attest::cli
