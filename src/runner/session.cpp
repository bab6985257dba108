#include "runner/session.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/hash.hpp"
#include "base/secret_values.hpp"
#include "base/secrets.hpp"
#include "engine/inputs.hpp"
#include "formats/parameters.hpp"
#include "formats/reader.hpp"
#include "python/compiler.hpp"
#include "runner/configuration.hpp"
#include "runner/driver.hpp"
#include "runner/pipeline_secrets.hpp"
#include "runner/root.hpp"
#include "runner/run_secrets.hpp"
#include "runner/step_cache.hpp"
#include "runner/temporary_tokens.hpp"
#include "runner/workspace.hpp"
#include "store/schema.hpp"
#include "targets/cluster/image_order.hpp"
#include "targets/local/machine.hpp"
#include "targets/router.hpp"

namespace cogway::runner {
namespace {

// Steps often wait on a network or a disk, so even a small machine runs a few at once.
constexpr size_t kFewestDefaultJobs = 4;
constexpr useconds_t kCancelPollMicros = 20'000;

std::string variable_or(const targets::Settings& settings, const std::string& name,
                        const std::string& fallback) {
  const auto given = settings.variables.find(name);
  return given == settings.variables.end() ? fallback : given->second.read().value_or(fallback);
}

std::string root_for_steps(const targets::Settings& settings, const store::Home& home) {
  std::string_view far = settings.far_root;
  if (consume(far, "claim://")) return std::format("{}/{}", targets::kClaimsFolder, far);
  if (far.size() > plan::bucket_of(far).size()) return std::string(far.substr(plan::bucket_of(far).size()));
  return settings.root.empty()       ? home.shared_root()
         : settings.root_uri.empty() ? settings.root
                                     : settings.root_uri;
}

// Gives a run that has ended its retries back, and the primary tasks of a group their helpers.
void reopen(store::Database& database, const store::Run& run) {
  store::reopen_steps(database, run.number);
  store::set_canceling(database, run, false);
  for (const auto& step : store::steps_in(database, run.number, plan::State::Succeeded)) {
    if (step.detail == kDismissed) store::retire(database, step.id);
  }
}

void record_cancel(StateStore& state, const store::Run& run) {
  // A driver suspended with Ctrl-Z heeds no signal, and may hold the store.
  if (const pid_t driver = state.home.driver_of(run.id); driver > 0) kill(driver, SIGCONT);
  store::set_canceling(state.database, run, true);
  state.database.commit();
}

Json defaults_used(const plan::Plan& plan, const plan::RunFacts& facts, const Json& given) {
  const plan::Task root{.name = plan.name, .component = plan.root};
  plan::Call call{.task = &root, .run = &facts, .inputs = plan::values_from(given)};
  engine::bind_inputs(call, {});
  std::erase_if(call.inputs, [&](const auto& input) { return given.contains(input.first); });
  return plan::to_json(call.inputs);
}

}  // namespace

StateStore::StateStore(store::Home opened) : home(std::move(opened)), database(home.database()) {
  store::migrate(database);
}

Session::Session(StateStore& state, const Submission& submission, Observer& observer, Findings& findings)
    : Session(state,
              {.id = as_uuid(random_hex(32)),
               .folder = submission.folder.empty() ? current_folder() : submission.folder,
               .options = submission.earlier_options,
               .parameters = Json::object(),
               .created = now()},
              Fd(), submission, observer, findings) {}

Session::Session(StateStore& state, store::Run run, Fd lock, const Submission& submission, Observer& observer,
                 Findings& findings)
    : state_(state),
      observer_(observer),
      run_(std::move(run)),
      lock_(std::move(lock)),
      digests_(state.database, state.home.root()) {
  findings.attempt("", [&] { load(submission, findings); });
  if (findings.has_errors()) return;
  const Start resume = submission.changes_pipeline() ? Start::ResumeWithFile : Start::Resume;
  assemble(run_.number == 0 ? Start::Fresh : resume);
  context_->keeps_checkpoints = submission.keeps_checkpoints;
}

Session::Session(StateStore& state, store::Run run, Fd lock, Observer& observer)
    : state_(state),
      observer_(observer),
      run_(std::move(run)),
      lock_(std::move(lock)),
      digests_(state.database, state.home.root()) {
  Findings ignored;
  source_ = {run_.file, store::pipeline_text(state.database, run_)};
  plan_ = formats::read_plan(source_, ignored, {.is_known = false});
  if (!plan_) bad_environment("the stored pipeline of run {} can no longer be read", run_.short_id());
  ignored.attempt("", [&] { settings_ = load_settings(state_.home, run_.folder, run_.options); });
  assemble(Start::Resume);
}

LineHandler Session::say() {
  // What follows is slow, and other processes must not wait for the store meanwhile.
  return [this](std::string_view message) {
    state_.database.commit();
    observer_.say(message);
  };
}

void Session::load(const Submission& submission, Findings& findings) {
  if (!submission.settings.empty())
    run_.options.push_back({{"folder", submission.folder.empty() ? current_folder() : submission.folder},
                            {"settings", without_secret_values(submission.settings)}});
  if (submission.settings.contains("timeout")) run_.deadline = 0;  // begin() sets it anew.
  const bool has_settings =
      findings.attempt("", [&] { settings_ = load_settings(state_.home, run_.folder, run_.options); });

  if (!submission.file.empty()) run_.file = submission.file;
  if (submission.file.empty()) {
    source_ = {run_.file, store::pipeline_text(state_.database, run_)};
  } else if (submission.text) {
    source_ = {submission.file, *submission.text};
  } else if (const auto python = python::as_python_pipeline(submission.file)) {
    if (!has_settings) return;
    python::Environments environments(state_.home, settings_.pins, say());
    source_ = python::compile(*python, environments, settings_.is_far ? "" : settings_.python, say());
  } else {
    source_ = formats::load_source(submission.file);
  }
  RunSecrets secrets(state_.home, settings_);
  Findings about_file;
  formats::Caller caller = caller_of(run_, settings_);
  caller.is_known = has_settings;
  formats::Reading reading = formats::read_pipeline(source_, about_file, caller);
  plan_ = std::move(reading.plan);
  for (const auto& finding : about_file.all()) findings.add(finding);
  if (!plan_) return;
  if (!reading.secrets.empty()) source_.text = std::move(reading.storable_text);
  run_.name = plan_->name;
  secrets.add_pipeline_secrets(submission.secrets);
  secrets.add_pipeline_secrets(reading.secrets);
  // A stored pipeline stays as it is, or its finished steps would no longer match.
  bool has_new_text = false;
  if (!submission.file.empty()) {
    const formats::BakedSecrets embedded = formats::take_embedded_credentials(source_);
    secrets.add_pipeline_secrets(embedded);
    secrets.conceal_known_values();
    has_new_text = !embedded.empty();
    if (has_new_text)
      findings.warn(
          Blame::Input, "",
          std::format("{}: has a password in a URL or an access token, where its readers see it. Take it "
                      "out, and pass it with --secret",
                      source_.name));
  }
  load_parameters(submission, secrets, findings);

  std::set<std::string> parameter_labels;
  find_secret_labels(dump(run_.parameters), parameter_labels);
  if (run_.number != 0 || submission.text) {
    std::set<std::string> labels = parameter_labels;
    if (submission.file.empty() || submission.text)
      labels.insert(plan_.value().secrets.begin(), plan_.value().secrets.end());
    secrets.recover(labels, run_);
  }
  if (secrets.rewrite(source_) || has_new_text) reread_plan(caller, findings);
  if (!plan_) return;
  // That changes this process's variables, which a server's threads must not.
  if (!submission.text) move_secret_options(secrets, !submission.settings.empty());
  plan_.value().secrets.merge(parameter_labels);
  secrets.resolve(plan_.value().secrets, run_.parameters);
  secret_values_ = secrets.get_values();
  std::erase_if(secret_values_,
                [&](const auto& entry) { return !plan_.value().secrets.contains(entry.first); });
}

void Session::load_parameters(const Submission& submission, RunSecrets& secrets, Findings& findings) {
  Findings about_parameters;
  Json parameters = plan::to_json(
      formats::read_parameters(plan_.value(),
                               {run_.file, plan::values_from(run_.parameters), submission.parameters_file,
                                submission.parameters, submission.values},
                               about_parameters));
  for (Finding finding : about_parameters.all()) {
    finding.message = redact_assignments(std::move(finding.message), submission.parameters, secrets);
    findings.add(std::move(finding));
  }
  secrets.conceal_parameters(parameters, run_.parameters, source_.text);
  run_.parameters = std::move(parameters);
}

// Only the first reading has the line numbers of the user's file, so its messages are the ones kept.
void Session::reread_plan(const formats::Caller& caller, Findings& findings) {
  auto unsupported = std::move(plan_.value().unsupported);
  Findings repeated;
  plan_ = formats::read_plan(source_, repeated, caller);
  if (plan_) plan_->unsupported = std::move(unsupported);
  for (const auto& finding : repeated.all()) {
    if (finding.severity == Severity::Error) findings.add(finding);
  }
}

// Which variables are declared as secrets is only known once the pipeline and the settings are read.
void Session::move_secret_options(const RunSecrets& secrets, bool has_new_layer) {
  std::set<std::string> names;
  for (const auto& label : plan_.value().secrets) names.insert(variable_of_label(label));
  for (Json& layer : run_.options) {
    const bool is_new = has_new_layer && &layer == &run_.options.back();
    layer["settings"] = without_secret_values(layer["settings"], [&](const auto& name, const auto& value) {
      return names.contains(name) || (is_new && secrets.is_declared_value(value));
    });
  }
}

void Session::assemble(Start start) {
  const store::Home& home = state_.home;
  facts_ = {.id = run_.id,
            .name = run_.name,
            .resource_name = run_.name + "-" + run_.short_id(),
            .created = run_.created,
            .root = root_for_steps(settings_, home),
            .workspace = home.workspace(run_.id),
            .cloud_project = variable_or(settings_, "GOOGLE_CLOUD_PROJECT", "local"),
            .cloud_location = variable_or(settings_, "GOOGLE_CLOUD_LOCATION", "us-central1")};
  if (!plan_.value().used_anywhere.empty()) {
    facts_.parameters = plan::values_from(defaults_used(plan_.value(), facts_, run_.parameters));
    facts_.parameters.merge(plan::values_from(run_.parameters));
  }
  const auto digest_of = [this](const std::string& path, const storage::Filter& filter) {
    return digests_.of(path, filter);
  };
  around_.emplace(targets::Surroundings{home, plan_.value(), facts_, digest_of, say(), source_,
                                        caller_of(run_, settings_)});
  target_ = targets::make_router(*around_, settings_);
  context_.emplace(Context{
      .plan = plan_.value(),
      .facts = facts_,
      .settings = settings_,
      .run = run_,
      .database = state_.database,
      .digests = digests_,
      .target = *target_,
      .observer = observer_,
      .world = {now, interrupt_count, [&home](const std::string& id) { return home.is_driven(id); },
                [this](const std::string& attempt) {
                  return settings_.redirects_vertex && exists(state_.home.call_mark(run_.id, attempt));
                },
                [&home](const std::string& id) { return home.take_run(id); }},
      .start = start,
      .artifact_root =
          settings_.root.empty() || plan::is_remote(settings_.root) ? home.artifacts() : settings_.root,
      .default_jobs = std::max(kFewestDefaultJobs, targets::local::core_count()),
      .state_directory = home.root(),
      .checkpoints_directory = home.checkpoints(run_.id)});
}

std::vector<PlannedStep> Session::check(Depth depth, Findings& findings) {
  for (const auto& root : roots_of(settings_)) findings.attempt("", [&] { inspect_root(root); });
  for (const auto& finding : plan_.value().unsupported) findings.add(finding);
  if (plan_.value().service && settings_.service_port == 0)
    findings.error(Error(
        Blame::Environment,
        std::format(
            "{0} is a service, which never ends. Start it with: cogway endpoint deploy NAME --service {0}",
            run_.file)));
  report_missing_secrets(plan_.value().secrets, run_, settings_, findings);
  return preview(context_.value(), depth, findings);
}

void Session::prepare(Findings& findings) {
  if (run_.number == 0) lock_ = state_.home.take_run(run_.id).value();
  // Whoever resumes a run that has failed has most likely mended its files.
  if (plan::is_final(run_.state)) remove_tree(state_.home.snapshots(run_.id));
  for (const auto& root : roots_of(settings_)) findings.attempt("", [&] { try_root(root, run_.id); });
  findings.attempt("", [&] {
    if (!settings_.redirects_vertex) return;
    server_ = reach_server(state_.home);
    settings_.server_address = server_.address();
    settings_.server_token = make_run_token(state_.home, run_.id);
    for (const auto& other : settings_.others) {
      other.second->server_address = settings_.server_address;
      other.second->server_token = settings_.server_token;
    }
  });
  // Nothing else will remove what a target has made to try its images.
  const bool is_idle = run_.number == 0 || run_.state != plan::State::Running;
  try {
    target_->prepare(findings);
  } catch (const Interrupted&) {
    if (is_idle) target_->finish();
    throw;
  }
  if (findings.has_errors() && is_idle) target_->finish();
  if (findings.has_errors() && run_.number == 0) remove_tree(state_.home.run(run_.id));
}

void Session::enqueue(store::Filing filing) {
  run_.filing = std::move(filing);
  run_.filing.is_served = true;
  run_.state = plan::State::Pending;
  run_.pipeline = store::keep_pipeline(state_.database, source_.text);
  save(state_.database, run_);
}

void Session::give_up(const Findings& findings) {
  run_.state = plan::State::Failed;
  run_.error = redact_credentials(findings.errors_text());
  if (contains(lowercase(run_.error), "export"))
    run_.error += "\nThis run's variables are those of the server that started it";
  run_.ended = now();
  save(state_.database, run_);
  state_.database.commit();
}

void Session::begin() {
  store::Database& database = state_.database;
  const bool is_new = run_.number == 0;
  const Millis limit = settings_.timeout > 0 ? settings_.timeout : plan_.value().time_limit;
  // A run that had ended gets its time and retries anew. An abandoned one goes on as it was.
  const bool had_ended = plan::is_final(run_.state);
  if (is_new || had_ended || run_.deadline == 0) run_.deadline = limit > 0 ? now() + limit : 0;
  if (had_ended) reopen(database, run_);
  if (!had_ended && context_.value().start == Start::ResumeWithFile)
    store::reopen_steps(database, run_.number);
  run_.pipeline = store::keep_pipeline(database, source_.text);
  run_.defaults = defaults_used(plan_.value(), facts_, run_.parameters);
  run_.state = plan::State::Running;
  run_.error.clear();
  run_.outputs = Json::object();
  run_.ended = 0;
  save(database, run_);
  database.commit();
  state_.home.keep_ballast();
}

void Session::drive() {
  runner::drive(context_.value());
  context_.reset();
  target_.reset();
  const store::Home& home = state_.home;
  remove_tree(home.scratch(run_.id));
  remove_tree(home.snapshots(run_.id));  // A resume takes new ones.
  // A resume may still need the workspace, and so may whoever is given a path in it.
  if (run_.state == plan::State::Succeeded && !contains(dump(run_.outputs), facts_.workspace) &&
      !is_workspace_referenced(state_, run_))
    remove_tree(facts_.workspace);
}

bool has_damaged_output(StateStore& state, const store::Run& run) {
  Digests digests(state.database, state.home.root());
  for (const auto& step : store::steps_in(state.database, run.number, plan::State::Succeeded)) {
    for (const Json& output : store::stored_json(step.outputs)) {
      if (!plan::holds_artifacts(output)) continue;
      for (const Json& artifact : output) {
        if (!is_intact(artifact.get<plan::Artifact>(), digests)) return true;
      }
    }
  }
  return false;
}

void enqueue_again(StateStore& state, store::Run run) {
  reopen(state.database, run);
  store::set_served(state.database, run);
  run.state = plan::State::Pending;
  run.error.clear();
  run.deadline = run.ended = 0;
  save(state.database, run);
}

void ask_to_cancel(StateStore& state, const store::Run& run) {
  record_cancel(state, run);
  if (const pid_t driver = state.home.driver_of(run.id); driver > 0) kill(driver, SIGUSR1);
}

store::Run cancel_run(StateStore& state, const store::Run& run, Observer& observer) {
  if (plan::is_final(run.state)) return run;
  record_cancel(state, run);
  pid_t signaled = 0;
  for (;; usleep(kCancelPollMicros)) {
    auto lock = state.home.take_run(run.id);
    store::Run latest = store::run_numbered(state.database, run.number);
    if (plan::is_final(latest.state)) return latest;
    if (lock) {
      Session session(state, std::move(latest), std::move(*lock), observer);
      session.drive();
      return session.run();
    }
    throw_if_interrupted();
    if (const pid_t driver = state.home.driver_of(run.id); driver > 0 && driver != signaled) {
      observer.say("canceling; running steps get their grace period");
      kill(driver, SIGUSR1);
      signaled = driver;
    }
  }
}

}  // namespace cogway::runner
