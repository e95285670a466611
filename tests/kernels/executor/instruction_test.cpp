#include <fmt/format.h>

#include <bit>
#include <set>

#include "attest/reference/support/random.hpp"
#include "kernels/executor/bench.hpp"
#include "kernels/executor/instruction_cases.hpp"

namespace attest::executor {
namespace {

constexpr const char* kPrologue = R"(
  .irp n,0,1,2,3,4,5,6,7; v_mov_b32 v\n, 0x11111111; .endr
  .irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15; s_mov_b32 s\n, 0x11111111; .endr
  s_mov_b64 vcc, 0; s_cmp_eq_u32 0, 1
)";

// Each lane stores v0 to v7, then v44, whose lanes hold s0 to s15, VCC, EXEC and SCC.
constexpr int kDumpStride = 48;
constexpr const char* kEpilogue = R"(
  s_waitcnt 0; s_mov_b64 s[16:17], vcc; s_mov_b64 s[18:19], exec; s_cselect_b32 s20, 1, 0; s_mov_b64 exec, -1
  .irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20; v_writelane_b32 v44, s\n, \n; .endr
  v_mul_u32_u24 v41, 48, v40
  global_store_dwordx4 v41, v[0:3], s[22:23]; global_store_dwordx4 v41, v[4:7], s[22:23] offset:16
  global_store_dword v41, v44, s[22:23] offset:32
)";

// "v[2:3]@5=1.5"
struct Fact {
  std::string text;
  char file = 's';  // or 'v', or 'm' for memory
  int first = 0;
  int count = 1;
  int lane = -1;
  std::string value;

  explicit Fact(const std::string& written) : text(written), value(written.substr(written.find('=') + 1)) {
    const std::string name = written.substr(0, written.find_first_of("@="));
    if (written[name.size()] == '@') lane = std::stoi(written.substr(name.size() + 1));
    if (name == "vcc" || name == "exec" || name == "scc") {
      first = name == "vcc" ? 16 : (name == "exec" ? 18 : 20);
      count = name == "scc" ? 1 : 2;
      return;
    }
    file = name[0];
    first = std::stoi(name.substr(name.find_first_of("0123456789")));
    count = name.find(':') != std::string::npos ? 2 : 1;
  }

  uint64_t bits(int of_lane) const {
    if (value == "lane") return of_lane;
    const std::string number = value.substr(value.starts_with('~') ? 1 : 0);
    if (number.find_first_of(".n") == std::string::npos) {
      return std::stoull(number, nullptr, 0) & (count == 2 ? UINT64_MAX : UINT32_MAX);
    }
    const double real = std::strtod(number.c_str(), nullptr);
    return count == 2 ? std::bit_cast<uint64_t>(real) : std::bit_cast<uint32_t>(static_cast<float>(real));
  }
};

std::string set_up(const Fact& fact) {
  if (fact.text.starts_with("scc")) return fmt::format("s_cmp_eq_u32 1, {};", fact.value);
  if (fact.value == "lane") return fmt::format("v_mov_b32 v{}, v40;", fact.first);
  std::string code;
  for (int i = 0; i < fact.count; ++i) {
    const auto word = static_cast<uint32_t>(fact.bits(0) >> 32 * i);
    if (fact.text.starts_with("vcc") || fact.text.starts_with("exec")) {
      code += fmt::format("s_mov_b32 {}_{}, {};", split(fact.text, "=")[0], i == 0 ? "lo" : "hi", word);
    } else if (fact.lane >= 0) {
      code += fmt::format("s_mov_b32 s40, {}; v_writelane_b32 v{}, s40, {};", word, fact.first + i, fact.lane);
    } else {
      code += fmt::format("{}_mov_b32 {}{}, {};", fact.file == 'v' ? 'v' : 's', fact.file, fact.first + i, word);
    }
  }
  return code;
}

struct InstructionCase {
  std::string line;
  std::string arch;
  std::string instructions;
  std::vector<Fact> inputs;
  std::vector<Fact> expected;

  explicit InstructionCase(const std::string& written) : line(written) {
    const bool limited = written.starts_with("gfx");
    if (limited) arch = written.substr(0, 6);
    const auto sides = split(written.substr(limited ? 8 : 0), " => ");
    const bool is_short = sides[0].find(" : ") != std::string::npos;
    const auto left = split(sides[0], is_short ? " : " : " with ");
    instructions = left[0];
    expected = read_facts(sides.at(1), 0);
    if (left.size() > 1) inputs = read_facts(left[1], 2);
  }

 private:
  // A bare value takes the next register and becomes an operand.
  std::vector<Fact> read_facts(const std::string& text, int next_register) {
    std::vector<Fact> facts;
    for (std::string word : split(text, " ")) {
      if (word.find('=') == std::string::npos) {
        const std::string name = word.ends_with('L')
                                     ? fmt::format("{}[{}:{}]", instructions[0], next_register, next_register + 1)
                                     : fmt::format("{}{}", instructions[0], next_register);
        instructions += (instructions.find(' ') == std::string::npos ? " " : ", ") + name;
        word.insert(0, name + "=");
        next_register += 2;
      }
      facts.emplace_back(word);
    }
    return facts;
  }
};

uint64_t observed(const Bench& bench, const Fact& fact, int lane) {
  uint64_t bits = 0;
  for (int i = 0; i < fact.count; ++i) {
    const int index = fact.first + i;
    const uint64_t word = fact.file == 'm'   ? dword_at(bench.data, index)
                          : fact.file == 'v' ? dword_at(bench.out, lane * kDumpStride + 4 * index)
                                             : dword_at(bench.out, index * kDumpStride + 32);
    bits |= word << 32 * i;
  }
  return bits;
}

void expect_fact(const Bench& bench, const Fact& fact, const std::string& context) {
  const bool every_lane = fact.file == 'v' && fact.lane < 0;
  const int first = std::max(fact.lane, 0);
  for (int lane = first; lane < (every_lane ? kLanes : first + 1); ++lane) {
    const uint64_t got = observed(bench, fact, lane);
    const uint64_t wanted = fact.bits(lane);
    if (std::max(got, wanted) - std::min(got, wanted) <= (fact.value.starts_with('~') ? 1 : 0)) continue;
    ADD_FAILURE() << fmt::format("{}\n  {} but lane {} has {:#x}", context, fact.text, lane, got);
    return;
  }
}

void check_cases(Arch arch, const std::vector<std::string>& lines) {
  std::vector<InstructionCase> cases;
  std::vector<std::string> bodies;
  for (const std::string& line : lines) {
    const InstructionCase parsed(line);
    if (!parsed.arch.empty() && parsed.arch != name_of(arch)) continue;
    std::string body = kPrologue;
    for (const Fact& input : parsed.inputs) body += set_up(input);
    bodies.push_back(body + parsed.instructions + kEpilogue);
    cases.push_back(parsed);
  }
  const auto code = assemble(arch, bodies);
  for (size_t i = 0; i < cases.size(); ++i) {
    for (const HostLevel level : host_levels()) {
      Bench bench(arch);
      bench.settings.level = level;
      const std::string context =
          fmt::format("{} at level {}: {}", name_of(arch), static_cast<int>(level), cases[i].line);
      RunReport report = bench.run(code, i);
      // The cases are about values, and leave out the s_nop that hardware would need.
      std::erase_if(report.diagnostics, [](const Diagnostic& found) { return found.kind == FaultKind::WaitState; });
      EXPECT_EQ(details(report), "") << context;
      for (const Fact& fact : cases[i].expected) expect_fact(bench, fact, context);
    }
  }
}

TEST(ExecutorInstructions, GiveTheAnswersInTheTables) {
  for (const Arch arch : kBothArchs) check_cases(arch, written_cases());
}

// gfx942 has a subset of these, with the same meaning.
TEST(ExecutorInstructions, CompareLoadStoreAndUpdateInEveryForm) { check_cases(Arch::Gfx950, generated_cases()); }

TEST(ExecutorInstructions, AllHaveACase) {
  const std::vector<std::string> matrix = matrix_opcodes_tested();
  std::set<std::string> tested(matrix.begin(), matrix.end());
  for (const auto& lines : {written_cases(), generated_cases()}) {
    for (const std::string& line : lines) {
      for (const std::string& statement : split(InstructionCase(line).instructions, "; ")) {
        const std::string name = split(statement, " ")[0];
        tested.insert(name);
        if (statement.ends_with(" clamp")) tested.insert(name + " clamp");
      }
    }
  }
  tested.insert({"s_endpgm", "s_trap"});  // they end the wave: see checks_test.cpp
  std::set<std::string> names;
  for (const Opcode& opcode : all_opcodes()) {
    EXPECT_TRUE(tested.contains(opcode.name)) << opcode.name << " has no case in tests/kernels/executor/instructions";
    EXPECT_TRUE(names.insert(opcode.name).second) << opcode.name << " is in the table twice";
  }
}

uint32_t awkward_bits(Random& random) {
  if (random.chance(0.5)) return static_cast<uint32_t>(random.bits());
  const auto exponent = random.pick<uint32_t>({0, 1, 103, 112, 126, 127, 128, 142, 150, 158, 254, 255});
  const auto mantissa = random.pick<uint32_t>({0, 0, 1, 0x1000, 0x8000, 0x400000, 0x7FFFFF});
  return static_cast<uint32_t>(random.between(0, 1)) << 31 | exponent << 23 | mantissa;
}

TEST(ExecutorInstructions, GiveTheSameBitsAtEveryHostLevel) {
  Random random(1);
  std::array<Row, 8> sources;
  for (int round = 0; round < 40; ++round) {
    for (Row& row : sources) {
      for (uint32_t& lane : row) lane = awkward_bits(random);
    }
    for (const Opcode& opcode : all_opcodes()) {
      if (opcode.lanes[HostLevel::Baseline] == nullptr) continue;
      const HostFloatMode mode(round % 2 == 1 && !opcode.is(kKeepsDenormals));
      const auto results_at = [&](HostLevel level) {
        std::array<Row, 3> rows{};
        opcode.lanes[level]({{&sources[0], &sources[2], &sources[4], &sources[6]},
                             &rows[0],
                             &rows[2],
                             {opcode.parameter, kBothArchs[round / 2 % 2], round % 2 == 1, round / 4 % 2 == 1}});
        return rows;
      };
      EXPECT_TRUE(results_at(HostLevel::Baseline) == results_at(best_host_level()))
          << opcode.name << ", round " << round;
    }
  }
}

}  // namespace
}  // namespace attest::executor
