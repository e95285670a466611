// Plain attention in fp32 with one thread for each query, and a planted fault. See ../guides/read-a-finding.md.
#define DEVICE __attribute__((device, always_inline)) inline

constexpr int kDim = 16;
constexpr int kBlock = 64;

DEVICE float dot(const float* a, const float* b) {
  float sum = 0;
  for (int x = 0; x < kDim; ++x) sum += a[x] * b[x];
  return sum;
}

DEVICE void store_row(float* row, const float* values, float total) {
  for (int x = 0; x < kDim; ++x) row[x] = values[x] / total;
}

extern "C" __attribute__((global)) void attention(const float* q, const float* k, const float* v, float* o, int queries,
                                                  int keys, float scale) {
  const int head = __builtin_amdgcn_workgroup_id_y();
  const int query = __builtin_amdgcn_workgroup_id_x() * kBlock + __builtin_amdgcn_workitem_id_x();
  if (query >= queries) return;
  const int row = head * queries + query;

  float values[kDim] = {};
  float total = 1;  // the fault: a sum starts at 0
  for (int key = head * keys; key < (head + 1) * keys; ++key) {
    const float weight = __builtin_exp2f(1.442695F * scale * dot(q + row * kDim, k + key * kDim));
    total += weight;
    for (int x = 0; x < kDim; ++x) values[x] += weight * v[key * kDim + x];
  }
  store_row(o + row * kDim, values, total);
}
