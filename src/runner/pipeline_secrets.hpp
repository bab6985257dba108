#pragma once

#include "formats/reader.hpp"
#include "store/runs.hpp"
#include "targets/settings.hpp"

// Credentials among the options of a command, which must not be stored.
namespace cogway::runner {

// Turns each `--env NAME=VALUE` for which `is_secret` holds into `--env NAME`, with the value in this
// process's own environment.
using SecretPredicate = std::function<bool(const std::string& name, const std::string& value)>;
bool is_credential_variable(const std::string& name, const std::string& value);
Json without_secret_values(Json options, const SecretPredicate& is_secret = is_credential_variable);

// Where the value of `--env NAME=URL` is held instead of in NAME.
std::string get_held_variable(const std::string& name);

formats::Caller caller_of(const store::Run& run, const targets::Settings& settings);

}  // namespace cogway::runner
