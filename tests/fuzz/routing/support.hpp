#pragma once

#include <memory>
#include <string>

#include "attest/fuzz/routing/requests/space.hpp"

namespace attest::routing {

// A space of one block, given as the members of its JSON object.
inline std::shared_ptr<const RequestSpace> space_of(const std::string& block) {
  const std::string text = R"({"format": "attest-route-space", "version": 1, "blocks": [{)" + block + "}]}";
  return std::make_shared<const RequestSpace>(JsonField::parse(text, "space.json"));
}

}  // namespace attest::routing
