#pragma once

#include "base/node.hpp"
#include "server/dispatcher.hpp"
#include "server/message.hpp"

namespace cogway::server {

namespace page {
struct Memory;
}

// A request being answered.
struct Call {
  const Request& request;
  runner::StateStore& state;
  Dispatcher& dispatcher;
  page::Memory& memory;
  runner::Origin origin;  // For the runs that it starts.
  Strings ids;            // What stood for the route's stars.
};

// A request's JSON object.
class Body {
 public:
  explicit Body(const Call& call) : Body("the request", call.request.body) {}
  // `what` is for messages.
  Body(const char* what, const std::string& text);
  Node root() const { return {document_, document_.roots().front()}; }

 private:
  Document document_;
};

// What a route writes is committed if it returns, and undone if it throws.
struct Route {
  std::string_view method;
  std::string_view pattern;  // A * stands for text without a / or a colon.
  Json (*answer)(Call&);
};

using Routes = std::vector<Route>;

// Throws a Refusal if no route matches.
Json route(const Routes& routes, std::string_view path, Call& call);

}  // namespace cogway::server
