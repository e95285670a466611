// What the worker's reading and writing halves share. Any failure is a std::runtime_error, which ends the worker.
#pragma once

#include <hdf5.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "attest/bundles/hdf5/dataset.hpp"

namespace attest::hdf5 {

// Throws with HDF5's own account of its last failure.
[[noreturn]] void fail(std::string_view action);

template <class Status>
Status check(Status status, std::string_view action) {
  if (status < 0) fail(action);
  return status;
}

class Handle {
 public:
  Handle(hid_t id, std::string_view action) : id_(check(id, action)) {}
  Handle(Handle&& other) noexcept : id_(std::exchange(other.id_, H5I_INVALID_HID)) {}
  Handle& operator=(Handle&&) = delete;
  ~Handle() {
    if (id_ >= 0) H5Idec_ref(id_);
  }
  operator hid_t() const { return id_; }
  hid_t release() { return std::exchange(id_, H5I_INVALID_HID); }

 private:
  hid_t id_;
};

// The HDF5 type that Shape::type names, and the reverse; empty for a type that no bundle uses.
Handle type_named(const std::string& name);
std::string name_of_type(hid_t type);

inline std::vector<hsize_t> sizes(const auto& values) { return {values.begin(), values.end()}; }

Handle file_access();

// The line to and from attest. Nothing comes once it has hung up.
void send(const Json& message, std::span<const uint8_t> bytes = {});
std::optional<JsonField> receive();
void receive_bytes(std::span<uint8_t> bytes);

void serve_reads(const std::string& path);
void serve_writes(const std::string& path);

}  // namespace attest::hdf5
