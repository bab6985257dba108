#pragma once

#include <memory>
#include <optional>
#include <string>

#include "formats/baked_secrets.hpp"
#include "formats/source.hpp"
#include "runner/context.hpp"
#include "runner/local_server.hpp"
#include "runner/preview.hpp"
#include "store/home.hpp"
#include "targets/surroundings.hpp"

namespace cogway::runner {

class RunSecrets;

// The state folder and its database, opened and brought up to date.
struct StateStore {
  explicit StateStore(store::Home opened);

  store::Home home;
  store::Database database;
};

// What the user gave to start, check or resume a run.
struct Submission {
  std::string file;  // May be empty for a resume.
  std::string parameters_file;
  Strings parameters;
  Json settings = Json::object();  // In the form of cogway.yaml.
  // From an API: the pipeline itself, which `file` then only names, and its parameters.
  std::optional<std::string> text;
  Json values;
  // In place of this process's own folder, and before its options.
  std::string folder;
  Json earlier_options = Json::array();
  formats::BakedSecrets secrets;  // For the markers in the stored pipeline and parameters.
  bool keeps_checkpoints = false;

  bool changes_pipeline() const { return !file.empty() || !parameters.empty() || !parameters_file.empty(); }
};

// One run in this process, from its file to its end. Each interface is a thin layer over this.
class Session {
 public:
  // Problems with the input go to `findings`, after which only is_ready() may be called.
  Session(StateStore& state, const Submission& submission, Observer& observer, Findings& findings);
  // For a stored run, whose `lock` the caller has taken.
  Session(StateStore& state, store::Run run, Fd lock, const Submission& submission, Observer& observer,
          Findings& findings);
  // For a stored run that is only to be stopped, which must work whatever has become of its settings.
  Session(StateStore& state, store::Run run, Fd lock, Observer& observer);

  bool is_ready() const { return context_.has_value(); }
  const store::Run& run() const { return run_; }
  const plan::Plan& plan() const { return plan_.value(); }
  // The values of its markers, which a driver in another process needs as Submission::secrets.
  const formats::BakedSecrets& get_secret_values() const { return secret_values_; }
  const Fd& lock() const { return lock_; }

  std::vector<PlannedStep> check(Depth depth, Findings& findings);
  // Builds, pulls and uploads what check() found missing. It comes before begin().
  void prepare(Findings& findings);
  // Stores a new run as pending, for another process to drive. The caller commits.
  void enqueue(store::Filing filing);
  // Stores a pending run as failed, for these errors.
  void give_up(const Findings& findings);
  // Stores the run as running. From here on it can be resumed and canceled.
  void begin();
  void drive();

 private:
  void load(const Submission& submission, Findings& findings);
  void load_parameters(const Submission& submission, RunSecrets& secrets, Findings& findings);
  void reread_plan(const formats::Caller& caller, Findings& findings);
  void move_secret_options(const RunSecrets& secrets, bool has_new_layer);
  void assemble(Start start);
  LineHandler say();

  StateStore& state_;
  Observer& observer_;
  store::Run run_;
  Fd lock_;
  targets::Settings settings_;
  formats::Source source_;
  std::optional<plan::Plan> plan_;
  formats::BakedSecrets secret_values_;
  plan::RunFacts facts_;
  LocalServer server_;
  Digests digests_;
  std::optional<targets::Surroundings> around_;
  std::unique_ptr<targets::Target> target_;
  std::optional<Context> context_;
};

// Whether an artifact that one of the run's steps made is gone or altered.
bool has_damaged_output(StateStore& state, const store::Run& run);

// Makes a run that has failed or was canceled pending again, for a server to drive. The caller commits.
void enqueue_again(StateStore& state, store::Run run);

// Records a cancel and tells the run's driver, if it has one. It does not wait.
void ask_to_cancel(StateStore& state, const store::Run& run);

// Stops a run, whoever drives it, and waits until its steps have gone.
store::Run cancel_run(StateStore& state, const store::Run& run, Observer& observer);

}  // namespace cogway::runner
