// The commands that drive a run: run, resume and cancel.
#include <fcntl.h>
#include <unistd.h>

#include "cli/commands.hpp"
#include "cli/documents.hpp"
#include "cli/progress.hpp"
#include "cli/terminal.hpp"
#include "launcher/record.hpp"
#include "store/hosts.hpp"

namespace cogway::cli {
namespace {

using plan::State;

constexpr size_t kMostExplainedFailures = 3;
constexpr size_t kLogLinesOfFailure = 15;
constexpr size_t kWidestLogLine = 500;

void print_failures(runner::StateStore& state, const store::Run& run) {
  const auto failed = store::steps_in(state.database, run.number, State::Failed);
  std::string text;
  for (size_t i = 0; i < std::min(failed.size(), kMostExplainedFailures); ++i) {
    const store::Step& step = failed[i];
    text += std::format("\n{} {}\n", colored(printable(step.path) + " failed:", Color::Red), step.detail);
    for (const auto& line : last_lines(state.home.log(run.id, step.attempt), kLogLinesOfFailure)) {
      text += std::format("  | {}\n", printable(line, kWidestLogLine));
    }
    if (step.attempts > 0)
      text += std::format("  whole log: cogway logs {} {}\n", run.short_id(), shell_quote(step.path));
  }
  if (failed.size() > kMostExplainedFailures) {
    text += std::format("\n{} more failed: cogway show {}\n", failed.size() - kMostExplainedFailures,
                        run.short_id());
  }
  if (failed.empty()) text += run.error + "\n";
  print_error(text + "\n");
}

int conclude(runner::StateStore& state, const store::Run& run, const Arguments& arguments, Millis began) {
  if (run.state == State::Failed) print_failures(state, run);
  print_error(describe_retained_files(state, run));
  const Color color = run.state == State::Succeeded ? Color::Green : Color::Red;
  print_error(std::format("run {} {} in {}\n", run.short_id(), colored(lowercase(name_of(run.state)), color),
                          format_duration(now() - began)));
  if (run.state != State::Succeeded) {
    print_error(
        std::format("to go on from here:  cogway resume {0}\nafter editing it:    cogway resume {0} {1}\n",
                    run.short_id(), shell_quote(run.file)));
  }
  if (arguments.as_json) {
    print_run_document(state, run);
  } else {
    print(describe_values(run.outputs, ""));
  }
  if (run.state == State::Canceled) return kCanceled;
  return run.state == State::Succeeded ? kSucceeded : kRunFailed;
}

// Returns true in a new process that has no terminal, and false in this one.
bool detach(runner::StateStore& state, const runner::Session& session) {
  const Fd nothing = open_file("/dev/null", O_RDWR);
  const Fd log = open_file(state.home.driver_log(session.run().id), O_WRONLY | O_CREAT | O_APPEND);
  // A SQLite connection must not cross a fork. The run's lock does, so the run never looks abandoned.
  state.database.close();
  Pipe has_left;
  const pid_t child = fork();
  if (child < 0) system_failure("start", "a background process");
  if (child == 0) {
    setsid();
    store::Home::name_driver(session.lock(), getpid());
    dup2(nothing.get(), STDIN_FILENO);
    dup2(nothing.get(), STDOUT_FILENO);
    dup2(log.get(), STDERR_FILENO);
  }
  // Until then, closing the terminal would still end it.
  has_left.writer.close();
  if (child != 0) read_all(has_left.reader.get(), "a pipe");
  state.database.open();
  return child == 0;
}

int drive(runner::StateStore& state, runner::Session& session, Progress& progress, Findings& findings,
          const Arguments& arguments) {
  if (session.is_ready()) session.check(runner::Depth::Faults, findings);
  if (!findings.has_errors()) session.prepare(findings);
  if (findings.has_errors()) return refuse(findings, arguments);
  print_findings(findings);
  throw_if_interrupted();

  const Millis began = session.run().number == 0 ? session.run().created : now();
  session.begin();
  const std::string id = session.run().short_id();
  if (arguments.detach && !detach(state, session)) {
    print_error(std::format("run {0} goes on in the background. Follow it with `cogway logs {0} -f`\n", id));
    if (arguments.as_json) {
      print_run_document(state, session.run());
    } else {
      print(session.run().id + "\n");
    }
    return kSucceeded;
  }
  set_hangup_log(state.home.driver_log(session.run().id));
  progress.begin(session.run());
  try {
    session.drive();
  } catch (const std::exception& failure) {
    progress.say(std::format("{}: {}\nrunning steps go on. Once that is mended:  cogway resume {}",
                             colored("error", Color::Red), failure.what(), id));
    if (arguments.as_json)
      print_json({{"run_id", session.run().id},
                  {"state", "RUNNING"},
                  {"abandoned", true},
                  {"error", failure.what()}});
    return kRunFailed;
  }
  progress.flush();
  return conclude(state, session.run(), arguments, began);
}

void require_local_driver(const store::Home& home, const store::Run& run) {
  if (const auto host = home.is_driven(run.id) ? store::find_remote_driver(home, run.id) : std::nullopt)
    bad_environment("run {} is being driven on the host or container '{}'. Run this command there",
                    run.short_id(), excerpt(*host));
}

void require_local_launchers(runner::StateStore& state, const store::Run& run) {
  for (const auto& step : store::steps_in(state.database, run.number, State::Running)) {
    if (const auto host = launcher::find_remote_launcher(state.home.record(run.id, step.attempt)))
      bad_environment(
          "the step {} of run {} is running on the host or container '{}'. Run this command there", step.path,
          run.short_id(), excerpt(*host));
  }
}

}  // namespace

int refuse(const Findings& findings, const Arguments& arguments) {
  print_findings(findings);
  if (arguments.as_json) print_json(findings_document(findings));
  return kRefused;
}

int run(runner::StateStore& state, const Arguments& arguments) {
  catch_interrupts();
  survive_hangup();
  Progress progress(state.home);
  Findings findings;
  runner::Session session(state, arguments.submission, progress, findings);
  return drive(state, session, progress, findings, arguments);
}

int resume(runner::StateStore& state, const Arguments& arguments) {
  catch_interrupts();
  survive_hangup();
  const store::Run found = store::find_run(state.database, arguments.run);
  auto lock = state.home.take_run(found.id);
  if (!lock) {
    require_local_driver(state.home, found);
    bad_environment(
        "run {0} is being driven by process {1}. Follow it with `cogway logs {0} -f`, or stop it with "
        "`cogway cancel {0}`",
        found.short_id(), state.home.driver_of(found.id));
  }
  // Only now can it no longer change.
  store::Run run = store::find_run(state.database, found.id);
  if (run.state == State::Succeeded && !arguments.submission.changes_pipeline() &&
      !runner::has_damaged_output(state, run))
    return conclude(state, run, arguments, now());
  Progress progress(state.home);
  Findings findings;
  runner::Session session(state, std::move(run), std::move(*lock), arguments.submission, progress, findings);
  return drive(state, session, progress, findings, arguments);
}

int cancel(runner::StateStore& state, const Arguments& arguments) {
  catch_interrupts();
  const store::Run before = store::find_run(state.database, arguments.run);
  if (!plan::is_final(before.state)) {
    require_local_driver(state.home, before);
    require_local_launchers(state, before);
  }
  Progress progress(state.home);
  const store::Run run = runner::cancel_run(state, before, progress);
  state.home.keep_ballast();
  progress.say(std::format("run {} {}{}", run.short_id(),
                           plan::is_final(before.state) ? "had already ended: " : "",
                           lowercase(name_of(run.state))));
  if (arguments.as_json) print_run_document(state, run);
  return kSucceeded;
}

}  // namespace cogway::cli
