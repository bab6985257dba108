#pragma once

#include "formats/baked_secrets.hpp"
#include "runner/session.hpp"

// Runs that are stored as pending, for a server to drive.
namespace cogway::runner {

// Where a command was given, and with which options; see load_settings.
struct Origin {
  std::string folder;
  Json options = Json::array();

  // Secret values among `settings` move to this process's variables.
  static Origin here(const Json& settings);
};

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Origin, folder, options)

struct Storable {
  Json documents;
  formats::BakedSecrets secrets;  // What the documents' markers stand for.
};

// Throws unless it is a valid pipeline.
Storable make_storable(const formats::Source& source);

struct Order {
  Json documents;
  Json parameters;
  Json settings = Json::object();
  formats::BakedSecrets secrets;  // What the markers in its documents and parameters stand for.
};

// Throws with all that is wrong with the input. The caller commits. `secrets` gets the values that the run's
// driver needs.
store::Run enqueue(StateStore& state, const Order& order, const Origin& origin, store::Filing filing,
                   formats::BakedSecrets* secrets = nullptr);

// The values of the caller's variables that the options of `origin` refer to, as a server's /wake takes them.
Json collect_variables(const store::Home& home, const Origin& origin);

// Reads an order without storing it. Gives the plan's service and its server's port, if it has one.
struct Trial {
  std::optional<plan::Service> service;
  int port = 0;
};
// With `findings`, it also checks this machine.
Trial try_order(StateStore& state, const Order& order, const Origin& origin, Findings* findings = nullptr);

}  // namespace cogway::runner
