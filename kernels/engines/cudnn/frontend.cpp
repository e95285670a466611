#include "attest/kernels/engines/cudnn/frontend.hpp"

#define NV_CUDNN_FRONTEND_USE_DYNAMIC_LOADING
#define CUDNN_FRONTEND_SKIP_JSON_LIB
#include <cudnn_frontend.h>
#include <fmt/format.h>

#include "attest/kernels/gpu/shared_library.hpp"
#include "attest/reference/graph_rules.hpp"

void* cudnn_frontend::cudnn_dlhandle = nullptr;

namespace attest::cudnn {
namespace {

namespace fe = cudnn_frontend;
using Node = std::shared_ptr<fe::graph::Tensor_attributes>;

fe::DataType_t type_of(DataType type) {
  static const std::map<DataType, fe::DataType_t> kTypes{
      {DataType::Float, fe::DataType_t::FLOAT},       {DataType::Half, fe::DataType_t::HALF},
      {DataType::BFloat16, fe::DataType_t::BFLOAT16}, {DataType::Double, fe::DataType_t::DOUBLE},
      {DataType::Fp8E4M3, fe::DataType_t::FP8_E4M3},  {DataType::Fp8E5M2, fe::DataType_t::FP8_E5M2},
      {DataType::UInt8, fe::DataType_t::UINT8},       {DataType::Int32, fe::DataType_t::INT32},
      {DataType::Int64, fe::DataType_t::INT64}};
  const auto found = kTypes.find(type);
  return found != kTypes.end() ? found->second : fe::DataType_t::NOT_SET;
}

// States a problem to cuDNN, tensor for tensor and attribute for attribute.
class Translator {
 public:
  Translator(const Problem& problem, fe::graph::Graph& graph) : problem_(problem), graph_(graph) {
    graph.set_io_data_type(type_of(problem.layout(Port::Q).type))
        .set_intermediate_data_type(fe::DataType_t::FLOAT)
        .set_compute_data_type(fe::DataType_t::FLOAT);
    problem.is_backward() ? add_backward() : add_forward();
  }

  std::vector<Uid> uids() const {
    std::vector<Uid> uids;
    uids.reserve(nodes_.size());
    for (const auto& [uid, node] : nodes_) uids.push_back(uid);
    return uids;
  }

 private:
  void describe(const Node& node, const Tensor& tensor) {
    const Index4 shape = shape_of(tensor);
    std::vector<int64_t> strides = tensor.strides;
    strides.insert(strides.begin(), 4 - strides.size(), tensor.dims.front() * tensor.strides.front());
    node->set_dim({shape.begin(), shape.end()}).set_stride(strides).set_data_type(type_of(tensor.type));
    node->set_uid(tensor.uid).set_alignment(tensor.alignment).set_name("t" + std::to_string(tensor.uid));
    if (tensor.ragged_offset) node->set_ragged_offset(input(*tensor.ragged_offset));
    nodes_[tensor.uid] = node;
  }

  Node input(Uid uid) {
    if (!nodes_.contains(uid)) describe(graph_.tensor(fe::graph::Tensor_attributes()), *problem_.graph().find(uid));
    return nodes_.at(uid);
  }
  Node input(Port port) { return input(problem_.layout(port).uid); }

  Node output(Port port, const Node& node) {
    describe(node, problem_.tensor(port));
    node->set_output(true);
    return node;
  }
  Node output(Port port) { return output(port, graph_.tensor(fe::graph::Tensor_attributes())); }

  template <class Sdpa>
  Sdpa common_attributes() {
    Sdpa sdpa;
    const bool by_value = problem_.has(Port::Scale) &&
                          (problem_.tensor(Port::Scale).baked_value || problem_.tensor(Port::Scale).runtime_scalar);
    if (by_value || problem_.attributes().scale) sdpa.set_attn_scale(static_cast<float>(problem_.scale));
    if (problem_.has(Port::Scale) && !by_value) sdpa.set_attn_scale(input(Port::Scale));
    if (problem_.has(Port::Bias)) sdpa.set_bias(input(Port::Bias));
    if (problem_.has(Port::Sink)) sdpa.set_sink_token(input(Port::Sink));
    if (problem_.has(Port::SeqLenQ)) sdpa.set_seq_len_q(input(Port::SeqLenQ));
    if (problem_.has(Port::SeqLenKv)) sdpa.set_seq_len_kv(input(Port::SeqLenKv)).set_padding_mask(true);
    sdpa.set_alibi_mask(problem_.attributes().alibi_mask);
    const Band& band = problem_.band;
    // cuDNN adds bounds to indices in 32 bits. None can reach further than this.
    const auto narrowed = [&](int64_t bound) { return std::min(bound, problem_.max_queries + problem_.max_keys); };
    if (band.left) sdpa.set_diagonal_band_left_bound(narrowed(*band.left));
    if (band.right) sdpa.set_diagonal_band_right_bound(narrowed(*band.right));
    if (band.diagonal == Diagonal::BottomRight) sdpa.set_diagonal_alignment(fe::DiagonalAlignment_t::BOTTOM_RIGHT);
    return sdpa;
  }

  void add_forward() {
    using enum Port;
    auto sdpa = common_attributes<fe::graph::SDPA_attributes>();
    sdpa.set_generate_stats(problem_.has(Stats));
    if (problem_.has(Max)) sdpa.set_logit_max(output(Max));
    if (problem_.has(SumExp)) sdpa.set_score_sum_exp(output(SumExp));
    if (problem_.has(BlockMask)) sdpa.set_block_mask(input(BlockMask));
    if (problem_.has(PageTableK)) sdpa.set_paged_attention_k_table(input(PageTableK));
    if (problem_.has(PageTableV)) sdpa.set_paged_attention_v_table(input(PageTableV));
    if (const auto keys = problem_.attributes().max_seq_len_kv) sdpa.set_paged_attention_max_seq_len_kv(*keys);

    if (is_fp8(problem_.layout(Q).type)) {
      const auto results = graph_.sdpa_fp8(input(Q), input(K), input(V), input(DescaleQ), input(DescaleK),
                                           input(DescaleV), input(DescaleS), input(ScaleS), input(ScaleO), sdpa);
      name_results(results, {O, Stats, AmaxS, AmaxO});
    } else {
      name_results(graph_.sdpa(input(Q), input(K), input(V), sdpa), {O, Stats});
    }
  }

  void add_backward() {
    using enum Port;
    auto sdpa = common_attributes<fe::graph::SDPA_backward_attributes>();
    const Attributes& attributes = problem_.attributes();
    sdpa.set_deterministic_algorithm(attributes.deterministic);
    if (attributes.max_total_seq_len_q) sdpa.set_max_total_seq_len_q(*attributes.max_total_seq_len_q);
    if (attributes.max_total_seq_len_kv) sdpa.set_max_total_seq_len_kv(*attributes.max_total_seq_len_kv);
    if (problem_.has(DBias)) sdpa.set_dbias(output(DBias));
    if (problem_.has(DSink)) sdpa.set_dsink_token(output(DSink));
    name_results(graph_.sdpa_backward(input(Q), input(K), input(V), input(O), input(DO), input(Stats), sdpa),
                 {DQ, DK, DV});
  }

  void name_results(std::span<const Node> results, const std::vector<Port>& ports) {
    for (size_t index = 0; index < ports.size(); ++index) {
      if (problem_.has(ports[index])) output(ports[index], results[index]);
    }
  }

  const Problem& problem_;
  fe::graph::Graph& graph_;
  std::map<Uid, Node> nodes_;
};

cudnnHandle_t open_library() {
  fe::cudnn_dlhandle = gpu::SharedLibrary("ATTEST_CUDNN_LIBRARY", {"libcudnn.so.9"}).handle();
  cudnnHandle_t handle = nullptr;
  if (const cudnnStatus_t status = fe::detail::create_handle(&handle); status != CUDNN_STATUS_SUCCESS) {
    throw gpu::DriverError(gpu::DriverError::Cause::Unavailable,
                           std::string("cudnnCreate: ") + fe::detail::get_error_string(status));
  }
  return handle;
}

cudnnHandle_t handle() {
  static const cudnnHandle_t opened = open_library();
  return opened;
}

struct Built {
  explicit Built(const Problem& problem) : source(problem.graph()), scale(problem.scale) {
    const cudnnHandle_t library = handle();
    try {
      uids = Translator(problem, graph).uids();
    } catch (const std::runtime_error& refusal) {
      prepared.refusal = refusal.what();
      return;
    }
    if (fe::error_t status = graph.build(library, {fe::HeurMode_t::A, fe::HeurMode_t::FALLBACK}); status.is_bad()) {
      prepared.refusal = status.get_message().empty() ? "no reason given" : status.get_message();
      return;
    }
    if (graph.get_plan_name(prepared.plan).is_bad()) prepared.plan.clear();
    prepared.plan = std::to_string(fe::detail::get_backend_version()) + " " + prepared.plan;
    prepared.workspace_bytes = graph.get_workspace_size();
  }

  Graph source;
  double scale;
  fe::graph::Graph graph;
  std::vector<Uid> uids;
  Prepared prepared;
};

const Built& built(const Problem& problem) {
  static std::unique_ptr<Built> last;
  if (!last || last->source != problem.graph() || last->scale != problem.scale) last = std::make_unique<Built>(problem);
  return *last;
}

// NOLINTNEXTLINE(performance-no-int-to-ptr): a device address is never dereferenced here
void* pointer(uint64_t address) { return reinterpret_cast<void*>(address); }

}  // namespace

std::string loaded_version() {
  handle();
  const size_t version = fe::detail::get_backend_version();
  return fmt::format("cuDNN {}.{}.{}", version / 10000, version / 100 % 100, version % 100);
}

Prepared prepare(const Problem& problem) { return built(problem).prepared; }

void execute(const Problem& problem, const std::map<Uid, uint64_t>& addresses, uint64_t workspace) {
  const Built& plan = built(problem);
  std::unordered_map<int64_t, void*> pointers;
  for (const Uid uid : plan.uids) pointers[uid] = pointer(addresses.at(uid));
  if (fe::error_t status = plan.graph.execute(handle(), pointers, pointer(workspace)); status.is_bad()) {
    throw gpu::DriverError(gpu::DriverError::Cause::Crash, "cuDNN accepted the graph, then: " + status.get_message());
  }
}

}  // namespace attest::cudnn
