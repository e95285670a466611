#include "oracles/kernel_model.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

namespace attest::test {
namespace {

using Floats = std::vector<float>;
using Rows = std::vector<Floats>;
constexpr float kLog2e = std::numbers::log2e_v<float>;

Rows transposed(const Rows& rows, int64_t columns) {
  Rows result(columns, Floats(rows.size()));
  for (size_t row = 0; row < rows.size(); ++row) {
    for (int64_t column = 0; column < columns; ++column) result[column][row] = rows[row][column];
  }
  return result;
}

// What both directions do for one head.
class HeadModel {
 protected:
  HeadModel(const KernelStyle& style, Prepared& run, int64_t batch, int64_t head)
      : style_(style),
        run_(run),
        problem_(run.problem),
        batch_(batch),
        head_(head),
        k_head_(problem_.k_head_of(head)),
        v_head_(problem_.v_head_of(head)),
        queries_(problem_.queries[batch]),
        keys_(problem_.keys[batch]),
        q_(load(Port::Q, head, queries_)),
        k_(load(Port::K, k_head_, keys_)),
        v_(load(Port::V, v_head_, keys_)) {}

  Rows load(Port port, int64_t head, int64_t count) const {
    const Layout& layout = problem_.layout(port);
    std::vector<double> values(layout.shape[3]);
    Rows rows;
    for (int64_t row = 0; row < count; ++row) {
      read_row(layout, run_.data.at(layout.uid), batch_, head, row, values);
      if (is_descaled_on_loading(port)) apply_descales(problem_, run_.data, port, {batch_, head, row, 0}, values);
      rows.emplace_back(values.begin(), values.end());
    }
    return rows;
  }

  bool scales_tiles() const { return style_.numerics.weight_scale == WeightScale::Tile; }
  bool is_descaled_on_loading(Port port) const {
    return port <= Port::V && problem_.has_block_descale(port) && !(port == Port::V && scales_tiles());
  }
  float descale(Port operand, int64_t head, int64_t row = 0) const {
    if (is_descaled_on_loading(operand)) return 1;
    return static_cast<float>(read_descale(problem_, run_.data, operand, {batch_, head, row, 0}));
  }

  // Scales the largest to the top of the type's range, rounds, and scales back.
  void quantise(DataType type, Floats& values) const {
    float largest = 0;
    for (const float value : values) largest = std::max(largest, std::abs(value));
    if (!std::isnormal(largest * 0x1p-20F)) return values.assign(values.size(), 0);
    const float factor = static_cast<float>(style_.numerics.top_of(type)) / largest;
    const bool truncates = style_.numerics.rounding == Rounding::TowardZero;
    for (float& value : values) {
      const double scaled = value * factor;
      value = static_cast<float>(is_float(type) ? round_to(type, scaled)
                                 : truncates    ? std::trunc(scaled)
                                                : std::rint(scaled));
      value /= factor;
    }
  }

  float input(Port port, float otherwise, const Index4& at = {}) const {
    return problem_.has(port) ? static_cast<float>(run_.get(port, at)) : otherwise;
  }
  float flushed(float value) const {
    return style_.numerics.flushes_subnormals && !std::isnormal(value) && std::isfinite(value) ? 0 : value;
  }
  float narrow(DataType type, float value) const {
    return static_cast<float>(round_to(type, flushed(value), style_.numerics.rounding));
  }
  void store(Port port, const Index4& at, float value) const {
    if (!problem_.has(port)) return;
    const bool is_fp8_output = is_fp8(problem_.layout(port).type);
    run_.set(port, at, flushed(value), is_fp8_output ? Rounding::NearestEven : style_.numerics.rounding);
  }
  // Hardware exponentials flush.
  static float power_of_two(float exponent) { return exponent < -126 ? 0 : std::exp2(exponent); }

  // Off by as much as the route declares, in a sawtooth like that of a linear approximation.
  float weight_of(float exponent) const {
    const auto error = static_cast<float>(style_.numerics.exp_error);
    return power_of_two(error > 0 && std::isfinite(exponent)
                            ? exponent + error * kLog2e * (2 * (exponent - std::floor(exponent)) - 1)
                            : exponent);
  }

  float add_products(float sum, const float* a, const float* b, int64_t count) const {
    for (int64_t first = 0; first < count; first += style_.products_per_rounding) {
      double exact = sum;
      for (int64_t at = first; at < std::min(count, first + style_.products_per_rounding); ++at)
        exact += 1.0 * a[at] * b[at];
      sum = static_cast<float>(exact);
      if (style_.truncating_sums && std::abs(sum) > std::abs(exact)) sum = std::nextafter(sum, 0.0F);
      sum = flushed(sum);
    }
    return sum;
  }
  float dot(const Floats& a, const Floats& b) const { return add_products(0, a.data(), b.data(), std::ssize(a)); }

  // A score in base 2 is logit * factor; plain kernels leave the scale to that last multiplication.
  struct Logits {
    Floats logits;
    Floats tanh;
    float factor;
  };

  Logits logits_of(int64_t query) const {
    const Attributes& attributes = problem_.attributes();
    float scale = static_cast<float>(problem_.scale) * descale(Port::Q, head_) * descale(Port::K, k_head_);
    Floats q = q_[query];
    if (const auto type = style_.numerics.quantised_query) quantise(*type, q);
    if (const auto type = style_.numerics.scaled_query) {
      for (float& element : q) element = narrow(*type, element * scale);
      scale = 1;
    }
    const std::optional<DataType> narrow_scores = style_.numerics.scores;
    const auto kept = [&](float score) { return narrow_scores ? narrow(*narrow_scores, score) : score; };
    const bool plain =
        scale > 0 && !attributes.softcap && !attributes.alibi_mask && !problem_.has(Port::Bias) && !narrow_scores;
    const KeyRange gap = problem_.band.gap(query, queries_, keys_);
    Logits row{Floats(keys_, -INFINITY), Floats(keys_), plain ? scale * kLog2e : kLog2e};
    const KeyRange band = problem_.visible_keys(batch_, query);
    for (int64_t key = band.begin; key < std::min(band.end, keys_ - (style_.drops_last_key ? 1 : 0)); ++key) {
      const auto kept_tiles = static_cast<int>(input(Port::BlockMask, 255, {batch_, head_, query / 128, key / 1024}));
      if ((kept_tiles >> (key / 128 % 8) & 1) == 0 || (gap.begin <= key && key < gap.end)) continue;
      float logit = kept(kept(dot(q, k_[key])) * (plain ? 1 : scale));
      if (attributes.softcap) logit = *attributes.softcap * (row.tanh[key] = std::tanh(logit / *attributes.softcap));
      logit += input(Port::Bias, 0, {batch_, head_, query, key});
      if (attributes.alibi_mask) logit += alibi_slope() * static_cast<float>(key - query);
      row.logits[key] = kept(logit);
    }
    return row;
  }

  float alibi_slope() const {
    const auto n = static_cast<float>(std::bit_floor(static_cast<uint64_t>(problem_.q_heads)));
    const auto h = static_cast<float>(head_);
    return std::exp2(h < n ? -8 * (h + 1) / n : -4 * (2 * (h - n) + 1) / n);
  }

  const KernelStyle& style_;
  Prepared& run_;
  const Problem& problem_;
  int64_t batch_, head_, k_head_, v_head_, queries_, keys_;
  Rows q_, k_, v_;
};

struct Amax {
  float of_e = 0;
  float of_o = 0;
};

class ForwardModel : HeadModel {
 public:
  ForwardModel(const KernelStyle& style, Prepared& run, int64_t batch, int64_t head, Amax& amax)
      : HeadModel(style, run, batch, head), columns_(transposed(v_, problem_.v_dim)), amax_(amax) {}

  void run() {
    for (int64_t query = 0; query < queries_; ++query) run_row(query);
  }

 private:
  struct State {
    float max;  // in base 2, and possibly behind
    float sum;
    Floats o;
  };

  void add_tile(int64_t query, const Logits& row, int64_t first, State& state) const {
    const int64_t count = std::min(style_.key_tile, keys_ - first);
    const float tile_max = *std::max_element(&row.logits[first], &row.logits[first] + count) * row.factor;
    if (tile_max == -INFINITY) return;
    if (tile_max > state.max + style_.lazy_margin) {
      const float rescale = power_of_two(state.max - tile_max);
      state.max = tile_max;
      state.sum *= rescale;
      for (float& o : state.o) o = flushed(o * rescale);
    }
    const float scale_s = input(Port::ScaleS, 1);
    Floats weights(count);
    for (int64_t at = 0; at < count; ++at) {
      const float e = weight_of(std::fma(row.logits[first + at], row.factor, -state.max));
      const float rounded =
          scales_tiles() ? e * descale(Port::V, v_head_, first + at) : narrow(style_.numerics.weights, e * scale_s);
      state.sum += style_.rounded_denominator && !problem_.has(Port::ScaleS) ? rounded : e;
      weights[at] = rounded * input(Port::DropoutMask, 1, {batch_, head_, query, first + at});
    }
    if (scales_tiles()) quantise(style_.numerics.weights, weights);
    for (size_t x = 0; x < state.o.size(); ++x) {
      state.o[x] = add_products(state.o[x], weights.data(), &columns_[x][first], count);
      if (style_.narrow_accumulator) state.o[x] = narrow(problem_.layout(Port::Q).type, state.o[x]);
    }
  }

  // A part's O is normalised, descaled and rounded, and the parts are then weighed by their sums.
  void merge(State part, State& whole) const {
    if (part.sum == 0) return;
    const float max = std::max(part.max, whole.max);
    const float kept = power_of_two(whole.max - max);
    const float weight = part.sum * power_of_two(part.max - max);
    const float gain = value_gain();
    for (size_t x = 0; x < part.o.size(); ++x) {
      whole.o[x] = whole.o[x] * kept + weight * narrow(*style_.numerics.partial_o, part.o[x] / part.sum * gain) / gain;
    }
    whole.sum = whole.sum * kept + weight;
    whole.max = max;
  }

  float value_gain() const {
    return input(Port::DropoutScale, 1) * input(Port::DescaleS, 1) * (scales_tiles() ? 1 : descale(Port::V, v_head_));
  }

  void run_row(int64_t query) {
    const Logits row = logits_of(query);
    const float sink = input(Port::Sink, -INFINITY, {0, head_, 0, 0}) * kLog2e;
    State state{sink, sink == -INFINITY ? 0.0F : 1.0F, Floats(problem_.v_dim)};
    const int64_t tiles = (keys_ + style_.key_tile - 1) / style_.key_tile;
    for (int64_t tile = 0; tile < tiles; ++tile) {
      const int64_t first = (style_.last_tile_first ? tiles - 1 - tile : tile) * style_.key_tile;
      if (style_.numerics.partial_o) {
        State part{-INFINITY, 0, Floats(problem_.v_dim)};
        add_tile(query, row, first, part);
        merge(std::move(part), state);
      } else {
        add_tile(query, row, first, state);
      }
    }
    if (state.sum == 0) return;

    const float factor = style_.gain * value_gain() / state.sum;
    for (int64_t x = 0; x < problem_.v_dim; ++x) {
      amax_.of_o = std::max(amax_.of_o, std::abs(state.o[x] * factor));
      store(Port::O, {batch_, head_, query, x}, state.o[x] * factor * input(Port::ScaleO, 1));
    }
    const float top = keys_ == 0 ? -INFINITY : *std::max_element(row.logits.begin(), row.logits.end()) * row.factor;
    const float max = std::max(top, sink);
    amax_.of_e = std::max(amax_.of_e, power_of_two(top - max));
    store(Port::Stats, {batch_, head_, query, 0}, (state.max + std::log2(state.sum)) / kLog2e);
    store(Port::Max, {batch_, head_, query, 0}, max / kLog2e);
    store(Port::SumExp, {batch_, head_, query, 0}, state.sum * power_of_two(state.max - max));
  }

  Rows columns_;
  Amax& amax_;
};

using Sums = std::map<std::pair<Port, Index4>, float>;

class BackwardModel : HeadModel {
 public:
  BackwardModel(const KernelStyle& style, Prepared& run, int64_t batch, int64_t head, Sums& sums)
      : HeadModel(style, run, batch, head),
        do_(load(Port::DO, head, queries_)),
        o_(load(Port::O, head, queries_)),
        p_(queries_, Floats(keys_)),
        ds_(queries_, Floats(keys_)),
        early_scale_(style.scales_before_rounding ? static_cast<float>(problem_.scale) : 1),
        late_scale_(style.scales_before_rounding ? 1 : static_cast<float>(problem_.scale)),
        sums_(sums) {}

  void run() {
    for (int64_t query = 0; query < queries_; ++query) weigh_row(query);
    add_key_gradient(Port::DV, v_head_, p_, do_, 1);
    add_key_gradient(Port::DK, k_head_, ds_, q_, late_scale_);
    const Rows columns = transposed(k_, problem_.qk_dim);
    const DataType partial = style_.numerics.partial_dq.value_or(DataType::Float);
    const int64_t tile = std::max<int64_t>(style_.key_tile, 64);
    for (int64_t query = 0; query < queries_; ++query) {
      for (int64_t x = 0; x < problem_.qk_dim; ++x) {
        float dq = 0;
        for (int64_t first = 0; first < keys_; first += tile) {
          const float part = add_products(0, &ds_[query][first], &columns[x][first], std::min(tile, keys_ - first));
          dq = narrow(partial, dq + narrow(partial, part * late_scale_));
        }
        store(Port::DQ, {batch_, head_, query, x}, dq * style_.gain);
      }
    }
  }

 private:
  void add(Port port, Index4 at, float value) {
    if (!problem_.has(port)) return;
    for (size_t axis = 0; axis < 4; ++axis) at[axis] = problem_.layout(port).shape[axis] == 1 ? 0 : at[axis];
    sums_[{port, at}] += value;
  }

  void weigh_row(int64_t query) {
    const float stats = input(Port::Stats, 0, {batch_, head_, query, 0});
    if (std::isinf(stats)) return;
    const Logits row = logits_of(query);
    const float r = input(Port::DropoutScale, 1);
    const float do_dot_o = dot(do_[query], o_[query]);
    const float e = do_dot_o * input(Port::DropoutScaleInv, 1);
    add(Port::DSink, {0, head_, 0, 0}, -std::exp(input(Port::Sink, 0, {0, head_, 0, 0}) - stats) * do_dot_o);
    for (int64_t key = 0; key < keys_; ++key) {
      if (row.logits[key] == -INFINITY) continue;
      const float kept = input(Port::DropoutMask, 1, {batch_, head_, query, key});
      const float p = power_of_two(std::fma(row.logits[key], row.factor, -stats * kLog2e));
      const float used = style_.rounded_denominator ? narrow(style_.numerics.weights, p) : p;
      const float ds = r * used * (kept * dot(do_[query], v_[key]) - e);
      add(Port::DBias, {batch_, head_, query, key}, ds);
      p_[query][key] = narrow(style_.numerics.weights, p * kept * r);
      ds_[query][key] = narrow(style_.numerics.weights, ds * (1 - row.tanh[key] * row.tanh[key]) * early_scale_);
    }
  }

  float sum_over_queries(const Floats& weights, const Floats& column, float scale) const {
    constexpr int64_t kTile = 32;
    const std::optional<DataType> type = style_.numerics.running_dkv;
    if (!type) return dot(weights, column) * scale;
    float sum = 0;
    for (int64_t first = 0; first < queries_; first += kTile) {
      sum = narrow(*type,
                   sum + scale * add_products(0, &weights[first], &column[first], std::min(kTile, queries_ - first)));
    }
    return sum;
  }

  void add_key_gradient(Port port, int64_t head, const Rows& weights, const Rows& operand, float scale) {
    const Rows by_key = transposed(weights, keys_);
    const Rows columns = transposed(operand, problem_.layout(port).shape[3]);
    const DataType partial = style_.numerics.partial_dkv.value_or(DataType::Float);
    for (int64_t key = 0; key < keys_; ++key) {
      for (int64_t x = 0; x < std::ssize(columns); ++x) {
        add(port, {batch_, head, key, x},
            narrow(partial, sum_over_queries(by_key[key], columns[x], scale) * style_.gain));
      }
    }
  }

  Rows do_, o_, p_, ds_;
  float early_scale_, late_scale_;
  Sums& sums_;
};

}  // namespace

KernelStyle random_style(Random& random, DataType input) {
  KernelStyle style{.numerics = {.weights = random.chance(0.1) ? DataType::Float : input},
                    .key_tile = random.pick({16, 32, 64, 128, 256}),
                    .products_per_rounding = random.pick({1, 8, 8, 16}),
                    .last_tile_first = random.chance(0.3),
                    .rounded_denominator = random.chance(0.5),
                    .scales_before_rounding = random.chance(0.5)};
  style.truncating_sums = style.products_per_rounding > 1 && random.chance(0.3);
  style.numerics.flushes_subnormals = random.chance(0.5);
  if (is_fp8(input)) {
    style.numerics.weights = input;
    return style;
  }
  style.lazy_margin = random.pick({0.0F, 0.0F, 8.0F});
  if (input == DataType::Float) return style;
  style.numerics.rounding = random.pick({Rounding::NearestEven, Rounding::NearestAway, Rounding::TowardZero});
  if (random.chance(0.1)) style.numerics.scaled_query = input;
  if (random.chance(0.3)) style.numerics.partial_dq = input;
  if (random.chance(0.3)) style.numerics.partial_dkv = input;
  if (random.chance(0.2)) style.numerics.partial_o = input;
  if (random.chance(0.2)) style.numerics.running_dkv = input;
  return style;
}

void run_model(const KernelStyle& style, Prepared& prepared) {
  const Problem& problem = prepared.problem;
  Expected blank = blank_expected(problem);
  for (auto& [port, tensor] : blank.outputs) {
    if (port == Port::Stats || port == Port::Max) std::ranges::fill(tensor.values, -INFINITY);
  }
  prepared.store(blank);

  Amax amax;
  Sums sums;
  for (int64_t batch = 0; batch < problem.batches; ++batch) {
    for (int64_t head = 0; head < problem.q_heads; ++head) {
      if (problem.is_backward()) {
        BackwardModel(style, prepared, batch, head, sums).run();
      } else {
        ForwardModel(style, prepared, batch, head, amax).run();
      }
    }
  }
  for (const auto& [element, sum] : sums) prepared.set(element.first, element.second, sum, style.numerics.rounding);
  if (problem.has(Port::AmaxS)) prepared.set(Port::AmaxS, {}, amax.of_e);
  if (problem.has(Port::AmaxO)) prepared.set(Port::AmaxO, {}, amax.of_o);
}

}  // namespace attest::test
