#include "attest/reference/graph.hpp"

#include <utility>

#include "attest/reference/support/names.hpp"

namespace attest {
namespace {

struct PortInfo {
  std::string_view name;
  Role forward;
  Role backward;
};

constexpr Role kIn = Role::Input;
constexpr Role kOut = Role::Output;
constexpr Role kNone = Role::Absent;

constexpr auto kPorts = std::to_array<PortInfo>({
    {"q", kIn, kIn},
    {"k", kIn, kIn},
    {"v", kIn, kIn},
    {"attn_mask", kIn, kIn},
    {"scale", kIn, kIn},
    {"seq_len_q", kIn, kIn},
    {"seq_len_kv", kIn, kIn},
    {"seed", kIn, kIn},
    {"offset", kIn, kIn},
    {"dropout_mask", kIn, kIn},
    {"dropout_scale", kIn, kIn},
    {"dropout_scale_inv", kNone, kIn},
    {"page_table_k", kIn, kNone},
    {"page_table_v", kIn, kNone},
    {"block_mask", kIn, kNone},
    {"sink_token", kIn, kIn},
    {"descale_q", kIn, kNone},
    {"descale_k", kIn, kNone},
    {"descale_v", kIn, kNone},
    {"descale_s", kIn, kNone},
    {"scale_s", kIn, kNone},
    {"scale_o", kIn, kNone},
    {"o", kOut, kIn},
    {"stats", kOut, kIn},
    {"max", kOut, kNone},
    {"sum_exp", kOut, kNone},
    {"rng_dump", kOut, kOut},
    {"amax_s", kOut, kNone},
    {"amax_o", kOut, kNone},
    {"do", kNone, kIn},
    {"dq", kNone, kOut},
    {"dk", kNone, kOut},
    {"dv", kNone, kOut},
    {"dbias", kNone, kOut},
    {"dsink_token", kNone, kOut},
});
static_assert(kPorts.size() == kPortCount);

constexpr auto kAllPorts = enum_values<Port, kPortCount>();

}  // namespace

std::span<const Port> all_ports() { return kAllPorts; }

std::string_view name_of(Port port) { return kPorts[static_cast<size_t>(port)].name; }

Role role_of(Port port, Direction direction) {
  const PortInfo& info = kPorts[static_cast<size_t>(port)];
  return direction == Direction::Forward ? info.forward : info.backward;
}

std::string_view name_of(Diagonal diagonal) { return diagonal == Diagonal::TopLeft ? "top-left" : "bottom-right"; }

const Tensor* Graph::find(Uid uid) const {
  for (const Tensor& tensor : tensors) {
    if (tensor.uid == uid) return &tensor;
  }
  return nullptr;
}

Tensor* Graph::find(Uid uid) { return const_cast<Tensor*>(std::as_const(*this).find(uid)); }

}  // namespace attest
