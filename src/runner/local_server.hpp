#pragma once

#include "store/home.hpp"

// How commands find the server of their state folder.
namespace cogway::runner {

struct LocalServer {
  int port = 0;  // On 127.0.0.1, without TLS.
  std::string token;
  Fd use;  // While it is open, a server that was started on demand stays.

  std::string address() const { return "http://127.0.0.1:" + std::to_string(port); }
};

// Starts one in the background if none runs.
LocalServer reach_server(const store::Home& home);

// Made once for the state folder, and always valid.
std::string owners_token(const store::Home& home);

// The server's lock file says "PORT PID" while it takes requests, and keeps the port for the next one.
struct ServerNote {
  int port = 0;
  pid_t pid = 0;
};
ServerNote read_server_note(const store::Home& home);
void write_server_note(const Fd& lock, ServerNote note);

}  // namespace cogway::runner
