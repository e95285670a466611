#include "attest/kernels/engines/exec/replies.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "attest/kernels/any_kernel.hpp"
#include "attest/kernels/argument_block.hpp"
#include "attest/kernels/engines/exec/requests.hpp"
#include "attest/reference/numerics_json.hpp"

namespace attest::exec {
namespace {

constexpr size_t kMaxArgumentBytes = 1 << 16;
constexpr int64_t kMaxTile = 1 << 12;

template <class Read>
auto read_list(const std::optional<JsonField>& field, const Read& read) {
  std::vector<decltype(read(*field))> list;
  if (!field) return list;
  for (const JsonField& item : field->items()) list.push_back(read(item));
  return list;
}

template <class Read>
auto read_filled_list(const JsonField& field, const Read& read) {
  if (field.items().empty()) field.fail("the list is empty");
  return read_list(field, read);
}

int64_t integer_or(const JsonField& object, std::string_view key, int64_t usual, int64_t lo, int64_t hi) {
  const auto field = object.find(key);
  return field ? field->integer(lo, hi) : usual;
}

std::string string_or_empty(const JsonField& object, std::string_view key) {
  const auto field = object.find(key);
  return field ? field->string() : "";
}

Features read_feature_set(const std::optional<JsonField>& field) {
  Features features;
  for (const JsonField& item : read_list(field, [](const JsonField& each) { return each; })) {
    const auto feature = feature_named(item.string());
    if (!feature) item.fail(fmt::format("no feature is named \"{}\"", item.string()));
    features.set(*feature);
  }
  return features;
}

int64_t read_size(const JsonField& field) { return field.integer(1, kMaxTile); }

std::pair<int64_t, int64_t> read_head_size(const JsonField& field) {
  const std::vector<int64_t> sizes = read_list(field, read_size);
  if (sizes.size() != 2) field.fail("expected [Dqk, Dv]");
  return {sizes[0], sizes[1]};
}

KernelProfile read_profile(const JsonField& field) {
  KernelProfile profile{.name = field.at("name").string(),
                        .required = read_feature_set(field.find("required")),
                        .optional = read_feature_set(field.find("optional")),
                        .types = read_filled_list(field.at("types"), read_float_type),
                        .output_types = read_list(field.find("output_types"), read_float_type),
                        .head_sizes = read_filled_list(field.at("head_sizes"), read_head_size),
                        .group_sizes = read_list(field.find("group_sizes"), read_size),
                        .page_sizes = read_list(field.find("page_sizes"), read_size)};
  profile.query_tile = integer_or(field, "query_tile", profile.query_tile, 1, kMaxTile);
  profile.key_tile = integer_or(field, "key_tile", profile.key_tile, 1, kMaxTile);
  profile.query_limit = integer_or(field, "query_limit", 0, 0, INT32_MAX);
  if (const auto options = field.find("options")) {
    for (const auto& [name, value] : options->members()) profile.options[name] = value.string();
  }
  return profile;
}

// What a campaign draws for an engine that describes no kernels.
KernelProfile common_attention() {
  using enum Feature;
  return {.name = std::string(kAnyKernel),
          .optional = {Padded, Gqa, Causal, RightBound, Window, BottomRight, Stats},
          .types = {DataType::BFloat16, DataType::Half, DataType::Float},
          .head_sizes = {{16, 16}, {32, 32}, {64, 64}, {128, 128}}};
}

OptionSpec read_option(const JsonField& field) {
  return {field.at("name").string(), read_filled_list(field.at("values"), [](auto& item) { return item.string(); }),
          string_or_empty(field, "help")};
}

std::vector<std::byte> read_hex(const JsonField& field) {
  const std::string digits = field.string();
  std::vector<std::byte> bytes;
  for (size_t start = 0; start < digits.size(); start += 2) {
    uint8_t value = 0;
    const char* first = digits.data() + start;
    if (std::from_chars(first, first + 2, value, 16).ptr != first + 2) field.fail("expected pairs of hex digits");
    bytes.push_back(std::byte{value});
  }
  return bytes;
}

Scratch read_scratch(const JsonField& field) {
  Scratch scratch{field.at("name").string(), SparseBuffer(field.at("size").integer(0, SparseBuffer::kMaxSize))};
  if (const auto writable = field.find("writable")) scratch.writable = writable->boolean();
  if (const auto data = field.find("data")) {
    const std::vector<std::byte> bytes = read_hex(*data);
    if (bytes.size() > scratch.bytes.size()) data->fail("longer than the buffer");
    scratch.bytes.write(0, bytes);
  }
  return scratch;
}

Dim3 read_extents(const JsonField& field) {
  const auto extents = read_list(field, [](auto& item) { return static_cast<uint32_t>(item.integer(0, UINT32_MAX)); });
  if (extents.size() != 3) field.fail("expected three numbers");
  return {extents[0], extents[1], extents[2]};
}

// Lays arguments out as a C compiler would: each at the next multiple of its size.
class ArgumentReader {
 public:
  ArgumentReader(const Problem& problem, size_t scratch_buffers, Launch& launch)
      : problem_(problem), scratch_buffers_(static_cast<int64_t>(scratch_buffers)), launch_(launch), block_(launch) {}

  void read(const JsonField& field) {
    if (const auto tensor = field.find("tensor")) return point(field, BufferId::tensor(read_uid(*tensor)));
    if (const auto scratch = field.find("scratch")) {
      return point(field, BufferId::scratch(scratch->integer(0, scratch_buffers_ - 1)));
    }
    if (const auto value = field.find("i32")) return add(static_cast<uint32_t>(value->integer(INT32_MIN, UINT32_MAX)));
    if (const auto value = field.find("i64")) return add(value->integer());
    if (const auto value = field.find("f32")) return add(static_cast<float>(value->number()));
    const auto bytes = field.find("bytes");
    if (!bytes) field.fail("expected one of tensor, scratch, i32, i64, f32 and bytes");
    for (const std::byte byte : read_hex(*bytes)) add(byte);
  }

 private:
  size_t next_position(size_t size) const { return (launch_.arguments.size() + size - 1) / size * size; }

  template <class T>
  void add(T value) {
    block_.set(next_position(sizeof value), value);
  }

  void point(const JsonField& field, BufferId buffer) {
    block_.point(next_position(sizeof(uint64_t)), buffer, integer_or(field, "offset", 0, INT64_MIN, INT64_MAX));
  }

  Uid read_uid(const JsonField& field) const {
    const Uid uid = field.integer();
    for (const Port port : all_ports()) {
      if (problem_.has(port) && (problem_.tensor(port).uid == uid || problem_.tensor(port).ragged_offset == uid)) {
        return uid;
      }
    }
    field.fail(fmt::format("the graph uses no tensor with uid {}", uid));
  }

  const Problem& problem_;
  int64_t scratch_buffers_;
  Launch& launch_;
  ArgumentBlock block_;
};

}  // namespace

Greeting read_greeting(const JsonField& reply) {
  if (const JsonField version = reply.at("protocol"); version.integer() != kProtocol) {
    version.fail(fmt::format("this attest speaks version {}, not {}", kProtocol, version.integer()));
  }
  const std::vector<std::string> ops = read_list(reply.find("ops"), [](auto& item) { return item.string(); });
  const auto offers = [&](std::string_view op) { return std::find(ops.begin(), ops.end(), op) != ops.end(); };
  Greeting greeting{offers("plan"), offers("run"), read_list(reply.find("options"), read_option),
                    read_list(reply.find("profiles"), read_profile), string_or_empty(reply, "version")};
  if (const auto hosted = reply.find("hosted")) greeting.is_hosted = hosted->boolean();
  if (greeting.profiles.empty()) greeting.profiles = {common_attention()};
  return greeting;
}

Routing read_routing(const JsonField& reply, DataType input_type) {
  if (const auto decline = reply.find("decline")) {
    return Decline{decline->at("cause").string(), string_or_empty(*decline, "detail")};
  }
  const JsonField field = reply.at("route");
  const auto read_kernel = [](const JsonField& item) {
    return RoutedKernel{item.at("name").string(), string_or_empty(item, "hash")};
  };
  Route route{read_filled_list(field.at("kernels"), read_kernel), {.weights = input_type}};
  if (const auto numerics = field.find("numerics")) read_numerics(*numerics, route.numerics);
  if (const auto flag = field.find("own_dropout_stream")) route.own_dropout_stream = flag->boolean();
  return route;
}

Plan read_plan(const JsonField& reply, const Problem& problem, const CodeLoader& load) {
  const JsonField field = reply.at("plan");
  Plan plan{.scratch = read_list(field.find("scratch"), read_scratch)};
  for (const JsonField& item : field.at("launches").items()) {
    Launch launch{.symbol = item.at("symbol").string(),
                  .grid = read_extents(item.at("grid")),
                  .block = read_extents(item.at("block")),
                  .dynamic_lds_bytes = static_cast<uint32_t>(integer_or(item, "lds", 0, 0, UINT32_MAX))};
    ArgumentReader reader(problem, plan.scratch.size(), launch);
    for (const JsonField& argument : item.at("arguments").items()) reader.read(argument);
    if (launch.arguments.size() > kMaxArgumentBytes) item.at("arguments").fail("over 64 KiB");
    const std::string name = string_or_empty(item, "kernel");
    if (load) launch.code = load(item.at("code").string(), name.empty() ? launch.symbol : name);
    plan.launches.push_back(std::move(launch));
  }
  return plan;
}

}  // namespace attest::exec
