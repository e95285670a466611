// Which row of its table mla_decode_stage1_asm_fwd asks for, and what mla_decode_fwd lets through to it.
#include "attest/kernels/engines/aiter/latent.hpp"

namespace attest::aiter {
namespace {

constexpr int64_t kAnyQueries = 0;

bool python_passes_on(const LatentCall& call, const Dialect& dialect) {
  const bool is_fp8 = call.has_fp8_queries && call.cache == LatentCache::Fp8;
  const int64_t heads = call.heads;
  if (!call.is_persistent()) {
    // Its table of least block sizes for fp8 has only these.
    constexpr std::array<int64_t, 10> kRows{8, 16, 24, 32, 48, 64, 128, 256, 384, 512};
    return !call.has_fp8_queries || std::ranges::count(kRows, heads * call.queries) > 0;
  }
  if (heads % 8 != 0) return false;
  if (heads == 16) return true;
  if (dialect.has_wide_latent_kernels) {
    return call.is_bf16() ||
           (is_fp8 && (heads == 32 || heads == 64 || heads == 128 || (heads == 8 && call.queries == 4)));
  }
  return (is_fp8 && (heads == 128 || (heads == 64 && call.queries == 1))) ||
         (call.is_bf16() && heads == 8 && call.queries == 2);
}

// These return false where the launcher aborts.
bool choose_for_16_heads(const LatentCall& call, const Dialect& dialect, LatentLaunch& launch) {
  int64_t& queries = launch.key.queries;
  if (call.has_fp8_queries) {
    if (call.queries == 3 || call.queries == 4) std::tie(queries, launch.workgroup_rows) = std::pair(4, 64);
    if (call.queries <= 4) return true;
    std::tie(queries, launch.key.heads, launch.rows_argument) = std::tuple(4, 32, call.heads);
    return call.is_persistent() && dialect.has_wide_latent_kernels;
  }
  if (call.is_persistent()) {
    queries = std::max<int64_t>(queries, 4);
  } else if (call.is_bf16()) {
    queries = queries == 1 ? 1 : queries <= 4 ? 4 : 8;
    if (queries == 1) launch.workgroup_rows = 16;
  }
  return true;
}

bool choose_for_other_heads(const LatentCall& call, const Dialect& dialect, LatentLaunch& launch) {
  int64_t& queries = launch.key.queries;
  const bool is_plain = !call.is_persistent();
  if (call.heads == 128) queries = kAnyQueries;
  if (call.is_bf16() && is_plain && (call.heads == 32 || call.heads == 64)) {
    if (call.heads == 32 || queries > 1) queries = kAnyQueries;
    launch.workgroup_rows = 64;
  }
  if (call.heads == 8 && is_plain && call.queries <= (call.is_bf16() ? 2 : 1)) {
    launch.workgroup_rows = call.heads * call.queries;
    launch.rows_argument = call.heads;
  }
  if (!call.has_fp8_queries || (call.heads != 32 && call.heads != 64)) return true;
  if (call.heads == 32 && call.queries == 1) {
    launch.workgroup_rows = 32;
    return true;
  }
  if (call.queries > (call.heads == 32 ? 2 : 1)) queries = 4;
  return !is_plain && (call.heads == 64 || call.queries == 2 || dialect.has_wide_latent_kernels);
}

// gfx950's persistent kernels take the heads as an argument, and a row then names only their tile.
void choose_wide_kernel(const LatentCall& call, LatentLaunch& launch) {
  const int64_t rows = call.heads * call.queries;
  const auto take = [&](int64_t heads, int64_t queries) {
    std::tie(launch.key.heads, launch.key.queries, launch.rows_argument) = std::tuple(heads, queries, call.heads);
  };
  if (call.is_bf16()) {
    if ((rows >= 128 || call.heads > 64) && call.heads != 48) return take(32, 4);
    if (rows >= 64 || call.heads >= 16) take(64, 1);
  } else if (call.has_fp8_queries && call.heads >= 16) {
    if (call.heads >= 32 && rows >= 128) return take(32, 4);
    if (rows >= 48 && call.queries <= 4) take(16, 4);
  }
}

}  // namespace

std::optional<LatentLaunch> latent_launch(const LatentCall& call, const Dialect& dialect) {
  constexpr int64_t kUsualRows = 128;
  if (call.entry == Entry::Prefill) {
    if (!call.is_causal || call.has_stats) return std::nullopt;
    return LatentLaunch{
        {call.has_fp8_queries, call.cache, call.heads, false, kAnyQueries, true}, call.heads, kUsualRows};
  }
  if (!python_passes_on(call, dialect)) return std::nullopt;
  LatentLaunch launch{
      {call.has_fp8_queries, call.cache, call.heads, call.is_persistent(), call.queries, false,
       call.is_causal || call.queries == 1, call.has_stats && call.is_persistent(), call.entry == Entry::RoundRobin},
      call.heads * call.queries,
      kUsualRows};
  if (!(call.heads == 16 ? choose_for_16_heads : choose_for_other_heads)(call, dialect, launch)) return std::nullopt;
  if (dialect.has_wide_latent_kernels && call.is_persistent()) choose_wide_kernel(call, launch);
  return launch;
}

}  // namespace attest::aiter
