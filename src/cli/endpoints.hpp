#pragma once

#include "cli/commands.hpp"
#include "server/client.hpp"
#include "serving/endpoints.hpp"

// What the commands on endpoints share.
namespace cogway::cli {

// Sends a request to the state folder's server, with its token.
server::Response ask(const runner::LocalServer& server, server::Request request);

// A JSON file, or standard input for "-".
std::string read_request(const std::string& path);

void print_endpoint(runner::StateStore& state, const std::string& id, const Arguments& arguments);

}  // namespace cogway::cli
