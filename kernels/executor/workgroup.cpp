#include "attest/kernels/executor/workgroup.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "attest/kernels/executor/isa/indexing.hpp"
#include "attest/kernels/executor/observer.hpp"
#include "attest/kernels/executor/sanitizers/memory_races.hpp"
#include "attest/reference/support/random.hpp"

namespace attest::executor {
namespace {

// On the fair schedule no wave touches memory more than so many instructions ahead of the slowest.
constexpr uint32_t kFairLead = 8;
// Other waves cannot see arithmetic, so a wave may go on with it while its registers are in the host's cache.
constexpr uint32_t kUnseenSteps = 1024;
// An unfair turn lasts until the next barrier, unless the wave is spinning on another.
constexpr uint32_t kUnfairTurn = 1 << 14;
constexpr int kWorkitemIdBits = 10;
constexpr size_t kMaxLogged = 1 << 20;  // lanes and events, before a log is gone through

}  // namespace

void Workgroup::begin_launch(const Dispatch& dispatch, MemoryRaces* races) {
  dispatch_ = &dispatch;
  races_ = races;
  while (waves_.size() < static_cast<size_t>(dispatch.waves()))
    waves_.push_back(std::make_unique_for_overwrite<Wave>());
  observations_.clear();
  reported_.clear();
  blocks_run_.assign(dispatch.program->blocks + 1, 0);
  instructions_ = 0;
  lds_monitor_.begin_launch();
  garbage_watch_.begin_launch(*dispatch.program, dispatch.options->sanitize);
}

void Workgroup::fill_with_garbage(Wave& wave) const {
  const KernelInfo& kernel = dispatch_->program->kernel;
  const Probe& probe = *dispatch_->probe;
  for (int row = 0; row < kernel.vector_registers; ++row) wave.v[row].fill(probe.garbage(Probe::kFirstVector + row));
  for (int word = 0; word < kScalarRegisters; ++word) wave.s[word] = probe.garbage(Probe::kFirstScalar + word);
  wave.private_memory.assign((kernel.private_bytes + 3) / 4 * kLanes, probe.garbage(Probe::kPrivateMemory));
}

void Workgroup::start_lds() {
  constexpr uint32_t kCellWords = Probe::kLdsCellBytes / 4;
  lds_.resize(dispatch_->lds_bytes / 4);
  for (uint32_t cell = 0; cell < lds_.size() / kCellWords; ++cell) {
    std::fill_n(&lds_[cell * kCellWords], kCellWords, dispatch_->probe->garbage(Probe::kFirstLds + cell));
  }
  if (lds_monitor() != nullptr) lds_monitor_.reset(dispatch_->lds_bytes);
}

void Workgroup::start_wave(Wave& wave, int index) {
  const Program& program = *dispatch_->program;
  const KernelInfo& kernel = program.kernel;
  wave.reset_modes(kernel);
  wave.state = Wave::State::Running;
  wave.level = dispatch_->level;
  wave.arch = dispatch_->arch;
  wave.index = index;
  wave.current = wave.next = program.find(kernel.entry);
  wave.constants = program.constants.data();
  wave.program = &program;
  wave.group = this;
  wave.executed = 0;
  wave.waits.clear();

  fill_with_garbage(wave);
  std::copy(dispatch_->user_sgprs.begin(), dispatch_->user_sgprs.end(), wave.s.begin());
  int system_sgpr = kernel.first_system_sgpr;
  for (int axis = 0; axis < 3; ++axis) {
    if (kernel.wants_workgroup_id[axis]) wave.s[system_sgpr++] = id_[axis];
  }
  const uint32_t first = index * kLanes;
  const uint32_t lanes = std::min<uint32_t>(dispatch_->block_size - first, kLanes);
  wave.set_exec(kAllLanes >> (kLanes - lanes));

  const Dim3& block = dispatch_->launch->block;
  const uint32_t wanted = (1U << (kWorkitemIdBits * kernel.workitem_id_dimensions)) - 1;
  for (uint32_t lane = 0; lane < lanes; ++lane) {
    const uint32_t item = first + lane;
    const uint32_t line = item / block[0];
    wave.v[0][lane] =
        (item % block[0] | line % block[1] << kWorkitemIdBits | line / block[1] << 2 * kWorkitemIdBits) & wanted;
  }
}

uint64_t Workgroup::advance(Wave& wave, uint32_t steps, uint32_t unseen_steps) {
  if (wave.flushes_fp32 != running_->flushes_fp32) HostFloatMode::set(wave.flushes_fp32);
  running_ = &wave;
  uint8_t* const blocks_run = blocks_run_.data();
  const HostLevel level = wave.level;
  Observer* const observer = dispatch_->observer;
  const uint64_t before = wave.executed;
  const uint64_t seen_limit = before + steps;
  const uint64_t limit = seen_limit + unseen_steps;
  for (; wave.executed < limit && wave.state == Wave::State::Running; ++wave.executed) {
    if (wave.next->opcode->touches_memory() && wave.executed >= seen_limit) break;
    wave.current = wave.next++;
    const Instruction& instruction = with_indexed_registers(wave);
    blocks_run[instruction.block] = 1;
    wave.waits.clock += instruction.slots;
    if (wave.waits.may_conflict(instruction)) check_waits(wave, instruction);
    if (garbage_watch_.holds()) garbage_watch_.note_operands(wave);
    if (observer != nullptr) [[unlikely]]
      observer->before(wave);
    instruction.opcode->run[level](wave, instruction);
  }
  instructions_ += wave.executed - before;
  if (wave.executed > dispatch_->wave_budget) {
    throw Stop{Verdict::Fail, FaultKind::Hang,
               fmt::format("a wave is still running after its budget of {} instructions", dispatch_->wave_budget)};
  }
  // It runs on only so that its outputs can be judged, and what it read may have sent it round for ever.
  constexpr uint64_t kLeastAfterFault = 1 << 20;
  if (wave.faulted_at && wave.executed - *wave.faulted_at > std::max(kLeastAfterFault, dispatch_->wave_budget / 64)) {
    throw Stop{Verdict::Fail, FaultKind::OutOfBounds, "a wave is still running long after a bad access"};
  }
  return wave.executed - before;
}

void Workgroup::run_fairly_to_barrier() {
  std::array<uint64_t, kMaxWaves> clocks{};  // instructions since the last barrier
  for (;;) {
    Wave* slowest = nullptr;
    uint64_t next_clock = INT64_MAX;
    for (const auto& wave : waves()) {
      if (wave->state != Wave::State::Running) continue;
      if (slowest == nullptr || clocks[wave->index] < clocks[slowest->index]) {
        if (slowest != nullptr) next_clock = clocks[slowest->index];
        slowest = wave.get();
      } else {
        next_clock = std::min(next_clock, clocks[wave->index]);
      }
    }
    if (slowest == nullptr) return;
    uint64_t& clock = clocks[slowest->index];
    clock += advance(*slowest, std::min<uint64_t>(next_clock - clock + kFairLead, kUnfairTurn), kUnseenSteps);
  }
}

void Workgroup::run_unfairly_to_barrier() {
  const Schedule schedule = dispatch_->options->schedule;
  const int count = dispatch_->waves();
  const auto is_running = [](const auto& wave) { return wave->state == Wave::State::Running; };
  while (std::any_of(waves().begin(), waves().end(), is_running)) {
    for (int turn = 0; turn < count; ++turn) {
      int index = schedule == Schedule::Descending ? count - 1 - turn : turn;
      uint32_t steps = kUnfairTurn;
      if (schedule == Schedule::Shuffled) {
        const uint64_t bits = scramble(shuffle_state_ += kGoldenGamma);
        index = (bits >> 32) % count;
        steps = 1U << bits % 11;
      }
      advance(*waves_[index], steps, 0);
    }
  }
}

AccessLog* Workgroup::access_log() {
  if (races_ == nullptr) return nullptr;
  if (access_log_.lanes.size() + access_log_.events.size() > kMaxLogged) races_->drain(access_log_);
  return &access_log_;
}

void Workgroup::tell_monitors_of_barrier() {
  AccessLog::Barrier barrier;
  for (const auto& wave : waves()) {
    lds_monitor_.settle(*wave);
    barrier.waves[wave->index] = {wave->waits.vector_memory.issued(), wave->waits.vector_memory.finished()};
  }
  lds_monitor_.begin_phase();
  if (AccessLog* log = access_log()) log->events.emplace_back(barrier);
}

// As on hardware, a barrier waits only for the waves that have not ended.
bool Workgroup::release_barrier() {
  if (lds_monitor() != nullptr) tell_monitors_of_barrier();
  bool released = false;
  for (const auto& wave : waves()) {
    if (wave->state != Wave::State::AtBarrier) continue;
    wave->state = Wave::State::Running;
    wave->waits.barrier_at = wave->waits.clock;
    released = true;
  }
  return released;
}

bool Workgroup::run(const Dim3& id, uint64_t order) {
  id_ = id;
  order_ = order;
  shuffle_state_ = derive_seed(dispatch_->options->seed, order);
  start_lds();
  garbage_watch_.begin_workgroup(dispatch_->waves());
  for (int index = 0; index < dispatch_->waves(); ++index) start_wave(*waves_[index], index);
  running_ = waves_[0].get();
  access_log_ = {order, id};
  bool is_stopped = false;
  try {
    const HostFloatMode mode(running_->flushes_fp32);
    do {
      dispatch_->options->schedule == Schedule::Fair ? run_fairly_to_barrier() : run_unfairly_to_barrier();
    } while (release_barrier());
  } catch (Stop& stop) {
    report(*running_, stop.verdict, stop.kind, std::move(stop.message));
    is_stopped = true;
  }
  if (races_ != nullptr) races_->hand_in(std::move(access_log_));
  return !is_stopped;
}

bool Workgroup::is_tightest(const Wave& wave, Verdict verdict, FaultKind kind, Margin margin) {
  const uint64_t key =
      uint64_t{wave.current->address} << 16 | static_cast<uint64_t>(verdict) << 8 | static_cast<uint64_t>(kind);
  int64_t& least = reported_.try_emplace(key, INT64_MAX).first->second;
  if (margin.slots >= least) return false;
  least = margin.slots;
  return true;
}

void Workgroup::report(const Wave& wave, Verdict verdict, FaultKind kind, const std::string& message, Margin margin,
                       uint32_t other_address) {
  report(wave, verdict, kind,
         fmt::format("{}; the margin is {} since {:#x}: {}", message, margin.describe(), other_address,
                     dispatch_->code->disassemble(other_address)));
  observations_.back().diagnostic.other_address = other_address;
  observations_.back().diagnostic.margin = margin.slots;
}

void Workgroup::report(const Wave& wave, Verdict verdict, FaultKind kind, std::string message,
                       std::optional<uint64_t> address) {
  Diagnostic diagnostic{.verdict = verdict,
                        .kind = kind,
                        .message = std::move(message),
                        .kernel = dispatch_->launch->code->name,
                        .address = wave.current->address,
                        .instruction = dispatch_->code->disassemble(wave.current->address),
                        .workgroup = id_,
                        .wave = wave.index};
  const Region* region = address ? dispatch_->space->near(*address) : nullptr;
  if (region != nullptr && region->binding != nullptr) {
    diagnostic.buffer = region->binding->id;
    diagnostic.byte_offset = static_cast<int64_t>(*address - region->base);
  }
  observations_.push_back({order_, std::move(diagnostic)});
}

}  // namespace attest::executor
