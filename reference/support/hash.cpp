#include "attest/reference/support/hash.hpp"

#include <fmt/format.h>
#include <xxhash.h>

#include <new>

namespace attest {

Hasher::Hasher() : state_(XXH3_createState(), [](XXH3_state_s* state) { XXH3_freeState(state); }) {
  if (!state_) throw std::bad_alloc();
  XXH3_128bits_reset(state_.get());
}

Hasher& Hasher::add(std::span<const std::byte> bytes) {
  XXH3_128bits_update(state_.get(), bytes.data(), bytes.size());
  return *this;
}

std::string Hasher::hex() const {
  const XXH128_hash_t digest = XXH3_128bits_digest(state_.get());
  return fmt::format("{:016x}{:016x}", digest.high64, digest.low64);
}

std::string short_hash(std::string_view text, size_t digits) { return Hasher().add(text).hex().substr(0, digits); }

}  // namespace attest
