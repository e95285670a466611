#include "attest/kernels/engines/cudnn/known_faults.hpp"

#include <algorithm>
#include <cstring>

namespace attest::cudnn {
namespace {

using enum Port;

constexpr int64_t kInt32Range = int64_t{1} << 31;

template <class Test>
bool any_of(const Problem& problem, std::initializer_list<Port> ports, Test test) {
  return std::any_of(ports.begin(), ports.end(), [&](Port port) { return problem.has(port) && test(port); });
}

bool is_stored(const Problem& problem, Port port, Storage storage) {
  return problem.has(port) && problem.layout(port).storage == storage;
}

bool has_pad_rows(const Problem& problem, Port port) {
  if (!is_stored(problem, port, Storage::Dense)) return false;
  const Layout& layout = problem.layout(port);
  return std::any_of(layout.lengths.begin(), layout.lengths.end(),
                     [&](int64_t rows) { return rows < layout.shape[2]; });
}

bool is_larger(const Problem& problem, std::initializer_list<Port> ports, int64_t elements) {
  return any_of(problem, ports, [&](Port port) { return problem.layout(port).span > elements; });
}

bool has_far_rows(const Layout& layout) {
  const int64_t rows = layout.storage == Storage::Paged ? layout.page_size : layout.shape[2];
  return static_cast<double>(rows - 1) * layout.strides[2] >= kInt32Range;
}

bool mixes_offset_types(const Problem& problem) {
  const auto has_offsets_of = [&](DataType type) {
    return any_of(problem, {Q, K, V, O, DO, DQ, DK, DV}, [&](Port port) {
      const std::optional<Uid>& offsets = problem.tensor(port).ragged_offset;
      return offsets && problem.graph().find(*offsets)->type == type;
    });
  };
  return has_offsets_of(DataType::Int32) && has_offsets_of(DataType::Int64);
}

bool is_misaligned(const Problem& problem) {
  return any_of(problem, {Q, K, V, O, DO, DQ, DK, DV}, [&](Port port) {
    const Index4& strides = problem.layout(port).strides;
    return problem.tensor(port).alignment % 16 != 0 ||
           std::any_of(strides.begin(), strides.end() - 1, [](int64_t stride) { return stride % 8 != 0; });
  });
}

bool has_zero(const std::vector<int64_t>& lengths) { return std::count(lengths.begin(), lengths.end(), 0) > 0; }

struct KnownFault {
  const char* name;
  const char* detail;
  bool (*applies)(const Problem&);
};

constexpr KnownFault kKnownFaults[] = {
    {"type", "only half and bfloat16 inputs keep to the contract",
     [](const Problem& p) { return size_of(p.layout(Q).type) != 2; }},
    {"alignment", "rows must start on 16 bytes", is_misaligned},
    {"length-stride", "the strides of seq_len_q and seq_len_kv are ignored",
     [](const Problem& p) {
       return any_of(p, {SeqLenQ, SeqLenKv},
                     [&](Port port) { return p.batches > 1 && p.layout(port).strides[0] != 1; });
     }},
    {"sink-type", "a sink is read as fp32",
     [](const Problem& p) {
       return any_of(p, {Sink, DSink}, [&](Port port) { return p.layout(port).type != DataType::Float; });
     }},
    {"sink-stride", "the stride of a sink is ignored",
     [](const Problem& p) {
       return any_of(p, {Sink, DSink}, [&](Port port) { return p.layout(port).strides[1] > 1; });
     }},
    {"empty-sequence", "the outputs of a sequence without keys are not written",
     [](const Problem& p) { return has_zero(p.keys); }},
    {"max-with-stats", "Max and Sum_exp are not written beside Stats",
     [](const Problem& p) { return p.has(Stats) && (p.has(Max) || p.has(SumExp)); }},
    {"sum-exp-pad-rows", "Sum_exp is -inf in pad rows", [](const Problem& p) { return has_pad_rows(p, SumExp); }},
    {"page-sizes", "K and V must have one page size",
     [](const Problem& p) {
       return is_stored(p, K, Storage::Paged) && is_stored(p, V, Storage::Paged) &&
              p.layout(K).page_size != p.layout(V).page_size;
     }},
    {"ragged-without-lengths", "ragged tensors need both lengths",
     [](const Problem& p) {
       return !p.has(SeqLenQ) && any_of(p, {Q, K, V}, [&](Port port) { return is_stored(p, port, Storage::Ragged); });
     }},
    {"ragged-q-pad-keys", "beside a ragged Q, the pad rows of a dense dK and dV are not all written",
     [](const Problem& p) { return is_stored(p, Q, Storage::Ragged) && has_pad_rows(p, DK); }},
    {"bias-gradient-type", "a dBias that sums over rows or columns is written as fp32",
     [](const Problem& p) {
       if (!p.has(DBias)) return false;
       const Layout& bias = p.layout(DBias);
       return size_of(bias.type) == 2 && (bias.shape[2] == 1 || bias.shape[3] == 1);
     }},
    {"backward-bias-rows", "the backward pass misreads a bias that is broadcast over rows",
     [](const Problem& p) { return p.is_backward() && p.has(Bias) && p.layout(Bias).shape[2] == 1; }},
    {"deterministic-sink", "dSink varies from run to run",
     [](const Problem& p) { return p.has(DSink) && p.attributes().deterministic; }},
    {"ragged-sink-gradient", "dSink can be wrong beside a ragged Stats",
     [](const Problem& p) { return p.has(DSink) && is_stored(p, Stats, Storage::Ragged); }},
    {"decode-pad-row", "with one query a batch, seq_len_q is ignored",
     [](const Problem& p) { return p.max_queries == 1 && has_zero(p.queries); }},
    {"scale-sign", "a scale of 0 or less can turn masked scores into NaN",
     [](const Problem& p) { return p.scale <= 0; }},
    {"decode-stats", "with one query and grouped heads, a ragged Stats, Max or Sum_exp is not all written",
     [](const Problem& p) {
       return p.max_queries == 1 && p.q_heads > std::min(p.k_heads, p.v_heads) &&
              any_of(p, {Stats, Max, SumExp}, [&](Port port) { return is_stored(p, port, Storage::Ragged); });
     }},
    {"decode-backward", "with one query, the backward pass ignores the head stride of Stats",
     [](const Problem& p) { return p.is_backward() && p.max_queries == 1 && p.layout(Stats).strides[1] > 1; }},
    {"backward-offsets", "the backward pass counts the elements of O, dO and dQ in 32 bits",
     [](const Problem& p) {
       return p.is_backward() && (is_larger(p, {O, DO}, kInt32Range) || is_larger(p, {DQ}, 2 * kInt32Range));
     }},
    {"forward-offsets", "some forward kernels count the elements before a row in 32 bits",
     [](const Problem& p) {
       return !p.is_backward() && any_of(p, {Q, K, V}, [&](Port port) { return has_far_rows(p.layout(port)); });
     }},
    {"ragged-strides", "some kernels cut the strides of a ragged tensor to 32 bits",
     [](const Problem& p) {
       return any_of(p, {Q, K, V, O, DK, DV}, [&](Port port) {
         const Index4& strides = p.layout(port).strides;
         return is_stored(p, port, Storage::Ragged) && std::max(strides[1], strides[2]) >= kInt32Range;
       });
     }},
    {"offset-types", "INT32 ragged offsets beside INT64 ones are misread", mixes_offset_types},
};

SparseBuffer without_nan(const SparseBuffer& poisoned, DataType type) {
  constexpr uint64_t kFinite = 0x4242424242424242;  // 3.1 in half, 48.5 in bfloat16 and float
  const uint64_t poison = input_poison(type);
  const size_t size = size_of(type);
  SparseBuffer finite(poisoned.size(), kFinite);
  for (const uint64_t page : poisoned.touched_pages()) {
    const std::byte* source = poisoned.find_page(page);
    std::byte* target = finite.touch_page(page);
    for (size_t at = 0; at < SparseBuffer::kPageSize; at += size) {
      if (std::memcmp(source + at, &poison, size) != 0) std::memcpy(target + at, source + at, size);
    }
  }
  return finite;
}

}  // namespace

std::optional<Decline> check_known_faults(const Problem& problem) {
  for (const KnownFault& fault : kKnownFaults) {
    if (fault.applies(problem)) return Decline{fault.name, std::string("a known fault of cuDNN: ") + fault.detail};
  }
  return std::nullopt;
}

TensorData with_finite_padding(const Problem& problem, const TensorData& data) {
  TensorData copy = data;
  for (const Port port : problem.ports(Role::Input)) {
    const Layout& layout = problem.layout(port);
    if (is_float(layout.type)) copy.at(layout.uid) = without_nan(data.at(layout.uid), layout.type);
  }
  return copy;
}

}  // namespace attest::cudnn
