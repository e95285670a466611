// attest-hdf5 read|write FILE: attest's only caller of the HDF5 library. It speaks to attest, and to nobody else,
// in lines of JSON; a line with "chunk" is followed by that chunk's bytes.
//
//   read:   < listing   then any number of   > {name, fill}   < {chunk}... {done}
//   write:  any number of   > {name, type, dims, fill, attributes} {chunk}...   then   > {root}   < {done}
#include <fmt/format.h>
#include <sys/resource.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "worker.hpp"

namespace attest::hdf5 {
namespace {

constexpr rlim_t kMaxMemory = rlim_t{1} << 30;
constexpr std::array kTypeNames{"u1", "i1", "u2", "i4", "i8", "f2", "f4", "f8"};

void limit_process() {
  const auto lower = [](auto resource, rlim_t value) {
    rlimit limit{};
    getrlimit(resource, &limit);
    limit.rlim_cur = std::min(limit.rlim_cur, value);
    setrlimit(resource, &limit);
  };
  lower(RLIMIT_DATA, kMaxMemory);
  lower(RLIMIT_CORE, 0);
  std::signal(SIGXFSZ, SIG_IGN);  // so that a quota is an error with a message
  // Files are replaced whole and never changed, and locks fail on some cluster file systems.
  setenv("HDF5_USE_FILE_LOCKING", "FALSE", 1);
  H5dont_atexit();  // its clean-up crashes after a failed write
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  check(H5PLset_loading_state(0), "turn plugins off");
}

}  // namespace

void fail(std::string_view action) {
  std::string cause;
  const auto take_innermost = [](unsigned /*depth*/, const H5E_error2_t* error, void* text) -> herr_t {
    if (error->desc != nullptr) *static_cast<std::string*>(text) = error->desc;
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_DOWNWARD, take_innermost, &cause);
  // A failed system call comes with a page of details around the one that matters.
  constexpr std::string_view kSystemError = "error message = '";
  if (const size_t start = cause.find(kSystemError); start != std::string::npos) {
    cause.erase(0, start + kSystemError.size());
    cause.resize(std::min(cause.find('\''), cause.size()));
  }
  throw std::runtime_error(fmt::format("cannot {}: {}", action, cause));
}

Handle type_named(const std::string& name) {
  const std::array<hid_t, kTypeNames.size()> bases{H5T_STD_U8LE,  H5T_STD_I8LE,   H5T_STD_U16LE,  H5T_STD_I32LE,
                                                   H5T_STD_I64LE, H5T_IEEE_F32LE, H5T_IEEE_F32LE, H5T_IEEE_F64LE};
  const size_t index = std::find(kTypeNames.begin(), kTypeNames.end(), name) - kTypeNames.begin();
  Handle type(H5Tcopy(bases.at(index)), "make a type");
  if (name == "f2") {
    check(H5Tset_fields(type, 15, 10, 5, 0, 10), "make a half type");
    check(H5Tset_size(type, 2), "make a half type");
    check(H5Tset_ebias(type, 15), "make a half type");
  }
  return type;
}

std::string name_of_type(hid_t type) {
  for (const char* name : kTypeNames) {
    if (H5Tequal(type, type_named(name)) > 0) return name;
  }
  return "";
}

Handle file_access() {
  Handle access(H5Pcreate(H5P_FILE_ACCESS), "start HDF5");
  check(H5Pset_fapl_sec2(access), "start HDF5");
  return access;
}

void send(const Json& message, std::span<const uint8_t> bytes) {
  fmt::print("{}\n", compact_json(message));
  if (!bytes.empty()) std::fwrite(bytes.data(), 1, bytes.size(), stdout);
  std::fflush(stdout);
}

std::optional<JsonField> receive() {
  std::string line;
  for (int c = std::getchar(); c != '\n'; c = std::getchar()) {
    if (c == EOF) return std::nullopt;
    line += static_cast<char>(c);
  }
  return JsonField::parse(line, "request");
}

void receive_bytes(std::span<uint8_t> bytes) {
  if (std::fread(bytes.data(), 1, bytes.size(), stdin) != bytes.size()) throw std::runtime_error("attest hung up");
}

}  // namespace attest::hdf5

int main(int argc, char** argv) {
  using namespace attest::hdf5;
  const std::string_view mode = argc == 3 ? argv[1] : "";
  if (mode != "read" && mode != "write") {
    fmt::print(stderr, "attest-hdf5 is started by attest; see `attest bundle --help`\n");
    return 2;
  }
  try {
    limit_process();
    (mode == "read" ? serve_reads : serve_writes)(argv[2]);
    return 0;
  } catch (const std::exception& error) {
    send({{"error", error.what()}});
    return 1;
  }
}
