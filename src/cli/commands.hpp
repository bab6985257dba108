#pragma once

#include <string>

#include "runner/garbage.hpp"
#include "runner/session.hpp"
#include "server/server.hpp"

namespace cogway::cli {

struct ServingArguments {
  std::string name;
  Strings models;
  std::string output;
  std::string uri;
  std::string description;
  Strings labels;
  Strings metrics;
  Strings aliases;
  std::string image;
  std::string predict_route;
  std::string health_route;
  int port = 0;

  std::string service;
  std::string gpus;
  int64_t replicas = 0;
  int traffic = 100;
  std::string gate;
  Strings verify;
  std::string patience;
  std::string request;
  std::string path;
};

// The command line, parsed.
struct Arguments {
  std::string run;
  std::string step;
  Strings runs;
  std::string example;
  std::string output;
  std::string format;
  runner::Submission submission;
  runner::GarbageRules garbage;
  server::Options server;
  ServingArguments serving;
  Strings command;
  int64_t most_runs = 20;
  int64_t attempt = 0;
  bool as_json = false;
  bool detach = false;
  bool follow = false;
};

// Each returns the exit status.
using Command = int (*)(runner::StateStore&, const Arguments&);

int run(runner::StateStore& state, const Arguments& arguments);
int resume(runner::StateStore& state, const Arguments& arguments);
int cancel(runner::StateStore& state, const Arguments& arguments);
int serve(runner::StateStore& state, const Arguments& arguments);
int exec(runner::StateStore& state, const Arguments& arguments);
int list_models(runner::StateStore& state, const Arguments& arguments);
int show_model(runner::StateStore& state, const Arguments& arguments);
int register_model(runner::StateStore& state, const Arguments& arguments);
int compare_models(runner::StateStore& state, const Arguments& arguments);
int alias_model(runner::StateStore& state, const Arguments& arguments);
int delete_model(runner::StateStore& state, const Arguments& arguments);
int deploy(runner::StateStore& state, const Arguments& arguments);
int roll_back(runner::StateStore& state, const Arguments& arguments);
int delete_endpoint(runner::StateStore& state, const Arguments& arguments);
int list_endpoints(runner::StateStore& state, const Arguments& arguments);
int show_endpoint(runner::StateStore& state, const Arguments& arguments);
int predict(runner::StateStore& state, const Arguments& arguments);
// What a server starts for each of its runs. It exits with 0 if the run is in good hands or has ended.
int drive_served(runner::StateStore& state, const Arguments& arguments);
int check(runner::StateStore& state, const Arguments& arguments);
int init(runner::StateStore& state, const Arguments& arguments);
int doctor(runner::StateStore& state, const Arguments& arguments);
int runs(runner::StateStore& state, const Arguments& arguments);
int show(runner::StateStore& state, const Arguments& arguments);
int why(runner::StateStore& state, const Arguments& arguments);
int compare(runner::StateStore& state, const Arguments& arguments);
int write_report(runner::StateStore& state, const Arguments& arguments);
int logs(runner::StateStore& state, const Arguments& arguments);
int gc(runner::StateStore& state, const Arguments& arguments);

// Reports why nothing was started.
int refuse(const Findings& findings, const Arguments& arguments);

// The one step that `name` means: by its path, the end of its path, or its display name.
store::Step find_step(runner::StateStore& state, const store::Run& run, const std::string& name);
bool is_called(const store::Step& step, const std::string& name);

// Lines of "name: value" for outputs or parameters.
std::string describe_values(const Json& stored, std::string_view indent);

}  // namespace cogway::cli
