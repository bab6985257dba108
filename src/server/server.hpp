#pragma once

#include <functional>

#include "runner/session.hpp"

namespace cogway::server {

struct Options {
  std::string host = "127.0.0.1";
  int port = 8888;
  std::string certificate;
  std::string key;
  bool allows_plain_http = false;
  Strings host_names;
  size_t most_runs = 32;
  bool is_on_demand = false;  // It ends once nothing needs it.
};

// Serves until the process is killed. `settings` are options for the runs that it is given.
[[noreturn]] void serve(
    const store::Home& home, const Options& options, const Json& settings,
    const std::function<void(const std::string& address, const std::string& token)>& on_ready);

}  // namespace cogway::server
