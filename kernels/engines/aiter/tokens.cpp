#include "attest/kernels/engines/aiter/tokens.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "attest/kernels/engines/aiter/sequences.hpp"

namespace attest::aiter {

int64_t token_stride(const Problem& problem, Port port) {
  const Layout& layout = problem.layout(port);
  return problem.tensor(port).strides[layout.storage == Storage::Dense && problem.max_queries == 1 ? 0 : 2];
}

Refusal check_paging(const Problem& problem) {
  for (const Port port : {Port::PageTableK, Port::PageTableV}) {
    if (!problem.has(port)) return Decline{"one_sided_paging", fmt::format("{} is unset", name_of(port))};
  }
  const Layout& k = problem.layout(Port::K);
  const Layout& v = problem.layout(Port::V);
  if (k.page_size != v.page_size) {
    return Decline{"block_size", fmt::format("k has pages of {} rows and v of {}", k.page_size, v.page_size)};
  }
  if (k.pages != v.pages) return Decline{"page_table", "page_table_k and page_table_v list different pages"};
  return {};
}

Refusal check_tokens(const Problem& problem, Port port, bool is_packed) {
  if (!problem.has(port)) return {};
  const Layout& layout = problem.layout(port);
  if (Refusal refusal = check_stride(problem, port, 3, 1)) return refusal;
  if (Refusal refusal = check_stride(problem, port, 1, layout.shape[3])) return refusal;
  const std::vector<int64_t> first = running_sums(problem.queries);
  for (int64_t batch = 0; batch < problem.batches; ++batch) {
    const int64_t queries = problem.queries[batch];
    if (queries != problem.max_queries && layout.storage == Storage::Dense) {
      return Decline{"seq_len_q", fmt::format("batch {} has {} of {} queries, and the kernels know no pad rows", batch,
                                              queries, problem.max_queries)};
    }
    const int64_t expected = first[batch] * token_stride(problem, port);
    if (queries == 0 || layout.row_offset(batch, 0, 0) == expected) continue;
    return Decline{layout.storage == Storage::Dense ? "layout" : "ragged",
                   fmt::format("{} batch {} starts at element {}, not {}: tokens must follow one another",
                               name_of(port), batch, layout.row_offset(batch, 0, 0), expected)};
  }
  if (first.back() > kMaxInt)
    return Decline{"size_limit", fmt::format("q has {} rows, which do not fit an int", first.back())};
  const int64_t packed = problem.q_heads * layout.shape[3];
  if (!is_packed || first.back() <= 1 || token_stride(problem, port) == packed) return {};
  return Decline{"layout", fmt::format("{} has {} elements between tokens, not {}", name_of(port),
                                       token_stride(problem, port), packed)};
}

Refusal check_latent_view(const Problem& problem, Port owner, Port view) {
  const auto place = [&](Port port) {
    const Layout& layout = problem.layout(port);
    return std::tuple(layout.uid, layout.start, layout.storage, layout.strides, layout.block);
  };
  const auto is_apart = [&](Port port) { return !problem.has(port) || !problem.tensor(port).alias; };
  if (problem.has(owner) && problem.has(view) && place(owner) == place(view) &&
      std::ranges::all_of(std::array{Port::Q, Port::K, Port::Sink}, is_apart))
    return {};
  return Decline{"layout", fmt::format("{} is not the first columns of {}, or another input is a view", name_of(view),
                                       name_of(owner))};
}

std::vector<int64_t> page_counts(const Problem& problem) {
  std::vector<int64_t> counts;
  counts.reserve(problem.batches);
  for (const std::vector<int64_t>& pages : problem.layout(Port::K).pages) counts.push_back(std::ssize(pages));
  return counts;
}

PageLists add_page_lists(Plan& plan, const Problem& problem) {
  const Layout& k = problem.layout(Port::K);
  std::vector<int64_t> pages;
  std::vector<int64_t> last_rows;
  for (int64_t batch = 0; batch < problem.batches; ++batch) {
    pages.insert(pages.end(), k.pages[batch].begin(), k.pages[batch].end());
    last_rows.push_back((problem.keys[batch] + k.page_size - 1) % k.page_size + 1);
  }
  return {add_int_table(plan, "kv_indptr", running_sums(page_counts(problem))),
          add_int_table(plan, "kv_indices", pages), add_int_table(plan, "kv_last_page_lens", last_rows),
          add_int_table(plan, "qo_indptr", running_sums(problem.queries))};
}

std::optional<BufferId> scalar_descale(const Problem& problem, Port operand) {
  const Port port = descale_of(operand);
  return problem.has(port) ? std::optional(BufferId::tensor(problem.layout(port).uid)) : std::nullopt;
}

Refusal check_scalar_descales(const Problem& problem, std::span<const Port> operands) {
  if (Refusal refusal = check_descales(problem, operands, DataType::Float, kWholeAxis, kWholeAxis)) return refusal;
  for (const Port operand : operands) {
    const Layout& descale = problem.layout(descale_of(operand));
    if (descale.shape == Index4{1, 1, 1, 1} && descale.start == 0) continue;
    return Decline{"fp8", fmt::format("{} is not one number for the whole tensor", name_of(descale_of(operand)))};
  }
  return {};
}

void read_stored_row(const Layout& layout, const TensorData& data, const Index4& start, std::span<std::byte> bytes) {
  const SparseBuffer& buffer = data.at(layout.uid);
  const size_t size = size_of(layout.type);
  const size_t run = layout.strides[3] == 1 ? bytes.size() : size;
  for (size_t done = 0; done < bytes.size(); done += run) {
    buffer.read(layout.offset(start) * size + done * layout.strides[3], bytes.subspan(done, run));
  }
}

}  // namespace attest::aiter
