// What the stand-in for libamdhip64 and attest say to each other. Each message is answered by one.
#pragma once

#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>

namespace attest::rocm {

// Names an abstract Unix socket on which attest listens.
inline constexpr const char* kSocketVariable = "ATTEST_STANDIN_SOCKET";
inline constexpr const char* kArchVariable = "ATTEST_STANDIN_ARCH";

// hipError_t.
enum class Status : int32_t {
  Success = 0,
  InvalidValue = 1,
  OutOfMemory = 2,
  InvalidDeviceFunction = 98,
  NoDevice = 100,
  InvalidDevice = 101,
  InvalidImage = 200,
  NotFound = 500,
  IllegalAddress = 700,
  LaunchTimeOut = 702,
  LaunchFailure = 719,
  NotSupported = 801,
};

struct Message {
  nlohmann::json head = nlohmann::json::object();
  std::string body;
  int file = -1;  // a descriptor that goes along
};

namespace wire {

inline constexpr uint64_t kMaxPartBytes = uint64_t{2} << 30;

struct Lengths {
  uint64_t head = 0;
  uint64_t body = 0;
};

// Moves all of the bytes, and a descriptor with the first of them.
inline bool transfer(int socket, char* bytes, size_t count, bool sends, int& file) {
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof file)> control{};
  for (size_t done = 0; done < count;) {
    iovec piece{bytes + done, count - done};
    msghdr header{.msg_iov = &piece, .msg_iovlen = 1, .msg_control = control.data()};
    if (done == 0 && sends == (file >= 0)) header.msg_controllen = control.size();
    cmsghdr* rights = CMSG_FIRSTHDR(&header);
    if (sends && rights != nullptr) {
      *rights = {.cmsg_len = CMSG_LEN(sizeof file), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
      std::memcpy(CMSG_DATA(rights), &file, sizeof file);
    }
    const ssize_t moved = sends ? sendmsg(socket, &header, MSG_NOSIGNAL) : recvmsg(socket, &header, MSG_CMSG_CLOEXEC);
    if (moved < 0 && errno == EINTR) continue;
    if (moved <= 0) return false;
    if (!sends && header.msg_controllen > 0) std::memcpy(&file, CMSG_DATA(rights), sizeof file);
    done += moved;
  }
  return true;
}

}  // namespace wire

// False if the other side has gone.
inline bool send_message(int socket, const Message& message) {
  const std::string head = message.head.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  const wire::Lengths lengths{head.size(), message.body.size()};
  std::string bytes = std::string(reinterpret_cast<const char*>(&lengths), sizeof lengths) + head + message.body;
  int file = message.file;
  return wire::transfer(socket, bytes.data(), bytes.size(), true, file);
}

// Nothing if the other side has gone, or sent something else.
inline std::optional<Message> receive_message(int socket) {
  Message message;
  wire::Lengths lengths;
  const auto take = [&](char* bytes, size_t count) {
    return wire::transfer(socket, bytes, count, false, message.file);
  };
  if (!take(reinterpret_cast<char*>(&lengths), sizeof lengths)) return std::nullopt;
  if (lengths.head > wire::kMaxPartBytes || lengths.body > wire::kMaxPartBytes) return std::nullopt;
  std::string head(lengths.head, '\0');
  message.body.resize(lengths.body);
  if (!take(head.data(), head.size()) || !take(message.body.data(), message.body.size())) return std::nullopt;
  message.head = nlohmann::json::parse(head, nullptr, false);
  return message.head.is_object() ? std::optional(std::move(message)) : std::nullopt;
}

}  // namespace attest::rocm
