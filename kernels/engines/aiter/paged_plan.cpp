// The launches that asm_pa.cu makes, and the cache layout that its kernels read.
#include <cmath>
#include <cstring>
#include <numbers>

#include "attest/kernels/engines/aiter/arguments.hpp"
#include "attest/kernels/engines/aiter/options.hpp"
#include "attest/kernels/engines/aiter/paged.hpp"
#include "attest/kernels/engines/aiter/sequences.hpp"
#include "attest/kernels/engines/aiter/tokens.hpp"

namespace attest::aiter {
namespace {

constexpr int64_t kRunBytes = 16;  // of one load

int64_t element_size(const Problem& problem) { return size_of(problem.layout(Port::K).type); }

// Within one page and head, K is [128/run, rows, run] and V is [rows/run, 128, run]. Whole pages are copied bit for
// bit, so that the poison in their unused rows comes along.
void pack_page(const Layout& layout, Port port, const TensorData& data, const Index4& start,
               std::span<std::byte> packed) {
  const int64_t size = size_of(layout.type);
  const int64_t run = kRunBytes / size;
  std::array<std::byte, 2 * kPagedHeadSize> bytes{};
  for (int64_t row = 0; row < layout.page_size; ++row) {
    read_stored_row(layout, data, {start[0], start[1], start[2] + row, 0},
                    std::span(bytes).first(kPagedHeadSize * size));
    for (int64_t column = 0; port == Port::K && column < kPagedHeadSize; column += run) {
      std::memcpy(&packed[(column / run * layout.page_size + row) * kRunBytes], &bytes[column * size], kRunBytes);
    }
    std::byte* const first = &packed[row / run * kPagedHeadSize * kRunBytes + row % run * size];
    for (int64_t column = 0; port == Port::V && column < kPagedHeadSize; ++column) {
      for (int64_t byte = 0; byte < size; ++byte) first[column * kRunBytes + byte] = bytes[column * size + byte];
    }
  }
}

// Pages keep their numbers, and those that no sequence uses stay poison.
BufferId add_cache(Plan& plan, const Problem& problem, Port port, const TensorData* data, const Sample& sample) {
  const Layout& layout = problem.layout(port);
  const int64_t size = element_size(problem);
  std::vector<std::byte> packed(round_up(layout.page_size * size, kRunBytes) * kPagedHeadSize);
  const CacheStrides strides = cache_strides(problem);
  const uint64_t poison = data != nullptr ? data->at(layout.uid).poison() : input_poison(layout.type);
  const auto start_of = [&](int64_t page, int64_t head) { return (page * strides.page + head * strides.head) * size; };
  SparseBuffer cache(start_of(cache_pages(problem) - 1, problem.k_heads - 1) + packed.size(), poison);
  if (data != nullptr) {
    for (const auto& [batch, head] : sampled_kv_heads(problem, sample)) {
      for (int64_t index = 0; index < std::ssize(layout.pages[batch]); ++index) {
        pack_page(layout, port, *data, {batch, head, index * layout.page_size, 0}, packed);
        cache.write(start_of(layout.pages[batch][index], head), packed);
      }
    }
  }
  return add_scratch(plan, {std::string(name_of(port)) + "_cache", std::move(cache), false});
}

// fp32 [pages, H, rows], or [pages, H] if a page has one. Those of unused rows stay poison.
std::optional<BufferId> add_descales(Plan& plan, const Problem& problem, Port port, int64_t per_page,
                                     const TensorData* data, const Sample& sample) {
  if (!problem.has(descale_of(port))) return std::nullopt;
  const Layout& layout = problem.layout(port);
  const uint64_t poison =
      data != nullptr ? data->at(problem.layout(descale_of(port)).uid).poison() : input_poison(DataType::Float);
  SparseBuffer descales(cache_pages(problem) * problem.k_heads * per_page * sizeof(float), poison);
  if (data != nullptr) {
    const int64_t step = layout.page_size / per_page;
    for (const auto& [batch, head] : sampled_kv_heads(problem, sample)) {
      for (int64_t key = 0; key < problem.keys[batch]; key += step) {
        const int64_t index = (layout.pages[batch][key / layout.page_size] * problem.k_heads + head) * per_page +
                              key % layout.page_size / step;
        write_bits(descales, DataType::Float, index,
                   encode(DataType::Float, read_descale(problem, *data, port, {batch, head, key, 0})));
      }
    }
  }
  return add_scratch(plan, {std::string(name_of(port)) + "_scale", std::move(descales), false});
}

float log2_scale() { return std::numbers::log2e_v<float> / std::sqrt(static_cast<float>(kPagedHeadSize)); }

void add_strides(Slots& slots, const Problem& problem) {
  const CacheStrides strides = cache_strides(problem);
  slots.integers(problem.k_heads, token_stride(problem, Port::Q) * size_of(problem.layout(Port::Q).type));
  slots.integers(strides.page * element_size(problem), strides.head * element_size(problem), problem.max_queries - 1,
                 problem.q_heads / problem.k_heads);
}

}  // namespace

int64_t cache_pages(const Problem& problem) {
  return std::max(problem.tensor(Port::K).dims[0], problem.tensor(Port::V).dims[0]);
}

CacheStrides cache_strides(const Problem& problem) {
  const std::vector<int64_t>& given = problem.tensor(Port::K).strides;
  const auto kept = [run = kRunBytes / element_size(problem)](int64_t stride, int64_t least) {
    return stride >= least && stride % run == 0 ? stride : least;
  };
  const int64_t packed = problem.layout(Port::K).page_size * kPagedHeadSize;
  const int64_t head = given[1] <= given[0] / problem.k_heads ? kept(given[1], packed) : packed;
  return {kept(given[0], problem.k_heads * head), head};
}

Plan plan_paged(const Problem& problem, const Kernel& kernel, const TensorData* data, const Sample& sample) {
  Plan plan;
  const int64_t page_size = problem.layout(Port::K).page_size;
  const BufferId k = add_cache(plan, problem, Port::K, data, sample);
  const BufferId v = add_cache(plan, problem, Port::V, data, sample);
  const BufferId lengths = add_int_table(plan, "context_lens", problem.keys);
  const auto k_descales = add_descales(plan, problem, Port::K, page_size, data, sample);
  const auto v_descales = add_descales(plan, problem, Port::V, page_size, data, sample);
  std::optional<BufferId> tokens;
  if (problem.max_queries > 1) tokens = add_int_table(plan, "qo_indptr", running_sums(problem.queries));
  const Operand table = operand(problem, Port::PageTableK);

  Launch launch = kernel.launch(dim3(problem.k_heads, problem.batches, 1), 256);
  if (!sample.empty()) {
    for (const auto& [batch, head] : sampled_kv_heads(problem, sample))
      launch.workgroups.push_back(dim3(head, batch, 0));
  }
  Slots slots(launch);
  slots.pointers({operand(problem, Port::O).buffer, operand(problem, Port::Q).buffer, k, v, table.buffer, lengths,
                  k_descales, v_descales});
  slots.real(log2_scale());
  slots.integers(table.batch / sizeof(int32_t));
  add_strides(slots, problem);
  slots.pointers({tokens});
  plan.launches.push_back(std::move(launch));
  return plan;
}

bool has_page_descales(const Problem& problem) {
  return !check_descales(problem, std::array{Port::K, Port::V}, DataType::Float, problem.layout(Port::K).page_size,
                         kWholeAxis);
}

WorkList paged_work(const Problem& problem, int64_t workgroups) {
  return plan_head_work(problem, {workgroups, problem.max_queries, 1, false, true, settings_of(problem).splits_keys});
}

Plan plan_persistent_paged(const Problem& problem, const Kernel& kernel, const WorkList& work, const TensorData* data,
                           const Sample& sample) {
  Plan plan;
  const int64_t per_page = has_page_descales(problem) ? 1 : problem.layout(Port::K).page_size;
  const BufferId k = add_cache(plan, problem, Port::K, data, sample);
  const BufferId v = add_cache(plan, problem, Port::V, data, sample);
  const BufferId lengths = add_int_table(plan, "context_lens", problem.keys);
  const auto k_descales = add_descales(plan, problem, Port::K, per_page, data, sample);
  const auto v_descales = add_descales(plan, problem, Port::V, per_page, data, sample);
  const PageLists lists = add_page_lists(plan, problem);
  Launch launch = kernel.launch({}, 256);
  const WorkBuffers buffers = add_work(plan, problem, work, sample, launch);

  Slots slots(launch);
  slots.pointers({operand(problem, Port::O).buffer, operand(problem, Port::Q).buffer, k, v, lists.pages, lengths,
                  k_descales, v_descales});
  slots.real(log2_scale());
  add_strides(slots, problem);
  slots.pointers(
      {lists.query_starts, lists.starts, buffers.ends, buffers.works, buffers.partial_o, buffers.partial_lse});
  slots.integers(per_page * sizeof(float), problem.k_heads * per_page * sizeof(float));
  plan.launches.push_back(std::move(launch));
  return plan;
}

}  // namespace attest::aiter
