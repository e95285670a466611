#include "attest/fuzz/routing/record/launch_text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>

namespace attest::routing {
namespace {

constexpr size_t kWordBytes = 4;
constexpr size_t kMaxWords = 1 << 14;
constexpr std::string_view kArguments = "args=";

void append_number(std::string& text, int64_t value, int base = 10) {
  std::array<char, 24> digits;
  text.append(digits.data(), std::to_chars(digits.begin(), digits.end(), value, base).ptr);
}

void append_extents(std::string& text, std::string_view name, const Dim3& extents) {
  text += name;
  for (const uint32_t extent : extents) {
    append_number(text, extent);
    text += ',';
  }
  text.pop_back();
}

void append_arguments(std::string& text, const Launch& launch) {
  std::vector<uint32_t> words((launch.arguments.size() + kWordBytes - 1) / kWordBytes);
  std::copy(launch.arguments.begin(), launch.arguments.end(), reinterpret_cast<std::byte*>(words.data()));
  std::vector<const PointerArgument*> pointers(words.size());
  for (const PointerArgument& pointer : launch.pointers) pointers.at(pointer.position / kWordBytes) = &pointer;

  for (size_t word = 0; word < words.size();) {
    if (word > 0) text += ',';
    if (pointers[word] != nullptr) {
      text += describe(*pointers[word]);
      word += 2;
      continue;
    }
    append_number(text, words[word], 16);
    const size_t first = word++;
    while (words[first] == 0 && word < words.size() && words[word] == 0 && pointers[word] == nullptr) ++word;
    if (word - first == 1) continue;
    text += '*';
    append_number(text, static_cast<int64_t>(word - first));
  }
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  while (!text.empty()) {
    parts.push_back(text.substr(0, text.find(separator)));
    text.remove_prefix(std::min(parts.back().size() + 1, text.size()));
  }
  return parts;
}

std::vector<std::string_view> argument_words(std::string_view field) {
  std::vector<std::string_view> words;
  for (const std::string_view item : split(field.substr(kArguments.size()), ',')) {
    size_t count = item.starts_with('@') ? 2 : 1;
    if (item.starts_with("0*")) std::from_chars(item.data() + 2, item.data() + item.size(), count);
    words.insert(words.end(), std::min(count, kMaxWords - words.size()), item.substr(0, item.find('*')));
  }
  return words;
}

struct Mismatch {
  size_t position;
  std::string_view base;
  std::string_view head;
};

Mismatch first_mismatch(const std::vector<std::string_view>& base, const std::vector<std::string_view>& head) {
  const auto [left, right] = std::mismatch(base.begin(), base.end(), head.begin(), head.end());
  return {static_cast<size_t>(left - base.begin()), left == base.end() ? "nothing" : *left,
          right == head.end() ? "nothing" : *right};
}

}  // namespace

std::string launch_text(const Plan& plan) {
  std::string text;
  const auto append_steps = [&](size_t launches_before) {
    for (const HostStep& step : plan.host_steps) {
      if (step.launches_before == launches_before) text.append(text.empty() ? "step=" : " step=").append(step.text);
    }
  };
  for (const Launch& launch : plan.launches) {
    append_steps(&launch - plan.launches.data());
    if (!text.empty()) text += ' ';
    text += launch.symbol;
    append_extents(text, " grid=", launch.grid);
    append_extents(text, " block=", launch.block);
    text += " lds=";
    append_number(text, launch.dynamic_lds_bytes);
    text.append(" ").append(kArguments);
    append_arguments(text, launch);
  }
  append_steps(plan.launches.size());
  for (const Scratch& scratch : plan.scratch) {
    text += &scratch == plan.scratch.data() ? " workspace=" : ",";
    append_number(text, static_cast<int64_t>(scratch.bytes.size()));
  }
  return text;
}

LaunchDifference first_difference(std::string_view base, std::string_view head) {
  const Mismatch field = first_mismatch(split(base, ' '), split(head, ' '));
  if (field.base.starts_with(kArguments) && field.head.starts_with(kArguments)) {
    const Mismatch word = first_mismatch(argument_words(field.base), argument_words(field.head));
    return {fmt::format("argument at byte {}", word.position * kWordBytes), std::string(word.base),
            std::string(word.head)};
  }
  const std::string_view name = field.base.substr(0, field.base.find('=') + 1);
  if (name.empty() || !field.head.starts_with(name)) {
    return {"launches", std::string(field.base), std::string(field.head)};
  }
  return {std::string(name.substr(0, name.size() - 1)), std::string(field.base.substr(name.size())),
          std::string(field.head.substr(name.size()))};
}

}  // namespace attest::routing
