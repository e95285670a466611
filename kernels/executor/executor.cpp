#include "attest/kernels/executor/executor.hpp"

#include <algorithm>
#include <atomic>
#include <numeric>
#include <tuple>

#include "attest/kernels/executor/sanitizers/dependence.hpp"
#include "attest/kernels/executor/sanitizers/memory_races.hpp"
#include "attest/kernels/executor/wait_states/diagnosis.hpp"
#include "attest/kernels/executor/workgroup.hpp"
#include "attest/reference/layout.hpp"
#include "attest/reference/support/parallel.hpp"
#include "attest/reference/support/random.hpp"

namespace attest::executor {
namespace {

constexpr uint64_t kNever = UINT64_MAX;

// A wave of a tiled kernel runs well under one instruction for each byte of one batch, and one of a naive kernel a few.
uint64_t default_wave_budget(std::span<const Binding> bindings) {
  constexpr double kFloor = 1 << 18;
  constexpr double kPerByte = 16;
  constexpr double kNarrowestRow = 16;  // bytes; a kernel pays for a whole tile, however few columns there are
  constexpr double kLargestPlainBuffer = 1 << 20;
  constexpr double kAllPlainBuffers = 64 << 20;
  double bytes = 0;
  double plain_bytes = 0;
  for (const Binding& binding : bindings) {
    if (const Layout* layout = binding.layout) {
      const double row = std::max(static_cast<double>(size_of(layout->type)) * layout->shape[3], kNarrowestRow);
      bytes += row * layout->shape[1] * layout->shape[2];
    } else {
      plain_bytes += std::min<double>(binding.bytes->size(), kLargestPlainBuffer);
    }
  }
  return static_cast<uint64_t>(std::min(kFloor + kPerByte * (bytes + std::min(plain_bytes, kAllPlainBuffers)), 0x1p62));
}

// The workgroups of a launch, in the order of the schedule.
class WorkgroupOrder {
 public:
  WorkgroupOrder(const Launch& launch, const RunOptions& options) : grid_(launch.grid) {
    for (const Dim3& id : launch.workgroups) {
      if (id[0] < grid_[0] && id[1] < grid_[1] && id[2] < grid_[2]) sample_.push_back(id);
    }
    std::sort(sample_.begin(), sample_.end(),
              [](const Dim3& a, const Dim3& b) { return std::tie(a[2], a[1], a[0]) < std::tie(b[2], b[1], b[0]); });
    sample_.erase(std::unique(sample_.begin(), sample_.end()), sample_.end());
    count_ = launch.workgroups.empty() ? uint64_t{grid_[0]} * grid_[1] * grid_[2] : sample_.size();
    if (count_ < 2) return;
    if (options.schedule == Schedule::Descending) first_ = step_ = count_ - 1;
    if (options.schedule == Schedule::Shuffled) {
      Random random(options.seed);
      first_ = random.bits() % count_;
      do {
        step_ = random.bits() % count_;
      } while (std::gcd(step_, count_) != 1);
    }
  }

  uint64_t count() const { return count_; }

  Dim3 operator[](uint64_t order) const {
    const auto index = static_cast<uint64_t>((first_ + static_cast<__uint128_t>(order) * step_) % count_);
    if (!sample_.empty()) return sample_[index];
    const uint64_t line = index / grid_[0];
    return {static_cast<uint32_t>(index % grid_[0]), static_cast<uint32_t>(line % grid_[1]),
            static_cast<uint32_t>(line / grid_[1])};
  }

 private:
  Dim3 grid_;
  std::vector<Dim3> sample_;
  uint64_t count_ = 0;
  uint64_t first_ = 0;
  uint64_t step_ = 1;
};

// Returns the order of the first workgroup that stopped the launch, or kNever.
uint64_t run_workgroups(std::span<Workgroup> workers, const WorkgroupOrder& workgroups, MemoryRaces* races) {
  std::atomic<uint64_t> next = 0;
  std::atomic<uint64_t> stopped = kNever;
  const auto work = [&](Workgroup& worker) {
    for (uint64_t order = next++; order < workgroups.count() && order < stopped; order = next++) {
      if (worker.run(workgroups[order], order)) continue;
      uint64_t first = stopped;
      while (order < first && !stopped.compare_exchange_weak(first, order)) {
      }
    }
  };
  const auto give_up = [&] {
    stopped = 0;
    if (races != nullptr) races->abandon();
  };
  run_team(static_cast<int>(workers.size()), [&](int member) { work(workers[member]); }, give_up);
  return stopped;
}

// Keeps what one thread would have seen, up to the stop.
void collect_diagnostics(std::span<Workgroup> workers, MemoryRaces* races, uint64_t stopped,
                         std::vector<Diagnostic>& diagnostics) {
  std::vector<Observation> all;
  const auto take = [&](std::vector<Observation>& observations) {
    for (Observation& observation : observations) {
      if (observation.order <= stopped) all.push_back(std::move(observation));
    }
  };
  if (races != nullptr) take(races->observations());
  for (Workgroup& worker : workers) take(worker.observations());
  std::ranges::move(distil(std::move(all)), std::back_inserter(diagnostics));
}

void collect_counts(std::span<const Workgroup> workers, const Dispatch& dispatch, RunReport& report) {
  std::vector<bool>& coverage = report.coverage[dispatch.launch->code->name];
  coverage.resize(std::max<size_t>(coverage.size(), dispatch.code->blocks));
  for (const Workgroup& worker : workers) {
    report.instructions += worker.instructions();
    const std::optional<uint32_t> first = dispatch.program->first_block;
    for (uint32_t block = 0; first && block < dispatch.program->blocks; ++block) {
      if (worker.blocks_run()[block] != 0) coverage[*first + block] = true;
    }
  }
}

// Those between instructions that both ran. Every wave that takes that path has the fault, so none is named.
void report_wait_states(std::span<const Workgroup> workers, const Dispatch& dispatch,
                        std::vector<Diagnostic>& diagnostics) {
  const Program& program = *dispatch.program;
  const auto has_run = [&](uint32_t position) {
    return std::ranges::any_of(workers, [&](const Workgroup& worker) {
      return worker.blocks_run()[program.instructions[position].block] != 0;
    });
  };
  for (const WaitStateFault& fault : program.wait_state_faults) {
    if (has_run(fault.first) && has_run(fault.second))
      diagnostics.push_back(diagnose(fault, program, *dispatch.code, dispatch.launch->code->name));
  }
}

class Executor : public Device {
 public:
  explicit Executor(const ExecutorSettings& settings) : settings_(settings) {}

  std::string name() const override { return "cpu"; }

  std::unique_ptr<Device> observed_by(Observer& observer) const override {
    ExecutorSettings settings = settings_;
    settings.observer = &observer;
    return open_executor(settings);
  }

  RunReport run(std::span<const Binding> bindings, std::span<const Launch> launches,
                const RunOptions& options) override {
    const auto launch_all = [&](std::span<const Binding> given, const Launcher& launcher) {
      launcher(given, launches);
    };
    RunReport report = run_host_code(bindings, launch_all, options);
    // A stray read may begin outside the buffer that another wave writes, and then the race check does not see it.
    const auto is_stray = [](const Diagnostic& found) { return found.kind == FaultKind::OutOfBounds; };
    report.is_order_free =
        options.sanitize && facts_.is_order_free && std::ranges::none_of(report.diagnostics, is_stray);
    return report;
  }

  RunReport run_host_code(std::span<const Binding> bindings, const HostCode& host_code,
                          const RunOptions& options) override {
    RunReport report;
    if (!options.sanitize) {
      run_once(bindings, host_code, options, {}, report);
      return report;
    }
    RunOptions steady = options;
    const DependenceCheck check(bindings, [&](std::span<const Binding> copies, const Probe& probe) {
      RunOptions varied = steady;
      varied.sanitize = probe.spoils_early_reads;
      if (probe.reverses_order)
        varied.schedule = options.schedule == Schedule::Descending ? Schedule::Ascending : Schedule::Descending;
      RunReport result;
      run_once(copies, host_code, varied, probe, result);
      return result;
    });
    facts_ = {};
    bool is_whole = run_once(bindings, host_code, steady, {}, report);
    // On several threads, workgroups that race give other outputs each time, and no two runs could be compared.
    if (steady.threads > 1 && std::ranges::any_of(report.diagnostics, is_memory_race)) {
      steady.threads = 1;
      check.restore_buffers();
      report = {};
      is_whole = run_once(bindings, host_code, steady, {}, report);
    }
    if (is_whole) check.judge(report.diagnostics, facts_);
    facts_.is_order_free = facts_.is_order_free && is_whole;
    return report;
  }

 private:
  // These three return false if a launch was refused or stopped.
  bool run_once(std::span<const Binding> bindings, const HostCode& host_code, const RunOptions& options,
                const Probe& probe, RunReport& report) {
    bool is_whole = true;
    host_code(bindings, [&](std::span<const Binding> given, std::span<const Launch> launches) {
      return is_whole = is_whole && run_launches(given, launches, options, probe, report);
    });
    return is_whole;
  }

  bool run_launches(std::span<const Binding> bindings, std::span<const Launch> launches, const RunOptions& options,
                    const Probe& probe, RunReport& report) {
    if (bindings.size() > AddressSpace::kMaxBindings) {
      report.diagnostics.push_back(
          {.verdict = Verdict::Unjudged,
           .message = "the executor maps at most " + std::to_string(AddressSpace::kMaxBindings) + " buffers"});
      return false;
    }
    AddressSpace space(bindings, options.placement, options.seed);
    for (const Binding& binding : bindings) binding.store_pointers([&](BufferId id) { return space.find(id)->base; });
    const uint64_t budget =
        settings_.wave_budget.value_or(std::max(default_wave_budget(bindings), options.least_wave_budget));
    for (const Launch& launch : launches) {
      Dispatch dispatch{.launch = &launch,
                        .options = &options,
                        .probe = &probe,
                        .arch = settings_.arch,
                        .level = settings_.level,
                        .wave_budget = budget,
                        .exact_mfma = settings_.exact_mfma,
                        .observer = settings_.observer};
      try {
        prepare_dispatch(dispatch, space);
      } catch (Stop& stop) {
        report.diagnostics.push_back({stop.verdict, stop.kind, std::move(stop.message), launch.code->name});
        return false;
      }
      if (!run_dispatch(dispatch, report)) return false;
    }
    return true;
  }

  bool run_dispatch(const Dispatch& dispatch, RunReport& report) {
    const WorkgroupOrder workgroups(*dispatch.launch, *dispatch.options);
    // One thread applies atomics in one order, and follows an unfair schedule exactly.
    const bool serial = dispatch.program->has_global_atomics || dispatch.options->schedule != Schedule::Fair ||
                        dispatch.observer != nullptr;
    const uint64_t wanted = serial ? 1 : std::max(dispatch.options->threads, 1);
    const size_t threads = std::clamp<uint64_t>(workgroups.count(), 1, wanted);
    if (workers_.size() < threads) workers_.resize(threads);
    const std::span<Workgroup> workers(workers_.data(), threads);
    const auto races = dispatch.options->sanitize && !dispatch.probe->spoils_early_reads
                           ? std::make_unique<MemoryRaces>(dispatch)
                           : nullptr;
    for (Workgroup& worker : workers) worker.begin_launch(dispatch, races.get());

    const uint64_t stopped = run_workgroups(workers, workgroups, races.get());
    collect_diagnostics(workers, races.get(), stopped, report.diagnostics);
    if (races) note_facts(workers, *races);
    // How far other threads got before a stop is a matter of timing.
    if (stopped != kNever) return false;
    collect_counts(workers, dispatch, report);
    report_wait_states(workers, dispatch, report.diagnostics);
    return true;
  }

  void note_facts(std::span<Workgroup> workers, const MemoryRaces& races) {
    facts_.has_float_sums |= races.has_float_sums();
    facts_.is_order_free &= races.is_order_free();
    for (Workgroup& worker : workers) {
      facts_.uses_no_garbage &= worker.garbage_watch().holds();
      facts_.is_order_free &= worker.lds_monitor()->is_order_free();
    }
  }

  ExecutorSettings settings_;
  std::vector<Workgroup> workers_;
  RunFacts facts_;  // of the sanitized run
};

}  // namespace

std::unique_ptr<Device> open_executor(const ExecutorSettings& settings) { return std::make_unique<Executor>(settings); }

}  // namespace attest::executor
