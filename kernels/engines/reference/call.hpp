// One launch of a reference kernel: fills its arguments from a problem, and notes where they hold addresses.
#pragma once

#include <cstring>

#include "attest/kernels/launch.hpp"
#include "attest/reference/hip/arguments.hpp"
#include "attest/reference/problem.hpp"

namespace attest::reference {

// An fp64 array in the workspace. It starts as zeros.
struct Array {
  BufferId buffer;
  Index4 shape{};

  Index4 byte_strides() const;
};

// Every `field` must lie inside the arguments. A port that the problem lacks leaves its field absent.
class Binder {
 public:
  Binder(const Binder&) = delete;
  Binder& operator=(const Binder&) = delete;

  void point(hip::Address& field, BufferId buffer, int64_t byte_offset = 0);
  void bind(hip::Array& field, const Array& array);
  void bind(hip::Tensor& field, Port port);
  void bind(hip::Factor& field, Port port, double otherwise = 1);
  void bind(hip::Operand& field, Port port);
  void bind(hip::Mask& field, BufferId lengths);
  void bind(hip::Scores& field, BufferId lengths);

 protected:
  Binder(const Problem& problem, const void* arguments) : problem_(problem), arguments_(arguments) {}
  Launch launch(size_t argument_bytes) const;

 private:
  void bind(hip::Integers& field, Uid uid);
  void bind(hip::Dropout& field);

  const Problem& problem_;
  const void* arguments_;
  std::vector<PointerArgument> pointers_;
};

template <class Arguments>
struct Call : Binder {
  explicit Call(const Problem& problem) : Binder(problem, &args) { std::memset(&args, 0, sizeof args); }
  Launch launch() const { return Binder::launch(sizeof args); }

  Arguments args;
};

}  // namespace attest::reference
