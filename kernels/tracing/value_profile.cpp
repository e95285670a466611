#include "attest/kernels/tracing/value_profile.hpp"

#ifdef ATTEST_HAS_EXECUTOR
#include <algorithm>
#include <cstdlib>
#include <vector>

#include "attest/kernels/executor/observer.hpp"
#endif

namespace attest {

#ifdef ATTEST_HAS_EXECUTOR
namespace {

enum class Use : uint8_t { Unknown, None, Signed, Unsigned, Product };

Use use_of(const executor::Opcode& opcode) {
  const auto starts = [&](auto... prefixes) { return (opcode.name.starts_with(prefixes) || ...); };
  if (starts("s_mul_i32", "s_mulk_", "v_mul_lo_u32", "v_mul_u32_u24", "v_mul_i32_i24", "v_mad_u32_u24",
             "v_mad_i32_i24"))
    return Use::Product;
  if (!starts("s_cmp_", "s_cmpk_", "v_cmp_", "v_cmpx_", "s_min_", "s_max_")) return Use::None;
  return opcode.name.ends_with("_i32") ? Use::Signed : (opcode.name.ends_with("_u32") ? Use::Unsigned : Use::None);
}

void note(ComparedValues& values, int64_t difference, bool is_less) {
  if (values.relations == 0 || std::abs(difference) < std::abs(values.difference)) values.difference = difference;
  using enum ComparedValues::Relation;
  values.relations |= difference == 0 ? kEqual : (is_less ? kLess : kGreater);
}

}  // namespace

class ValueProfiler::Watcher : public executor::Observer {
 public:
  bool is_on = false;

  void before(executor::Wave& wave) override {
    if (!is_on) return;
    if (wave.program != program_) turn_to(*wave.program);
    const executor::Instruction& instruction = *wave.current;
    Site& site = sites_[&instruction - program_->instructions.data()];
    if (site.use == Use::Unknown) site = open(instruction);
    if (site.use == Use::None) return;
    const auto operand = [&](int position, int lane) {
      const executor::Operand& source = instruction.src[position];
      return source.is_vector() ? (*wave.rows(source))[lane] : wave.read32(source);
    };
    const bool is_uniform = !instruction.src[0].is_vector() && !instruction.src[1].is_vector();
    executor::for_each_lane(is_uniform ? 1 : wave.exec(),
                            [&](int lane) { add(site, operand(0, lane), operand(1, lane)); });
  }

  void writes(executor::Wave& /*wave*/, int /*lane*/, uint64_t /*address*/, uint32_t /*bytes*/) override {}

  ValueProfile take() {
    program_ = nullptr;
    std::erase_if(profile_, [](const auto& entry) { return entry.second.relations == 0; });
    return std::exchange(profile_, {});
  }

 private:
  struct Site {
    Use use = Use::Unknown;
    ComparedValues* values = nullptr;
    ComparedValues* wide_values = nullptr;  // of a product
  };

  void turn_to(const executor::Program& program) {
    program_ = &program;
    sites_.assign(program.instructions.size(), {});
  }

  Site open(const executor::Instruction& instruction) {
    const Use use = use_of(*instruction.opcode);
    if (use == Use::None) return {use};
    // Addresses are multiples of four, which leaves a number free for the second comparison.
    const uint64_t key = std::hash<std::string>()(program_->kernel.symbol) << 32 | instruction.address;
    return {use, &profile_[key], use == Use::Product ? &profile_[key + 1] : nullptr};
  }

  static void add(const Site& site, uint32_t a, uint32_t b) {
    const int64_t left = static_cast<int32_t>(a);
    const int64_t right = static_cast<int32_t>(b);
    if (site.use != Use::Product) {
      // A range is checked by subtracting its start and comparing without a sign, so the distance keeps its sign.
      return note(*site.values, left - right, site.use == Use::Signed ? left < right : a < b);
    }
    const int64_t size = std::abs(left * right);
    note(*site.values, size - (1 << 24), size < 1 << 24);
    note(*site.wide_values, size - INT32_MAX, size < INT32_MAX);
  }

  const executor::Program* program_ = nullptr;
  std::vector<Site> sites_;  // as its instructions
  ValueProfile profile_;
};

std::unique_ptr<Device> ValueProfiler::attach(const Device& device) { return device.observed_by(*watcher_); }
#else
class ValueProfiler::Watcher {
 public:
  bool is_on = false;
  ValueProfile take() { return {}; }
};

std::unique_ptr<Device> ValueProfiler::attach(const Device& /*device*/) { return nullptr; }
#endif

ValueProfiler::ValueProfiler() : watcher_(std::make_unique<Watcher>()) {}
ValueProfiler::~ValueProfiler() = default;

void ValueProfiler::start() {
  watcher_->take();
  watcher_->is_on = true;
}

ValueProfile ValueProfiler::stop() {
  watcher_->is_on = false;
  return watcher_->take();
}

}  // namespace attest
