#include "attest/fuzz/routing/record/record.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <atomic>
#include <set>

#include "attest/fuzz/generator/generator.hpp"
#include "attest/fuzz/routing/requests/parallel.hpp"
#include "attest/fuzz/runner/runner.hpp"
#include "attest/reference/support/error.hpp"

namespace attest::routing {
namespace {

// Each failure costs a restart and each hang a timeout, so a sweep stops asking after this many.
constexpr int kPatience = 30;
constexpr int kCostOfHang = 10;

// Routes a drawn case to each kernel that the engine declares and no request has reached. A draw may miss its aim,
// hence several rounds.
std::map<std::string, std::string> find_binaries(const Engine& engine, const std::vector<Answer>& answers) {
  constexpr int64_t kRounds = 3;
  std::map<std::string, std::string> binaries;
  if (engine.profiles().empty()) return binaries;
  const Generator generator(engine, {});
  std::set<std::string> declared;
  for (const KernelProfile& aim : generator.aims()) declared.insert(aim.name);
  for (const Answer& answer : answers) {
    for (const RoutedKernel& kernel : answer.kernels) {
      if (declared.contains(kernel.name)) binaries.try_emplace(kernel.name, kernel.hash);
    }
  }
  for (int64_t index = 0; index < kRounds * std::ssize(generator.aims()); ++index) {
    if (binaries.contains(generator.aim_of(index).name)) continue;
    const Answer answer = ask(engine, resolve(build_case(generator.draw(index).blueprint)));
    if (answer.kind == Answer::Kind::Failed) break;
    for (const RoutedKernel& kernel : answer.kernels) binaries.try_emplace(kernel.name, kernel.hash);
  }
  return binaries;
}

Sweep sweep(const Engine& engine, const std::string& arch, const RequestSpace& space, int threads) {
  Sweep made{arch, std::vector<Answer>(space.size())};
  std::atomic<int> patience = kPatience;
  for_each_index(space.size(), threads, [&](size_t request) {
    const auto problem = space.problem(request);
    if (!problem) return;
    if (!problem->spec.options.empty()) check_option_values(engine, problem->spec.options);
    Answer& answer = made.answers[request];
    if (patience <= 0) {
      answer = {.kind = Answer::Kind::Failed, .cause = std::string(kNotAsked), .detail = "the engine failed too often"};
      return;
    }
    answer = ask(engine, *problem);
    if (answer.kind == Answer::Kind::Failed) patience -= answer.cause == name_of(FaultKind::Hang) ? kCostOfHang : 1;
  });
  if (patience == kPatience) made.binaries = find_binaries(engine, made.answers);
  made.files = engine.unreached_files();
  return made;
}

const Sweep* find_sweep(const Record& record, const std::string& arch) {
  const auto matches = [&](const Sweep& each) { return each.arch == arch; };
  const auto found = std::find_if(record.sweeps.begin(), record.sweeps.end(), matches);
  return found != record.sweeps.end() ? &*found : nullptr;
}

bool same_launches(const Sweep& recorded, const Sweep& fresh) {
  const auto alike = [](const Answer& a, const Answer& b) {
    return classify(a, b) == Change::Unchanged || classify(a, b) == Change::NoHash || (!a.routed() && !b.routed());
  };
  const auto same_binary = [&](const auto& binary) {
    const auto found = fresh.binaries.find(binary.first);
    return found == fresh.binaries.end() || found->second == binary.second;
  };
  return std::equal(recorded.answers.begin(), recorded.answers.end(), fresh.answers.begin(), alike) &&
         std::all_of(recorded.binaries.begin(), recorded.binaries.end(), same_binary);
}

}  // namespace

int64_t Sweep::served() const { return std::ranges::count_if(answers, &Answer::routed); }

std::vector<std::string> Record::archs() const {
  std::vector<std::string> names;
  names.reserve(sweeps.size());
  for (const Sweep& each : sweeps) names.push_back(each.arch);
  return names;
}

void Record::select(const std::vector<std::string>& wanted, const std::string& source) {
  if (wanted == archs()) return;
  std::vector<Sweep> selected;
  for (const std::string& arch : wanted) {
    const Sweep* found = find_sweep(*this, arch);
    if (found == nullptr) {
      throw InputError(fmt::format("{}: has no routes for {}, only for {}; choose with --arch", source, arch,
                                   fmt::join(archs(), ",")));
    }
    selected.push_back(*found);
  }
  sweeps = std::move(selected);
}

Record record_routes(const std::string& name, const EngineSource& engines, const std::vector<std::string>& archs,
                     std::shared_ptr<const RequestSpace> space, int threads) {
  if (space->size() * archs.size() > kMaxRequests) {
    throw InputError(fmt::format("{} requests on {} architectures are over the limit of {} in all", space->size(),
                                 archs.size(), kMaxRequests));
  }
  Record record{name, std::move(space)};
  for (const std::string& arch : archs) record.sweeps.push_back(sweep(*engines(arch), arch, *record.space, threads));
  const auto is_invalid = [](const Answer& answer) { return answer.kind == Answer::Kind::Invalid; };
  const std::vector<Answer>& answers = record.sweeps.at(0).answers;
  if (std::all_of(answers.begin(), answers.end(), is_invalid)) {
    resolve(record.space->spec(0));  // throws, and names the rule
  }
  return record;
}

EngineSource recorded_engine(const Record& record, int threads) {
  return [&record, threads](const std::string& arch) {
    if (runs_foreign_code(record.engine)) {
      throw Unsupported("a record does not start its engine; name the engine itself on the command line");
    }
    std::shared_ptr<const Engine> engine = open_engine(record.engine, arch);
    if (!same_launches(*find_sweep(record, arch), sweep(*engine, arch, *record.space, threads))) {
      throw Unsupported(fmt::format("{} no longer gives the recorded answers", record.engine));
    }
    return engine;
  };
}

}  // namespace attest::routing
