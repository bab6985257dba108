#pragma once

#include <functional>

#include "server/channel.hpp"
#include "server/message.hpp"

namespace cogway::server {

// Either may throw a Refusal or an Error.
struct Handler {
  // Sees the request before its body is read, so that a stranger's body never is.
  std::function<void(Request&)> admit;
  std::function<Response(const Request&)> answer;
  std::function<void(unsigned status)> count;
};

// Answers one request after another, within the limits on size and time, until the connection ends.
void converse(Channel& channel, const Handler& handler);

}  // namespace cogway::server
