// Collects the workspace and the launches of one pass.
#pragma once

#include <initializer_list>
#include <string>

#include "attest/kernels/engines/reference/call.hpp"

namespace attest::reference {

// What the workgroups of a launch share out among them.
struct Work {
  int64_t batches = 0;
  int64_t heads = 0;
  int64_t rows = 0;
  int64_t columns = 1;
  int lds_bytes = 0;  // a kernel that needs some comes in one form for each type of tile
};

// A box of elements within an array.
struct Box {
  Array array;
  Index4 extents{};
  Index4 origin{};
};

class Planner {
 public:
  Planner(const Problem& problem, const Sample& sample, std::shared_ptr<const CodeObject> code, int wave_size);

  const Problem& problem() const { return problem_; }
  BufferId lengths() const { return BufferId::scratch(0); }
  const hip::Tiling& tiling() const { return tiling_; }
  bool wants(Port port) const;

  Array new_array(const std::string& name, const Index4& shape);
  Array new_result(Port port);  // with the port's heads and columns, and its longest run of live rows
  Array new_row_values(const std::string& name) { return new_array(name, per_query_); }

  template <class Arguments>
  void launch(const std::string& kernel, Call<Arguments>& call, const Work& work) {
    call.args.grid = grid_of(work);
    add(kernel, call.launch(), work);
  }

  // Folds these axes of a box onto their index 0, and shrinks the box to match.
  void fold_in_place(Box& box, std::initializer_list<int> axes, hip::Fold fold);
  void accumulate(const Box& source, const Box& target);

  // Rounds an array into an output if that is wanted, and writes its pad rows.
  void store(const Array& values, Port port, double pad_value = 0);

  Plan take_plan() { return std::move(plan_); }

 private:
  hip::Grid grid_of(const Work& work) const;
  std::vector<Dim3> sampled_workgroups(const Work& work, const Dim3& grid) const;
  void add(const std::string& kernel, Launch launch, const Work& work);
  void add_fold(const Box& source, const Box& target, int axis, hip::Fold fold);

  const Problem& problem_;
  const Sample& sample_;
  std::shared_ptr<const CodeObject> code_;
  DataType tile_type_;
  hip::Tiling tiling_;
  Index4 per_query_;
  Plan plan_;
};

// At least 1.
int64_t longest(const std::vector<int64_t>& lengths);

}  // namespace attest::reference
