#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>

struct XXH3_state_s;

namespace attest {

// Content hashes: XXH3-128 as 32 hex digits. They detect change, not forgery.
class Hasher {
 public:
  Hasher();
  Hasher& add(std::span<const std::byte> bytes);
  Hasher& add(std::string_view text) { return add(std::as_bytes(std::span(text))); }
  std::string hex() const;

 private:
  std::unique_ptr<XXH3_state_s, void (*)(XXH3_state_s*)> state_;
};

// The first digits of a hash, for names that people read.
std::string short_hash(std::string_view text, size_t digits = 8);

}  // namespace attest
