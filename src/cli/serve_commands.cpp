#include <fcntl.h>
#include <unistd.h>

#include "base/hash.hpp"
#include "cli/commands.hpp"
#include "cli/endpoints.hpp"
#include "cli/progress.hpp"
#include "cli/terminal.hpp"
#include "runner/configuration.hpp"
#include "runner/temporary_tokens.hpp"
#include "server/dispatcher.hpp"
#include "targets/google_redirect.hpp"

namespace cogway::cli {
namespace {

// Returns whether it went on to the run's end.
bool try_to_drive(runner::StateStore& state, const store::Run& run, Fd lock, Progress& progress) {
  Findings findings;
  const std::string secrets = caller_variable(server::kSecretsVariable);
  unsetenv(server::kSecretsVariable);
  runner::Session session(state, run, std::move(lock),
                          {.secrets = Json::parse(secrets.empty() ? "{}" : secrets)}, progress, findings);
  if (session.is_ready()) session.check(runner::Depth::Faults, findings);
  if (!findings.has_errors()) session.prepare(findings);
  print_findings(findings);
  throw_if_interrupted();
  if (findings.has_errors()) {
    // Steps of a run that has begun may still be running, so that one is tried again later.
    if (run.state == plan::State::Pending) session.give_up(findings);
    return run.state == plan::State::Pending;
  }
  session.begin();
  progress.begin(session.run());
  session.drive();
  progress.flush();
  return true;
}

}  // namespace

int serve(runner::StateStore& state, const Arguments& arguments) {
  const bool is_token_given = !trim(caller_variable("COGWAY_TOKEN")).empty();
  server::serve(state.home, arguments.server, arguments.submission.settings,
                [&](const std::string& address, const std::string& token) {
                  const std::string link = address + "/t/" + (is_token_given ? "$COGWAY_TOKEN" : token);
                  if (arguments.server.is_on_demand) return;
                  print_error(
                      "serving; runs go on if this stops. Open the link in a browser, or try:  "
                      "cogway exec -- kfp run list\n");
                  if (arguments.as_json) {
                    print_json({{"address", address}, {"token", is_token_given ? Json() : Json(token)}});
                  } else {
                    print(link + "\n");
                  }
                });
}

int exec(runner::StateStore& state, const Arguments& arguments) {
  Json settings = arguments.submission.settings;
  settings["vertex"] = "local";
  const runner::Origin origin = runner::Origin::here(settings);
  runner::load_settings(state.home, origin.folder, origin.options);
  const auto program = find_program(arguments.command.front());
  if (!program) bad_input("cannot find the program {}", excerpt(arguments.command.front()));
  store::Entry entry{.kind = store::kOrigin, .id = hash_of(dump(origin)), .body = origin};
  state.database.begin();
  if (!store::entry_with_id(state.database, store::kOrigin, entry.id)) save(state.database, entry);
  state.database.commit();
  state.database.close();

  const runner::LocalServer server = runner::reach_server(state.home);
  // The server starts the command's runs, and may have been started with other variables.
  if (const Json values = runner::collect_variables(state.home, origin); !values.is_null())
    ask(server, {.method = "POST", .path = "/wake", .body = dump(values)});
  const runner::CommandToken token = runner::make_command_token(state.home, entry.id);
  Environment variables = caller_environment();
  targets::redirect_google(state.home, server.address(), token.text + "~" + entry.id, variables);
  variables["KF_PIPELINES_ENDPOINT"] = variables["COGWAY_SERVER"];
  variables["KF_PIPELINES_UI_ENDPOINT"] = server.address();  // For the links that kfp.Client prints.
  for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
  // The command takes this process's place, with its signals and its status, and keeps the server in use.
  for (const int descriptor : {server.use.get(), token.lease.get()}) fcntl(descriptor, F_SETFD, 0);
  std::signal(SIGPIPE, SIG_DFL);
  Strings words = arguments.command;
  std::vector<char*> argv;
  for (auto& word : words) argv.push_back(word.data());
  argv.push_back(nullptr);
  execv(program->c_str(), argv.data());
  system_failure("start", *program);
}

int drive_served(runner::StateStore& state, const Arguments& arguments) {
  catch_interrupts();
  auto lock = state.home.take_run(store::find_run(state.database, arguments.run).id);
  // Only now can it no longer change.
  const store::Run run = store::find_run(state.database, arguments.run);
  if (!lock || plan::is_final(run.state)) return kSucceeded;
  Progress progress(state.home);
  try {
    if (!store::is_canceling(state.database, run))
      return try_to_drive(state, run, std::move(*lock), progress) ? kSucceeded : kRefused;
  } catch (const Interrupted&) {
    return kSucceeded;  // The next driver finds the cancel in the store.
  }
  runner::Session(state, run, std::move(*lock), progress).drive();
  return kSucceeded;
}

}  // namespace cogway::cli
