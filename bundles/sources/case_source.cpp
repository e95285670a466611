#include "attest/bundles/sources/case_source.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <exception>
#include <memory>

#include "attest/bundles/golden/bundle_file.hpp"
#include "attest/bundles/hipdnn/loader.hpp"
#include "attest/bundles/hipdnn/meta.hpp"
#include "attest/bundles/hipdnn/sweep.hpp"
#include "attest/bundles/sources/misnamed.hpp"
#include "attest/bundles/sources/recipe_file.hpp"
#include "attest/reference/cases/case_json.hpp"
#include "attest/reference/graph_json.hpp"
#include "attest/reference/support/error.hpp"
#include "attest/reference/support/near_miss.hpp"

namespace attest {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kSweepFile = "sweep.json";
constexpr std::string_view kTemplateFile = "graph.template.json";
constexpr std::string_view kSweepSupportFile = "support.json";

// A file or folder on its way to becoming entries.
struct Place {
  fs::path path;
  fs::path name;
  bool named = false;             // by the user, rather than found in a folder
  std::optional<std::string> id;  // the one case wanted of it
};

bool is_present(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

std::optional<JsonField> load_if_present(const fs::path& path) {
  return is_present(path) ? std::optional(JsonField::load(path)) : std::nullopt;
}

std::string lower_case_name(const fs::path& path) {
  std::string name = path.filename().string();
  for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return name;
}

bool may_hold_cases(const fs::path& path) {
  const std::string name = lower_case_name(path);
  const bool is_side_file =
      name.ends_with(".meta.json") || name.ends_with(".support.json") || name == kSweepSupportFile;
  return name.ends_with(kBundleExtension) || (name.ends_with(".json") && !is_side_file);
}

// Other tools' JSON has "nodes" too, so a second key of hipDNN's is needed.
bool is_graph_document(const JsonField& document) {
  return document.is_object() && document.find("nodes") && (document.find("tensors") || document.find("io_data_type"));
}

// An id becomes a file name, so it must not be able to leave its folder.
std::string file_name_of(std::string id) {
  const auto is_unsafe = [](unsigned char c) {
    return c < 0x80 && std::isalnum(c) == 0 && c != '-' && c != '_' && c != '.';
  };
  std::replace_if(id.begin(), id.end(), is_unsafe, '_');
  return id.starts_with('.') ? "_" + id : id;
}

LoadedCase reseeded(const std::string& label, Case spec, const LoadOptions& options) {
  spec.seed = options.seed.value_or(spec.seed);
  return {.label = label, .spec = std::move(spec)};
}

// An entry for each item of a sweep or a recipe file.
template <class Load>
std::vector<CaseEntry> item_entries(const fs::path& file, const fs::path& folder_name,
                                    const std::vector<JsonField>& items, std::string_view id_key, const Load& load) {
  std::vector<CaseEntry> entries;
  std::set<std::string> ids;
  for (const JsonField& item : items) {
    const std::string id = item.at(id_key).string();
    if (id.empty()) item.at(id_key).fail("it is empty");
    if (!ids.insert(id).second) item.at(id_key).fail(fmt::format("\"{}\" is used twice", id));
    const std::string label = fmt::format("{}#{}", file.string(), id);
    entries.push_back({label, folder_name / file_name_of(id), [load, item, label] { return load(item, label); }});
  }
  return entries;
}

LoadedCase load_graph(const fs::path& path, const LoadOptions& options) {
  const std::string prefix = fs::path(path).replace_extension().string() + ".";
  LoadedCase loaded =
      hipdnn::load({path.string(), JsonField::load(path), load_if_present(prefix + "meta.json"), prefix}, options);
  if (const auto support = load_if_present(prefix + "support.json")) {
    loaded.claims = hipdnn::read_claims(*support);
  }
  return loaded;
}

struct Sweep {
  fs::path folder;
  JsonField graph_template;
  std::map<std::string, SupportClaims> claims;
  std::map<std::string, std::string> notes;  // by id, like the claims

  // A claim for a case that does not exist is never checked. The case of the nearest id says so, or else the first.
  void note_stray_claims(const std::vector<JsonField>& cases) {
    std::vector<std::string> ids;
    ids.reserve(cases.size());
    for (const JsonField& entry : cases) ids.push_back(entry.at("id").string());
    const std::set<std::string> known(ids.begin(), ids.end());
    const auto is_stray = [&](const auto& claim) { return !known.contains(claim.first); };
    const auto stray = std::ranges::find_if(claims, is_stray);
    if (stray == claims.end() || ids.empty()) return;
    notes[near_miss(stray->first, ids).value_or(ids.front())] =
        fmt::format("the support file has claims for {} ids that the sweep lacks, such as \"{}\"{}",
                    std::ranges::count_if(claims, is_stray), stray->first, did_you_mean(stray->first, ids));
  }

  std::optional<std::string> tensor_prefix(const JsonField& entry) const {
    const auto golden = entry.find("golden");
    if (!golden) return std::nullopt;
    const fs::path path = fs::path(golden->at("path").string()).lexically_normal();
    if (path.empty() || path.is_absolute() || *path.begin() == "..") {
      golden->at("path").fail("it must lie inside the sweep's folder");
    }
    return (folder / path.parent_path() / "").string();
  }

  LoadedCase load(const JsonField& entry, const std::string& label, const LoadOptions& options) const {
    const JsonField graph = hipdnn::expand_case(graph_template, entry, label);
    LoadedCase loaded = hipdnn::load({label, graph, entry.find("metadata"), tensor_prefix(entry)}, options);
    const std::string id = entry.at("id").string();
    if (claims.contains(id)) loaded.claims = claims.at(id);
    if (notes.contains(id)) loaded.notes.push_back(notes.at(id));
    return loaded;
  }
};

class Walker {
 public:
  using Visit = std::function<void(const CaseEntry&)>;

  Walker(const LoadOptions& options, const Visit& visit) : options_(options), visit_(visit) {}

  const SkipCounts& skipped() const { return skipped_; }

  void walk_named(const std::string& text) {
    Place place{.path = text, .named = true};
    for (size_t mark = text.find('#'); mark != std::string::npos && !is_present(place.path);
         mark = text.find('#', mark + 1)) {
      if (is_present(text.substr(0, mark))) place = {text.substr(0, mark), {}, true, text.substr(mark + 1)};
    }
    std::error_code ignored;
    if (!fs::is_directory(place.path, ignored)) place.name = place.path.stem();
    walk(place);
  }

 private:
  // Entries are visited outside the guarded part, so that an exception of the visitor's own passes through.
  void walk(const Place& place) {
    std::vector<CaseEntry> entries;
    std::vector<Place> children;
    try {
      std::error_code ignored;
      if (fs::is_directory(place.path, ignored)) {
        children = list_folder(place);
      } else {
        entries = read_entries(place);
      }
      if (place.id) keep_wanted(place, entries);
    } catch (const std::runtime_error&) {
      const auto rethrow = [error = std::current_exception()]() -> LoadedCase { std::rethrow_exception(error); };
      entries = {{place.path.string(), place.name, rethrow}};
      children.clear();
    }
    for (const CaseEntry& entry : entries) visit_(entry);
    for (const Place& child : children) walk(child);
  }

  static void keep_wanted(const Place& place, std::vector<CaseEntry>& entries) {
    std::erase_if(entries, [&](const CaseEntry& entry) { return !entry.label.ends_with("#" + *place.id); });
    if (entries.empty()) throw InputError(fmt::format("{}: it has no case \"{}\"", place.path.string(), *place.id));
  }

  // Links are followed, but not back into a folder that the walk is inside.
  static bool is_cycle(const fs::path& folder, const Place& parent) {
    std::error_code ignored;
    for (fs::path above = fs::absolute(parent.path); above.has_relative_path(); above = above.parent_path()) {
      if (fs::equivalent(folder, above, ignored)) return true;
    }
    return fs::equivalent(folder, "/", ignored);
  }

  static std::vector<Place> list_folder(const Place& folder) {
    if (is_present(folder.path / kSweepFile) && is_present(folder.path / kTemplateFile)) {
      return {{folder.path / kSweepFile, folder.name / "sweep", folder.named && folder.name.empty()}};
    }
    std::vector<Place> children;
    std::error_code error;
    for (fs::directory_iterator item(folder.path, error); !error && item != fs::directory_iterator();
         item.increment(error)) {
      const fs::path& path = item->path();
      if (path.filename().string().starts_with('.')) continue;
      std::error_code ignored;
      if (item->is_directory(ignored)) {
        if (!is_cycle(path, folder)) children.push_back({path, folder.name / path.filename()});
      } else if (!item->is_other(ignored) && may_hold_cases(path)) {
        children.push_back({path, folder.name / path.stem()});
      }
    }
    if (error) throw InputError(fmt::format("{}: cannot list: {}", folder.path.string(), error.message()));
    std::sort(children.begin(), children.end(), [](const Place& a, const Place& b) { return a.path < b.path; });
    return children;
  }

  static std::vector<CaseEntry> skip(const Place& place, int64_t& counter, int64_t count, std::string_view why) {
    if (place.named) throw InputError(fmt::format("{}: {}", place.path.string(), why));
    counter += count;
    return {};
  }

  std::vector<CaseEntry> read_entries(const Place& place) {
    const std::string label = place.path.string();
    const fs::path file = place.path.filename();
    const bool has_template = is_present(place.path.parent_path() / kTemplateFile);
    if (file == kTemplateFile || (file == kSweepFile && (has_template || place.named))) return read_sweep(place);

    if (lower_case_name(file).ends_with(kBundleExtension))
      return {{label, place.name, [label] { return load_bundle(label); }, true}};

    const JsonField document = JsonField::load(place.path);
    if (is_case_document(document)) {
      return {{label, place.name, [=, options = options_] { return reseeded(label, read_case(document), options); }}};
    }
    if (is_recipe_document(document)) {
      const auto load = [document, options = options_](const JsonField& item, const std::string& item_label) {
        return reseeded(item_label, case_from_recipe(document, item), options);
      };
      return item_entries(place.path, place.named ? fs::path() : place.name, recipe_entries(document), "name", load);
    }
    if (!is_graph_document(document)) {
      // A sweep that lacks its template is no unrelated file.
      if (file == kSweepFile && document.is_object() && document.find("cases") && document.find("version"))
        return read_sweep(place);
      refuse_misspelt_document(document);
      return skip(place, skipped_.unrelated_files, 1, "neither a hipDNN graph nor a case or recipe file");
    }
    if (!has_sdpa_node(document)) return skip(place, skipped_.other_operations, 1, "the graph has no SDPA node");
    const std::string prefix = file.stem().string() + ".";
    misnamed_.refuse_stand_in(place.path.parent_path(), prefix, "meta.json", "format_version");
    misnamed_.refuse_stand_in(place.path.parent_path(), prefix, "support.json", "claims");
    return {{label, place.name, [path = place.path, options = options_] { return load_graph(path, options); }}};
  }

  std::vector<CaseEntry> read_sweep(const Place& place) {
    const fs::path folder = place.path.parent_path();
    misnamed_.refuse_stand_in(folder, "", std::string(kTemplateFile), "nodes");
    misnamed_.refuse_stand_in(folder, "", std::string(kSweepFile), "cases");
    const JsonField graph_template = JsonField::load(folder / kTemplateFile);
    const std::vector<JsonField> cases = hipdnn::sweep_cases(JsonField::load(folder / kSweepFile));
    if (!has_sdpa_node(graph_template)) {
      return skip(place, skipped_.other_operations, std::ssize(cases), "the sweep's graph has no SDPA node");
    }
    misnamed_.refuse_stand_in(folder, "", std::string(kSweepSupportFile), "claims");
    const auto sweep = std::make_shared<Sweep>(Sweep{folder, graph_template});
    if (const auto support = load_if_present(folder / kSweepSupportFile)) {
      sweep->claims = hipdnn::read_sweep_claims(*support);
      sweep->note_stray_claims(cases);
    }
    const auto load = [sweep, options = options_](const JsonField& item, const std::string& label) {
      return sweep->load(item, label, options);
    };
    return item_entries(folder / kSweepFile, place.name.parent_path(), cases, "id", load);
  }

  const LoadOptions& options_;
  const Visit& visit_;
  SkipCounts skipped_;
  MisnamedFiles misnamed_;
};

}  // namespace

SkipCounts walk_cases(const std::vector<std::string>& paths, const LoadOptions& options,
                      const std::function<void(const CaseEntry&)>& visit) {
  Walker walker(options, visit);
  for (const std::string& path : paths) walker.walk_named(path);
  return walker.skipped();
}

}  // namespace attest
