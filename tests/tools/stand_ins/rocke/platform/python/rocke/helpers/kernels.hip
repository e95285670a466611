// The plainest kernels that have the arguments of rocKE's: bf16, D = 64, a workgroup for a row, a lane for a column.
#define KERNEL extern "C" __attribute__((global)) void

constexpr int kColumns = 64;
constexpr float kLog2E = 1.44269504f;
constexpr float kLowest = -1e30f;

#if DENSE
struct Strides {
  int batch, head, token;
};

KERNEL dense(const __bf16* q, const __bf16* k, const __bf16* v, __bf16* o, float scale,
#if SINKS
             const __bf16* sinks,
#endif
#if LSE
             float* lse,
#endif
#if SEGMENTS > 1
             float* segment_output, float* segment_max, float* segment_sum,
#endif
             int queries, int keys, int heads, int kv_heads, Strides qs, Strides ks, Strides vs, Strides os) {
  const int row = __builtin_amdgcn_workgroup_id_x() / SEGMENTS, segment = __builtin_amdgcn_workgroup_id_x() % SEGMENTS;
  const int head = __builtin_amdgcn_workgroup_id_y(), batch = __builtin_amdgcn_workgroup_id_z();
  const int column = __builtin_amdgcn_workitem_id_x(), kv_head = head / (heads / kv_heads);
  q += batch * qs.batch + head * qs.head + row * qs.token;
  k += batch * ks.batch + kv_head * ks.head;
  v += batch * vs.batch + kv_head * vs.head;
  float max = kLowest, sum = 0, output = 0;
#if SINKS
  max = float(sinks[head]) * kLog2E;
  sum = 1;
#endif
  for (int key = segment; key < keys && (!CAUSAL || key <= row); key += SEGMENTS) {
    float score = 0;
    for (int x = 0; x < kColumns; ++x) score += float(q[x]) * float(k[key * ks.token + x]);
    score *= scale * kLog2E;
    const float next = __builtin_fmaxf(max, score);
    const float kept = __builtin_amdgcn_exp2f(max - next), weight = __builtin_amdgcn_exp2f(score - next);
    sum = sum * kept + weight;
    output = output * kept + weight * float(v[key * vs.token + column]);
    max = next;
  }
#if SEGMENTS > 1
  const int slot = ((batch * queries + row) * heads + head) * SEGMENTS + segment;
  segment_output[slot * kColumns + column] = output;
  if (column == 0) segment_max[slot] = max, segment_sum[slot] = sum;
#else
  o[batch * os.batch + head * os.head + row * os.token + column] = __bf16(output / sum);
#endif
#if LSE
  if (column == 0) lse[(batch * heads + head) * queries + row] = (max + __builtin_amdgcn_logf(sum)) / kLog2E;
#endif
}
#elif COMBINE
KERNEL combine(__bf16* o, const float* segment_output, const float* segment_max, const float* segment_sum, const int*) {
  const int row = __builtin_amdgcn_workgroup_id_x() * HEADS + __builtin_amdgcn_workgroup_id_y();
  const int column = __builtin_amdgcn_workitem_id_x();
  float max = kLowest, sum = 0, output = 0;
  for (int slot = row * SEGMENTS; slot < (row + 1) * SEGMENTS; ++slot) max = __builtin_fmaxf(max, segment_max[slot]);
  for (int slot = row * SEGMENTS; slot < (row + 1) * SEGMENTS; ++slot) {
    const float weight = __builtin_amdgcn_exp2f(segment_max[slot] - max);
    sum += weight * segment_sum[slot];
    output += weight * segment_output[slot * kColumns + column];
  }
  o[row * kColumns + column] = __bf16(output / sum);
}
#else
KERNEL idle(void*, void*, void*, long, float, int) {}
#endif
