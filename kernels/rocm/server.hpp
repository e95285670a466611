// attest's end of the line to the stand-in. It keeps the code that programs load, and passes on what they do with it.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <span>

#include "attest/kernels/device.hpp"
#include "attest/kernels/rocm/memory_file.hpp"
#include "attest/kernels/rocm/modules.hpp"

namespace attest::rocm {

struct Message;

// The process that a request comes from, as it is at that moment.
struct Caller {
  MemoryFile memory;
  std::vector<Block> blocks;  // by address
};

class Handler {
 public:
  virtual ~Handler() = default;

  // The launch holds its addresses. Returns the failure that the program's next wait is to report, if any.
  virtual std::optional<Diagnostic> launch(const Caller& caller, Launch launch) = 0;
  // The program wanted a call or a property that the stand-in does not have.
  virtual void lack(const std::string& what) = 0;
  // The program gave a call bytes that it must not touch.
  virtual void misuse(const std::string& what) = 0;
  // Any other request. Throws InputError for one that it does not know.
  virtual nlohmann::json answer(const Caller& caller, const nlohmann::json& request);

  virtual bool wants_steps() const { return false; }  // copies and fills, as requests of the op "step"
  virtual std::optional<int> chip_id() const { return std::nullopt; }
};

class Server {
 public:
  explicit Server(const Architecture& arch);  // throws Unsupported if it cannot listen
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server();

  const std::string& socket_name() const { return name_; }

  void adopt(int socket) { clients_.push_back({socket}); }
  bool has_clients() const { return !clients_.empty(); }

  // Waits so long for requests, and answers those that have come. Returns early, with true, if `other` can be read.
  // Passes on what the handler throws.
  bool serve(Handler& handler, double seconds, int other = -1);

 private:
  struct Client {
    int socket = -1;
    int memory = -1;
  };

  void accept_client();
  bool serve_client(Handler& handler, Client& client);  // false if it has gone
  nlohmann::json reply_to(Handler& handler, Client& client, Message request);
  nlohmann::json launch(Handler& handler, const Client& client, const Message& request);

  const Architecture& arch_;
  Modules modules_;
  std::string name_;
  int listener_ = -1;
  std::vector<Client> clients_;
};

}  // namespace attest::rocm
