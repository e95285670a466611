// The launch that asm_pa.cu makes, and the cache layout that its kernels read.
#include <cmath>
#include <numbers>
#include <set>

#include "attest/kernels/engines/aiter/arguments.hpp"
#include "attest/kernels/engines/aiter/paged.hpp"
#include "attest/kernels/engines/aiter/sequences.hpp"

namespace attest::aiter {
namespace {

using Element = uint16_t;
constexpr int64_t kRun = 16 / sizeof(Element);  // the elements of one 16-byte load

// Pairs of batch and KV head.
std::set<std::pair<int64_t, int64_t>> sampled_kv_heads(const Problem& problem, const Sample& sample) {
  std::set<std::pair<int64_t, int64_t>> heads;
  for (const auto& [batch, head] : sampled_heads(problem, sample)) heads.emplace(batch, problem.k_head_of(head));
  return heads;
}

// Within one page and head, K is [128/8, rows, 8] and V is [rows/8, 128, 8].
int64_t packed_position(Port port, int64_t page_size, int64_t row, int64_t column) {
  if (port == Port::K) return (column / kRun * page_size + row) * kRun + column % kRun;
  return (row / kRun * kPagedHeadSize + column) * kRun + row % kRun;
}

// Copies whole pages bit for bit, so that the poison in their unused rows comes along.
void pack_page(const Layout& layout, Port port, const SparseBuffer& source, int64_t start, std::span<Element> packed) {
  std::array<Element, kPagedHeadSize> elements{};
  for (int64_t row = 0; row < layout.page_size; ++row) {
    const int64_t first = start + row * layout.strides[2];
    if (layout.strides[3] == 1) source.read(first * sizeof(Element), std::as_writable_bytes(std::span(elements)));
    for (int64_t column = 0; column < kPagedHeadSize; ++column) {
      packed[packed_position(port, layout.page_size, row, column)] =
          layout.strides[3] == 1
              ? elements[column]
              : static_cast<Element>(read_bits(source, layout.type, first + column * layout.strides[3]));
    }
  }
}

// Pages keep their numbers, and those that no sequence uses stay poison.
BufferId add_cache(Plan& plan, const Problem& problem, Port port, const TensorData* data, const Sample& sample) {
  const Layout& layout = problem.layout(port);
  std::vector<Element> packed(tiles(layout.page_size, kRun) * kRun * kPagedHeadSize);
  const CacheStrides strides = cache_strides(problem);
  const uint64_t poison = data != nullptr ? data->at(layout.uid).poison() : input_poison(layout.type);
  const auto start_of = [&](int64_t page, int64_t head) {
    return (page * strides.page + head * strides.head) * sizeof(Element);
  };
  SparseBuffer cache(start_of(cache_pages(problem) - 1, problem.k_heads - 1) + packed.size() * sizeof(Element), poison);
  if (data != nullptr) {
    for (const auto& [batch, head] : sampled_kv_heads(problem, sample)) {
      for (const int64_t page : layout.pages[batch]) {
        pack_page(layout, port, data->at(layout.uid), page * layout.strides[0] + head * layout.strides[1], packed);
        cache.write(start_of(page, head), std::as_bytes(std::span(packed)));
      }
    }
  }
  return add_scratch(plan, {std::string(name_of(port)) + "_cache", std::move(cache), false});
}

}  // namespace

int64_t token_stride(const Problem& problem, Port port) {
  const Layout& layout = problem.layout(port);
  return problem.tensor(port).strides[layout.storage == Storage::Dense && problem.max_queries == 1 ? 0 : 2];
}

int64_t cache_pages(const Problem& problem) {
  return std::max(problem.tensor(Port::K).dims[0], problem.tensor(Port::V).dims[0]);
}

CacheStrides cache_strides(const Problem& problem) {
  const std::vector<int64_t>& given = problem.tensor(Port::K).strides;
  const auto kept = [](int64_t stride, int64_t least) {
    return stride >= least && stride % kRun == 0 ? stride : least;
  };
  const int64_t packed = problem.layout(Port::K).page_size * kPagedHeadSize;
  const int64_t head = given[1] <= given[0] / problem.k_heads ? kept(given[1], packed) : packed;
  return {kept(given[0], problem.k_heads * head), head};
}

Plan plan_paged(const Problem& problem, const Kernel& kernel, const TensorData* data, const Sample& sample) {
  Plan plan;
  const BufferId k = add_cache(plan, problem, Port::K, data, sample);
  const BufferId v = add_cache(plan, problem, Port::V, data, sample);
  const BufferId lengths = add_int_table(plan, "context_lens", problem.keys);
  std::optional<BufferId> tokens;
  if (problem.max_queries > 1) tokens = add_int_table(plan, "qo_indptr", cumulative(problem.queries));
  const Operand table = operand(problem, Port::PageTableK);
  const CacheStrides strides = cache_strides(problem);

  Launch launch = kernel.launch(dim3(problem.k_heads, problem.batches, 1), 256);
  if (!sample.empty()) {
    for (const auto& [batch, head] : sampled_kv_heads(problem, sample))
      launch.workgroups.push_back(dim3(head, batch, 0));
  }
  Slots slots(launch);
  slots.pointers({operand(problem, Port::O).buffer, operand(problem, Port::Q).buffer, k, v, table.buffer, lengths,
                  std::nullopt, std::nullopt});
  slots.real(std::numbers::log2e_v<float> / std::sqrt(static_cast<float>(kPagedHeadSize)));
  slots.integers(table.batch / sizeof(int32_t), problem.k_heads, token_stride(problem, Port::Q) * sizeof(Element));
  slots.integers(strides.page * sizeof(Element), strides.head * sizeof(Element), problem.max_queries - 1,
                 problem.q_heads / problem.k_heads);
  slots.pointers({tokens});
  plan.launches.push_back(std::move(launch));
  return plan;
}

}  // namespace attest::aiter
