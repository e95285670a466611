#include "attest/kernels/rocm/server.hpp"

#include <fmt/format.h>
#include <poll.h>
#include <sys/un.h>

#include <cmath>
#include <random>

#include "attest/kernels/executor/offload_bundle.hpp"
#include "attest/kernels/rocm/wire.hpp"
#include "attest/reference/support/error.hpp"

namespace attest::rocm {
namespace {

std::vector<Block> blocks_in(std::string_view bytes) {
  std::vector<Block> blocks(bytes.size() / sizeof(Block));
  bytes.copy(reinterpret_cast<char*>(blocks.data()), blocks.size() * sizeof(Block));
  return blocks;
}

Status status_of(const std::optional<Diagnostic>& failure) {
  if (!failure) return Status::Success;
  if (failure->verdict == Verdict::Unjudged) return Status::NotSupported;
  if (failure->kind == FaultKind::OutOfBounds) return Status::IllegalAddress;
  return failure->kind == FaultKind::Hang ? Status::LaunchTimeOut : Status::LaunchFailure;
}

nlohmann::json facts_of(const Architecture& arch, const Handler& handler) {
  return {{"arch", arch.name},
          {"target", fmt::format("{}{}", arch.name, executor::kTargetFeatures)},
          {"major", arch.name[3] - '0'},
          {"minor", arch.name[4] - '0'},
          {"compute_units", arch.compute_units},
          {"lds_bytes", arch.lds_bytes},
          {"chip_id", handler.chip_id().value_or(arch.chip_id)},
          {"wants_steps", handler.wants_steps()}};
}

}  // namespace

nlohmann::json Handler::answer(const Caller& /*caller*/, const nlohmann::json& request) {
  throw InputError(fmt::format("attest has no answer to {}", request.value("op", "")));
}

Server::Server(const Architecture& arch) : arch_(arch), modules_(arch) {
  std::random_device random;
  name_ = fmt::format("attest-{:08x}{:08x}", random(), random());
  sockaddr_un address{.sun_family = AF_UNIX};
  const size_t length = offsetof(sockaddr_un, sun_path) + 1 + name_.copy(address.sun_path + 1, name_.size());
  listener_ = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (bind(listener_, reinterpret_cast<sockaddr*>(&address), length) != 0 || listen(listener_, SOMAXCONN) != 0) {
    const std::string cause = std::strerror(errno);
    close(listener_);
    throw Unsupported("cannot listen for the HIP stand-in: " + cause);
  }
}

Server::~Server() {
  close(listener_);
  for (const Client& client : clients_) {
    close(client.socket);
    close(client.memory);
  }
}

// An abstract socket has no permissions, and other users of the machine are not to feed this run.
void Server::accept_client() {
  const int socket = accept4(listener_, nullptr, nullptr, SOCK_CLOEXEC);
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid()) return adopt(socket);
  close(socket);
}

bool Server::serve(Handler& handler, double seconds, int other) {
  std::vector<pollfd> watched;
  watched.reserve(clients_.size() + 2);
  for (const Client& client : clients_) watched.push_back({client.socket, POLLIN, 0});
  watched.push_back({listener_, POLLIN, 0});
  watched.push_back({other, POLLIN, 0});
  poll(watched.data(), watched.size(), static_cast<int>(std::clamp(std::ceil(seconds * 1000), 0.0, 1e9)));
  const bool has_visitor = watched[clients_.size()].revents != 0;
  for (size_t index = clients_.size(); index-- > 0;) {
    if (watched[index].revents == 0 || serve_client(handler, clients_[index])) continue;
    close(clients_[index].socket);
    close(clients_[index].memory);
    clients_.erase(clients_.begin() + static_cast<ptrdiff_t>(index));
  }
  if (has_visitor) accept_client();
  return watched.back().revents != 0;
}

bool Server::serve_client(Handler& handler, Client& client) {
  std::optional<Message> request = receive_message(client.socket);
  if (!request) return false;
  Message reply;
  try {
    reply.head = reply_to(handler, client, *std::move(request));
  } catch (const InputError& error) {
    reply.head = {{"error", error.what()}};
  }
  return send_message(client.socket, reply);
}

nlohmann::json Server::reply_to(Handler& handler, Client& client, Message request) {
  const std::string op = request.head.at("op");
  if (op == "hello") {
    client.memory = request.file;
    return facts_of(arch_, handler);
  }
  if (op == "load") {
    try {
      return modules_.load(std::move(request.body));
    } catch (const InputError& error) {
      handler.misuse(fmt::format("a code object does not load: {}", error.what()));
      throw;
    }
  }
  if (op == "launch") return launch(handler, client, request);
  if (op != "lack" && op != "misuse") {
    return handler.answer({MemoryFile(client.memory), blocks_in(request.body)}, request.head);
  }
  op == "lack" ? handler.lack(request.head.at("what")) : handler.misuse(request.head.at("what"));
  return nlohmann::json::object();
}

nlohmann::json Server::launch(Handler& handler, const Client& client, const Message& request) {
  const nlohmann::json& head = request.head;
  const std::string_view body = request.body;
  const auto arguments = std::as_bytes(std::span(body.substr(0, head.at("argument_bytes"))));
  Launch launch{
      .code = modules_.code(head.at("module"), head.at("symbol")),
      .symbol = head.at("symbol"),
      .grid = head.at("grid"),
      .block = head.at("block"),
      .dynamic_lds_bytes = static_cast<uint32_t>(std::min<uint64_t>(head.at("lds").get<uint64_t>(), UINT32_MAX)),
      .arguments = {arguments.begin(), arguments.end()}};
  const Caller caller{MemoryFile(client.memory), blocks_in(body.substr(arguments.size()))};
  return {{"status", status_of(handler.launch(caller, std::move(launch)))}};
}

}  // namespace attest::rocm
