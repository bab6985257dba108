#pragma once

#include <mutex>

#include "server/channel.hpp"
#include "server/message.hpp"

namespace cogway::server {

// The request never reached a program that could have acted on it, so it may be sent elsewhere.
struct Unreachable : Refusal {
  explicit Unreachable(int port) : Refusal(kUnavailable, "nothing answers on port {}", port) {}
};

// Calls an HTTP server on 127.0.0.1, over connections that it keeps open. Threads may share it.
class Client : public std::enable_shared_from_this<Client> {
 public:
  // If `guard_directory` exists, connections come from the replica guard there.
  explicit Client(int port, std::string guard_directory = "")
      : port_(port), guard_directory_(std::move(guard_directory)) {}

  // Returns once the headers have come. Unless the body came with them, the response's `more` reads it,
  // and keeps this client alive meanwhile. `patience` is for each silence.
  Response send(const Request& request, Millis patience);
  // The same with the whole body.
  Response fetch(const Request& request, Millis patience);

 private:
  struct Exchange;

  std::unique_ptr<Channel> take_idle();
  std::unique_ptr<Channel> connect() const;
  Fd connect_through_guard() const;
  std::string read_piece(Exchange& exchange);

  int port_;
  std::string guard_directory_;
  std::mutex mutex_;
  std::vector<std::pair<std::unique_ptr<Channel>, Millis>> idle_;
};

}  // namespace cogway::server
