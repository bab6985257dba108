#pragma once

#include "store/home.hpp"

// Server tokens for steps and for the command of `cogway exec`. Each is derived from the state directory's
// token, so none is stored and a restarted server accepts them, and each expires with its holder.
namespace cogway::runner {

// Valid as TOKEN~RUN~ATTEMPT while the run has a driver or that attempt is running.
std::string make_run_token(const store::Home& home, const std::string& run_id);

struct CommandToken {
  std::string text;
  Fd lease;  // The token is valid while any process has this open.
};

// Valid as TOKEN~ORIGIN.
CommandToken make_command_token(const store::Home& home, const std::string& origin_id);

// `caller` is what follows `token`, split at each ~.
bool is_valid_temporary_token(const store::Home& home, const std::string& owner_token, std::string_view token,
                              const Strings& caller);

}  // namespace cogway::runner
