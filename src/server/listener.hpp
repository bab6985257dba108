#pragma once

#include <atomic>
#include <functional>

#include "server/channel.hpp"

namespace cogway::server {

class Listener {
 public:
  // Port 0 takes a free one.
  Listener(const std::string& host, int port);

  int port() const { return port_; }
  bool is_loopback() const { return is_loopback_; }

  // Gives each connection a thread of its own, up to a limit, and never returns.
  [[noreturn]] void accept_all(const Tls& tls, const std::function<void(Channel&)>& serve);

 private:
  Fd socket_;
  int port_ = 0;
  bool is_loopback_ = false;
  std::atomic<int> connections_ = 0;
};

}  // namespace cogway::server
