#include "attest/bundles/hdf5/file.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <set>

#include "attest/bundles/buffer_runs.hpp"
#include "attest/reference/support/error.hpp"

namespace attest::hdf5 {
namespace {

namespace fs = std::filesystem;

constexpr double kTimeoutSeconds = 120;
constexpr uint64_t kMaxCompressionRatio = 1100;  // deflate reaches 1032

// Beside the running program, as installed; else where it was built; else on the PATH.
std::string worker_program() {
  const fs::path built = ATTEST_BUILT_WORKER;
  std::error_code ignored;
  const fs::path beside = fs::read_symlink("/proc/self/exe", ignored).parent_path() / built.filename();
  if (beside.is_absolute() && fs::exists(beside, ignored)) return beside;
  return fs::exists(built, ignored) ? built : built.filename();
}

}  // namespace

Worker::Worker(const std::string& mode, const fs::path& path, std::string label)
    : label_(std::move(label)), process_({worker_program(), mode, path.string()}) {}

void Worker::fail(std::string_view cause) const { throw InputError(fmt::format("{}: {}", label_, cause)); }

void Worker::fail_on_silence() {
  if (!process_.ended()) fail(fmt::format("HDF5 gave no answer in {} s", kTimeoutSeconds));
  fail(fmt::format("the HDF5 worker {}", process_.stop()));
}

void Worker::send(const Json& message, std::string_view bytes) {
  if (process_.send_line(compact_json(message), kTimeoutSeconds) && process_.send_bytes(bytes, kTimeoutSeconds)) return;
  receive();  // the worker says why it stopped
  fail_on_silence();
}

JsonField Worker::receive() {
  const auto line = process_.receive_line(kTimeoutSeconds);
  if (!line) fail_on_silence();
  JsonField message = JsonField::parse(*line, label_);
  if (const auto error = message.find("error")) fail(error->string());
  return message;
}

std::string Worker::receive_bytes(size_t count) {
  auto bytes = process_.receive_bytes(count, kTimeoutSeconds);
  if (!bytes) fail_on_silence();
  return *std::move(bytes);
}

Reader::Reader(const fs::path& path)
    : worker_("read", path, path.string()),
      listing_(worker_.receive()),
      attributes_(JsonField::adopt(listing_.at("attributes").raw(), path.string())),
      capacity_(listing_.at("file_bytes").unsigned_integer() * kMaxCompressionRatio) {
  for (const JsonField& dataset : listing_.at("datasets").items()) {
    const std::string name = dataset.at("name").string();
    const JsonField attributes = JsonField::adopt(dataset.at("attributes").raw(), path.string() + ": " + name);
    datasets_.emplace(name, Entry{read_shape(dataset), attributes});
  }
}

Reader::Contents Reader::read(const std::string& name, uint8_t fill) {
  const Shape& shape = datasets_.at(name).shape;
  const ChunkGrid grid(shape);
  Contents contents{SparseBuffer(shape.bytes(), fill * (~uint64_t{0} / 0xFF))};
  worker_.send({{"name", name}, {"fill", fill}});
  for (JsonField message = worker_.receive(); !message.find("done"); message = worker_.receive()) {
    ChunkGrid::Chunk chunk = grid.chunk(message.at("chunk").integer(0, static_cast<int64_t>(grid.count()) - 1));
    received_ += chunk.bytes;
    if (received_ > capacity_) worker_.fail(name + " declares more data than a file of this size can hold");
    if (message.find("unreadable")) {
      contents.unreadable.push_back(std::move(chunk));
    } else {
      const std::string bytes = worker_.receive_bytes(chunk.bytes);
      write_sparsely(contents.bytes, chunk.offset, std::as_bytes(std::span(bytes)));
    }
  }
  return contents;
}

void Writer::add(const std::string& name, const Shape& shape, const SparseBuffer& bytes, const Json& attributes) {
  const ChunkGrid grid(shape);
  std::set<uint64_t> chunks;
  for (const uint64_t page : filled_pages(bytes)) {
    const uint64_t first = page * SparseBuffer::kPageSize;
    const uint64_t last = grid.index_at(first + page_bytes(bytes, page).size() - 1);
    for (uint64_t index = grid.index_at(first); index <= last; ++index) chunks.insert(index);
  }
  Json message = shape_to_json(shape);
  message.update({{"name", name}, {"fill", bytes.poison() & 0xFF}, {"attributes", attributes}});
  worker_.send(message);
  std::string data;
  for (const uint64_t index : chunks) {
    const ChunkGrid::Chunk chunk = grid.chunk(index);
    data.resize(chunk.bytes);
    bytes.read(chunk.offset, std::as_writable_bytes(std::span(data)));
    worker_.send({{"chunk", index}}, data);
  }
}

void Writer::finish(const Json& root_attributes) {
  worker_.send({{"root", root_attributes}});
  worker_.receive().at("done");
}

}  // namespace attest::hdf5
