#include "cli/commands.hpp"
#include "cli/documents.hpp"
#include "cli/progress.hpp"
#include "cli/step_label.hpp"
#include "cli/terminal.hpp"

namespace cogway::cli {
namespace {

std::string_view forecast_of(const runner::PlannedStep& step) {
  if (step.state == plan::State::Skipped) return "skipped";
  if (step.state == plan::State::Failed) return "fails";
  if (step.is_cached) return "cached";
  return step.is_certain ? "runs" : "may run";
}

}  // namespace

int check(runner::StateStore& state, const Arguments& arguments) {
  catch_interrupts();
  Progress progress(state.home);
  Findings findings;
  runner::Session session(state, arguments.submission, progress, findings);
  if (!session.is_ready()) return refuse(findings, arguments);
  const auto steps = session.check(runner::Depth::Plan, findings);

  if (arguments.as_json) {
    Json document = findings_document(findings);
    for (const auto& step : steps) {
      Json& json = document["steps"].emplace_back(step.details);
      json["path"] = step.path;
      json["name"] = step.name;
      json["forecast"] = forecast_of(step);
      json["cached"] = step.is_cached;
      json["where"] = step.where;
      json["resources"] = step.resources;
    }
    print_json(document);
  } else {
    std::vector<Strings> rows{{"STEP", "FORECAST", "WHERE", "NEEDS"}};
    for (const auto& step : steps)
      rows.push_back(
          {label_of(step.path, step.name), std::string(forecast_of(step)), step.where, step.resources});
    if (std::ranges::all_of(steps, [](const auto& step) { return step.resources.empty(); }))
      rows.front().back().clear();
    print(table(rows));
  }
  print_findings(findings);
  return findings.has_errors() ? kRefused : kSucceeded;
}

}  // namespace cogway::cli
