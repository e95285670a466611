#include "attest/kernels/engines/host/call.hpp"

#include <nlohmann/json.hpp>

#include "attest/kernels/executor/address_space.hpp"
#include "attest/reference/support/arithmetic.hpp"
#include "attest/reference/support/error.hpp"
#include "attest/reference/support/stopwatch.hpp"

namespace attest::host {
namespace {

constexpr int64_t kGap = int64_t{32} << 30;

}  // namespace

Call::Call(std::span<const Binding> tensors, const RunOptions& options, Hints hints)
    : tensors_(tensors.begin(), tensors.end()), hints_(std::move(hints)) {
  uint64_t end = rocm::kMemoryBegin;
  for (Binding& tensor : tensors_) {
    const uint64_t line = (divide_up(static_cast<int64_t>(end), kGap) + 1) * kGap;
    tensor.address = line + executor::displacement(tensor, options.placement, options.seed);
    end = *tensor.address + tensor.bytes->size();
  }
  if (end + kGap > rocm::kHeapBegin) throw Unsupported("the tensors span over the 14 TiB that host code can be given");
}

void Call::give_up(std::string reason) {
  if (limit_.empty()) limit_ = std::move(reason);
}

void Call::lack(const std::string& what) { give_up("the HIP stand-in lacks " + what); }

void Call::check_lacks() const {
  if (!limit_.empty()) throw Unsupported(limit_);
}

// What a kernel does wrong is a finding. The library is not told, lest it take that for a refusal.
std::optional<Diagnostic> Call::launch(const rocm::Caller& caller, Launch launch) {
  if (hints_.annotate) hints_.annotate(launch);
  const Stopwatch clock;
  take_launch(caller, launch);
  launch_seconds_ += clock.seconds();
  return std::nullopt;
}

nlohmann::json Call::answer(const rocm::Caller& caller, const nlohmann::json& request) {
  const std::string op = request.at("op");
  if (op == "step") return {{"perform", take_step(caller, request)}};
  if (op == "allocate") return {{"poison", poison(request.at("like"))}};
  if (op == "end") {
    end(caller);
    return nlohmann::json::object();
  }
  if (op != "begin") return Handler::answer(caller, request);
  caller.memory.forget(rocm::kMemoryBegin, rocm::kHeapBegin);
  begin(caller);
  nlohmann::json reply = {{"poison", poison("output")}};
  for (const Binding& tensor : tensors_) reply["addresses"][std::to_string(tensor.id.index)] = *tensor.address;
  return reply;
}

}  // namespace attest::host
