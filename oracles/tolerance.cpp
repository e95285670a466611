#include "attest/oracles/tolerance.hpp"

namespace attest {

Tolerance::Tolerance(const Problem& problem, Port port, const Expected& expected, const Numerics& numerics,
                     const TensorData& data)
    : tensor_(expected.outputs.at(port)),
      bound_(problem, port, tensor_, numerics),
      largest_(is_float(problem.layout(port).type) ? format_of(problem.layout(port).type).largest() : INFINITY),
      saturates_(is_fp8(problem.layout(port).type)),
      below_(tensor_.columns) {
  if (port == Port::O) range_.emplace(problem, expected, numerics, data);
}

void Tolerance::select(int64_t position, int64_t batch, int64_t head, int64_t row) {
  wanted_ = tensor_.row(position);
  bound_.of_row(position, below_);
  above_ = below_;
  if (range_) range_->narrow(position, {batch, head}, row, below_, above_);
}

}  // namespace attest
