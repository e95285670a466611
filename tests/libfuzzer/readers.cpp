// libFuzzer's entry to the readers of graphs, metadata, sweeps, support claims and cases, and to resolve().
// An input is up to three JSON documents with a NUL between them:
//   case | graph [, metadata [, support]] | template, sweep [, support]
#include <nlohmann/json.hpp>

#include "attest/bundles/hipdnn/loader.hpp"
#include "attest/bundles/hipdnn/meta.hpp"
#include "attest/bundles/hipdnn/sweep.hpp"
#include "attest/reference/cases/case_json.hpp"
#include "attest/reference/support/error.hpp"
#include "attest/reference/support/random.hpp"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace attest {
namespace {

// Any other exception is a finding.
template <class Action>
void allow_refusal(const Action& action) {
  try {
    action();
  } catch (const InputError&) {
    return;
  } catch (const InvalidGraph&) {
    return;
  } catch (const Unsupported&) {
    return;
  }
}

std::vector<JsonField> split(std::string_view text) {
  std::vector<JsonField> documents;
  while (documents.size() < 3) {
    const size_t end = text.find('\0');
    documents.push_back(JsonField::parse(text.substr(0, end), "input"));
    if (end == std::string_view::npos) break;
    text.remove_prefix(end + 1);
  }
  return documents;
}

// A case that resolves must also survive being saved.
void resolve_and_save(const Case& spec) {
  resolve(spec);
  const std::string saved = compact_json(case_to_json(spec));
  try {
    resolve(read_case(JsonField::parse(saved, "saved")));
  } catch (const std::runtime_error& error) {
    throw std::logic_error(error.what());
  }
}

void read(const std::vector<JsonField>& documents) {
  const auto part = [&](size_t index) {
    return index < documents.size() ? std::optional(documents[index]) : std::nullopt;
  };
  if (is_case_document(documents[0])) return resolve_and_save(read_case(documents[0]));
  if (!part(1) || !part(1)->find("cases")) {
    resolve_and_save(hipdnn::load({"graph", documents[0], part(1)}, {}).spec);
    if (part(2)) hipdnn::read_claims(*part(2));
    return;
  }
  for (const JsonField& entry : hipdnn::sweep_cases(documents[1])) {
    const JsonField graph = hipdnn::expand_case(documents[0], entry, "case");
    resolve_and_save(hipdnn::load({"case", graph, entry.find("metadata")}, {.older_left_bound = true}).spec);
  }
  if (part(2)) hipdnn::read_sweep_claims(*part(2));
}

void collect(Json& value, std::vector<Json*>& values) {
  values.push_back(&value);
  if (!value.is_structured()) return;
  for (Json& member : value) collect(member, values);
}

void mutate_value(std::vector<Json>& documents, Random& random) {
  std::vector<Json*> values;
  for (Json& document : documents) collect(document, values);
  Json& target = *random.pick(values);
  const int64_t choice = random.between(0, 9);
  if (choice == 0) {
    target = Json(*random.pick(values));
  } else if (choice == 1) {
    target = nullptr;
  } else if (target.is_structured() && !target.empty()) {
    const auto member = std::next(target.begin(), random.between(0, std::ssize(target) - 1));
    if (target.is_array() && choice < 6) return target.push_back(Json(*member));
    target.erase(member);
  } else if (target.is_boolean()) {
    target = !target.get<bool>();
  } else if (choice < 6) {
    target = random.between(-1, 16);
  } else {
    target = static_cast<int64_t>((uint64_t{1} << random.between(0, 63)) - random.between(0, 1));
  }
}

}  // namespace
}  // namespace attest

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  attest::allow_refusal([&] { attest::read(attest::split({reinterpret_cast<const char*>(data), size})); });
  return 0;
}

// Most changes to bytes only break the syntax, so three mutations in four change values instead.
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  using namespace attest;
  Random random(seed);
  std::string text;
  allow_refusal([&] {
    if (random.chance(0.25)) return;
    std::vector<Json> documents;
    for (const JsonField& document : split({reinterpret_cast<const char*>(data), size}))
      documents.push_back(document.raw());
    mutate_value(documents, random);
    for (const Json& document : documents) text += (text.empty() ? "" : std::string(1, '\0')) + compact_json(document);
  });
  if (text.empty() || text.size() > max_size) return LLVMFuzzerMutate(data, size, max_size);
  std::copy(text.begin(), text.end(), data);
  return text.size();
}
