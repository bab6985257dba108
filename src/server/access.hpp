#pragma once

#include "server/message.hpp"
#include "store/home.hpp"

namespace cogway::server {

// Who may use the server.
struct Access {
  const store::Home& home;
  Strings tokens;  // The last is the state directory's, from which temporary tokens are derived.
  std::string scheme;
  Strings host_names;  // Besides localhost and addresses.

  // Throws a Refusal. A token at the start of the path, as /t/TOKEN, is taken off it.
  // What follows the token after a ~ becomes the request's caller, and both become its Authorization header.
  void admit(Request& request) const;
  // The part of that which needs no token.
  void check_site(const Request& request) const;
};

// $COGWAY_TOKEN if it is set, which steps then do not inherit; then the one in the state folder.
Strings take_tokens(const store::Home& home);

}  // namespace cogway::server
