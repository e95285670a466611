#include "attest/fuzz/triage/condition.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <nlohmann/json.hpp>

#include "attest/reference/support/error.hpp"
#include "attest/reference/support/near_miss.hpp"

namespace attest {
namespace {

// Letter case and spaces mean nothing in a value.
std::string plain(std::string_view text) {
  std::string letters;
  for (const unsigned char letter : text) {
    if (letter != ' ') letters += static_cast<char>(std::tolower(letter));
  }
  return letters;
}

// Such as 0.125, 8MiB or 2^31.
std::optional<double> parse_number(std::string_view text) {
  double number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || !std::isfinite(number)) return std::nullopt;
  const std::string_view rest(end, text.end());
  if (rest.starts_with('^')) {
    const auto exponent = parse_number(rest.substr(1));
    return exponent ? std::optional(std::pow(number, *exponent)) : std::nullopt;
  }
  // A scale is a float, whatever digits it was written with.
  if (rest.empty()) return number == std::trunc(number) ? number : static_cast<float>(number);
  constexpr std::array<std::string_view, 4> kUnits{"kib", "mib", "gib", "tib"};
  const auto* unit = std::ranges::find(kUnits, rest);
  if (unit == kUnits.end()) return std::nullopt;
  return std::ldexp(number, 10 * static_cast<int>(unit - kUnits.begin() + 1));
}

std::optional<std::pair<double, double>> parse_range(std::string_view text) {
  constexpr double kMost = std::numeric_limits<double>::max();
  if (const size_t dots = text.find(".."); dots != std::string_view::npos) {
    const auto low = parse_number(text.substr(0, dots));
    const auto high = parse_number(text.substr(dots + 2));
    return low && high && *low <= *high ? std::optional(std::pair(*low, *high)) : std::nullopt;
  }
  const std::string_view sign = text.substr(0, text.find_first_not_of("<>="));
  const auto number = parse_number(text.substr(sign.size()));
  if (!number) return std::nullopt;
  if (sign.empty()) return std::pair(*number, *number);
  if (sign == "<=" || sign == "<") return std::pair(-kMost, sign == "<" ? std::nextafter(*number, -kMost) : *number);
  if (sign == ">=" || sign == ">") return std::pair(sign == ">" ? std::nextafter(*number, kMost) : *number, kMost);
  return std::nullopt;
}

std::string read_value(const JsonField& value) {
  if (value.raw().is_boolean()) return value.boolean() ? "yes" : "no";
  return value.is_string() ? value.string() : fmt::format("{}", value.number());
}

}  // namespace

Term::Term(std::string key, std::vector<std::string> values) : key_(std::move(key)), values_(std::move(values)) {
  if (key_ == kArchKey || key_.starts_with(kOptionPrefix)) return;
  const std::string name(facet_key());
  facet_ = find_facet(name);
  if (facet_ == nullptr) {
    const auto meant = near_miss(name, facet_keys());
    throw InputError(fmt::format("not a property of a case; {}",
                                 meant ? fmt::format("is it {}?", *meant) : "docs/conditions.md lists them"));
  }
  if (name != key_) {
    modulus_ = parse_number(std::string_view(key_).substr(name.size() + 1)).value_or(0);
    if (modulus_ < 2 || facet_->style != Facet::Style::Number) {
      throw InputError("% stands between a numeric property and a number from 2");
    }
  }
  if (values_.empty()) complaint_ = "the list is empty";
  for (const std::string& value : values_) add_value(value);
}

void Term::add_value(const std::string& value) {
  const bool is_number = facet_->style == Facet::Style::Number;
  const std::vector<std::string>& words = facet_->words;
  const auto word = std::ranges::find(words, plain(value), plain);
  if (word != words.end()) {
    const double code = is_number ? kAbsent : static_cast<double>(word - words.begin());
    ranges_.push_back({code, code});
  } else if (const auto range = is_number ? parse_range(plain(value)) : std::nullopt) {
    ranges_.push_back({range->first, range->second});
  } else {
    complaint_ =
        fmt::format("\"{}\" is not {} {}", value, is_number ? "a number, a range such as 3..8 or >=4GiB, or" : "one of",
                    fmt::join(words, ", "));
  }
}

bool Term::allows(double value) const {
  if (modulus_ > 0) value = std::fmod(value, modulus_);
  return std::ranges::any_of(ranges_, [&](const Range& range) { return range.low <= value && value <= range.high; });
}

int64_t Term::matches(const Problem& problem, const std::string& arch) const {
  if (facet_ != nullptr)
    return std::ranges::count_if(facet_->values(problem), [&](double value) { return allows(value); });
  return std::ranges::count(values_, key_ == kArchKey ? arch : option_text(problem.spec.options, key_));
}

bool holds(const Condition& condition, const Problem& problem, const std::string& arch) {
  return std::ranges::all_of(condition, [&](const Term& term) { return term.matches(problem, arch) > 0; });
}

std::string option_text(const Options& options, std::string_view key) {
  const auto found = options.find(std::string(key.substr(kOptionPrefix.size())));
  return found != options.end() ? found->second : "unset";
}

std::string describe(const Condition& condition) {
  std::vector<std::string> parts;
  for (const Term& term : condition) {
    const bool is_flag = term.values() == std::vector<std::string>{"yes"};
    parts.push_back(is_flag ? term.key() : fmt::format("{} {}", term.key(), fmt::join(term.values(), " or ")));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

Condition read_condition(const JsonField& field) {
  Condition condition;
  for (const auto& [key, listed] : field.members()) {
    std::vector<std::string> values;
    for (const JsonField& value : listed.is_array() ? listed.items() : std::vector{listed}) {
      values.push_back(read_value(value));
    }
    try {
      condition.emplace_back(key, std::move(values));
    } catch (const InputError& error) {
      listed.fail(error.what());
    }
  }
  return condition;
}

Json condition_to_json(const Condition& condition) {
  Json json = Json::object();
  for (const Term& term : condition) {
    json[term.key()] = term.values().size() == 1 ? Json(term.values().front()) : Json(term.values());
  }
  return json;
}

}  // namespace attest
