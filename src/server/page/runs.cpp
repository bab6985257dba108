#include "report/attempts.hpp"
#include "report/comparison.hpp"
#include "report/documents.hpp"
#include "report/outline.hpp"
#include "report/report.hpp"
#include "report/results.hpp"
#include "server/page/page.hpp"
#include "server/submissions.hpp"

namespace cogway::server::page {
namespace {

constexpr int64_t kMostListedRuns = 1000;
constexpr size_t kMostComparedRows = 500;
constexpr size_t kPointsOfOverlay = 600;

store::Run run_of(const Call& call) {
  try {
    return store::find_run(call.state.database, call.ids[0]);
  } catch (const Error& error) {
    throw NotFound("{}", error.what());
  }
}

Json await_change(Call& call) {
  return {{"version", call.memory.changes.await(integer_parameter(call, "since", -1))}, {"now", now()}};
}

Json list_runs(Call& call) {
  const int64_t most = std::clamp<int64_t>(integer_parameter(call, "most", 50), 1, kMostListedRuns);
  auto runs = store::recent_runs(call.state.database, most + 1, call.request.parameter("state"),
                                 split(call.request.parameter("search"), ' '));
  const bool has_more = std::ssize(runs) > most;
  if (has_more) runs.pop_back();
  Json list = Json::array();
  for (const auto& run : runs) {
    const auto sum_up = [&]() -> Json {
      return {{"counts", store::count_steps(call.state.database, run.number)},
              {"metrics", report::key_metrics(call.state, run)}};
    };
    Json& json = list.emplace_back(report::heading_of(call.state, run));
    json.erase("outputs");
    json.update(run.ended == 0 ? sum_up() : call.memory.ended_runs.recall(run.id + dump(run.ended), sum_up));
  }
  return {{"runs", std::move(list)}, {"has_more", has_more}};
}

// A page that has the steps up to `after` gets the later ones, and those that it says were still `open`.
Json get_run(Call& call) {
  const store::Run run = run_of(call);
  std::vector<int64_t> open;
  for (const auto& id : split(call.request.parameter("open"), ','))
    open.push_back(parse_integer(id).value_or(0));
  Json steps = Json::array();
  store::visit_later_steps(
      call.state.database, run.number, integer_parameter(call, "after", 0), open,
      [&](const store::Step& step) { steps.push_back(report::row_of(call.state, run, step)); });
  return {{"run", report::heading_of(call.state, run)}, {"steps", std::move(steps)}};
}

Json get_outline(Call& call) {
  const store::Run run = run_of(call);
  return call.memory.outlines.recall(run.pipeline, [&] { return report::outline_of(call.state, run); });
}

Json get_results(Call& call) {
  const store::Run run = run_of(call);
  return call.memory.with_library(
      [&](auto& library) { return report::results_of(call.state, run, library, kPointsOfOverlay); });
}

Json get_report(Call& call) {
  return {{"html", report::as_html(report::gather(call.state, run_of(call)))}};
}

// Its stored pipeline with its options, and with the "parameters" given as -p takes them.
Json run_again(Call& call) {
  const store::Run run = run_of(call);
  if (run.filing.experiment == store::kReplicaExperiment)
    bad_input("this run was a replica of an endpoint. Deploy its model again instead");
  require_secrets(call.state, run, call.dispatcher.get_variables(run));
  runner::Submission submission{.file = run.file,
                                .text = store::pipeline_text(call.state.database, run),
                                .values = report::public_values(run.parameters),
                                .folder = run.folder,
                                .earlier_options = run.options,
                                .secrets = call.dispatcher.get_secrets(run)};
  const Body body(call);
  for (const auto& [name, value] : body.root()["parameters"].entries()) {
    submission.values.erase(name);
    submission.parameters.push_back(name + "=" + value.string());
  }
  runner::Observer nobody;
  Findings findings;
  runner::Session session(call.state, submission, nobody, findings);
  if (findings.has_errors()) bad_input("{}", findings.errors_text());
  session.enqueue({.title = run.filing.title, .description = "Again, from run " + run.short_id()});
  call.dispatcher.hold_secrets(session.run().id, session.get_secret_values());
  return {{"run_id", session.run().id}};
}

Json compare_runs(Call& call) {
  Json comparison = call.memory.with_library([&](auto& library) {
    return report::compare(call.state, split(call.request.parameter("runs"), ','), library);
  });
  size_t left_out = 0;
  for (Json& rows : comparison) {
    left_out += rows.size() - std::min(rows.size(), kMostComparedRows);
    if (rows.size() > kMostComparedRows) rows.get_ref<Json::array_t&>().resize(kMostComparedRows);
  }
  comparison["left_out"] = left_out;
  return comparison;
}

Json get_step(Call& call) {
  const auto [run, step] = require_step(call);
  const report::Maker maker(call.state, run, step);
  Json json = report::step_document(call.state, run, step);
  json["why"] = report::why_document(call.state, run, step);
  json["log_attempts"] = store::attempts_of(call.state.database, maker.step.id).size();
  return json;
}

Json get_step_results(Call& call) {
  const auto found = require_step(call);
  metrics::Window window;
  window.from = parse_double(call.request.parameter("from")).value_or(window.from);
  window.to = parse_double(call.request.parameter("to")).value_or(window.to);
  return call.memory.with_library([&](auto& library) {
    return report::Results(call.state, found.first, found.second, library)
        .document(window, call.request.parameter("curve"));
  });
}

}  // namespace

std::pair<store::Run, store::Step> require_step(const Call& call) {
  store::Step step = store::step_with_id(call.state.database, parse_integer(call.ids[0]).value_or(0));
  return {store::run_numbered(call.state.database, step.run), std::move(step)};
}

int64_t integer_parameter(const Call& call, const std::string& name, int64_t fallback) {
  const std::string text = call.request.parameter(name);
  const auto number = text.empty() ? fallback : parse_integer(text);
  if (!number) bad_input("{} must be an integer, not '{}'", name, excerpt(text));
  return *number;
}

Routes run_routes() {
  return {{"GET", "/changes", await_change},
          {"GET", "/runs", list_runs},
          {"GET", "/runs/*", get_run},
          {"GET", "/runs/*/outline", get_outline},
          {"GET", "/runs/*/results", get_results},
          {"GET", "/runs/*/totals", [](Call& call) { return report::totals_of(call.state, run_of(call)); }},
          {"GET", "/runs/*/report", get_report},
          {"POST", "/runs/*:again", run_again},
          {"GET", "/comparison", compare_runs},
          {"GET", "/steps/*", get_step},
          {"GET", "/steps/*/results", get_step_results}};
}

}  // namespace cogway::server::page
