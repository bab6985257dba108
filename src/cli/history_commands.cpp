// The commands that read what is stored: runs, show and why.
#include <set>

#include "cli/commands.hpp"
#include "cli/documents.hpp"
#include "cli/step_label.hpp"
#include "cli/terminal.hpp"
#include "report/documents.hpp"
#include "report/results.hpp"

namespace cogway::cli {
namespace {

using namespace report;

constexpr size_t kWidestValue = 300;

std::string state_of(const store::Home& home, const store::Run& run) {
  return is_abandoned(home, run) ? "ABANDONED" : std::string(name_of(run.state));
}

std::string remark_on(const store::Step& step, const Results& results) {
  std::string remark = step.detail.empty() ? describe(results.values) : step.detail;
  remark = excerpt(remark, kWidestValue);
  return results.note.empty() ? remark : std::string(trim(std::format("{} ({})", remark, results.note)));
}

std::string describe_results(const Results& results) {
  std::vector<Strings> rows;
  for (const auto& [name, value] : results.values.items()) {
    Strings& row = rows.emplace_back(Strings{"", name, short_text(value)});
    if (const auto curve = results.curves.find(name); curve != results.curves.end()) {
      const metrics::Series& points = curve->second.points;
      row.push_back(std::format("at step {}; {}", points.back().x, counted(points.size(), "point")));
    }
  }
  std::string text = rows.empty() ? "" : "\nmetrics\n" + table(rows);
  rows.clear();
  for (const auto& [name, curve] : results.usage) {
    const double peak = std::ranges::max(curve.points, {}, &metrics::Point::y).y;
    rows.push_back({"", name.substr(name.find('/') + 1),
                    contains(name, "memory") ? format_bytes(std::llround(peak))
                                             : std::format("{}{}", peak, contains(name, "gpu") ? "%" : "")});
  }
  if (!rows.empty()) text += "\npeak use\n" + table(rows);
  return results.note.empty() ? text : text + "\n" + results.note + "\n";
}

void print_run(runner::StateStore& state, const store::Run& run) {
  std::string text = table({{"run", run.id},
                            {"pipeline", std::format("{} ({})", run.name, run.file)},
                            {"state", state_of(state.home, run)},
                            {"started", local_timestamp(run.created)},
                            {"time", time_taken(run.created, run.ended)}});
  if (is_abandoned(state.home, run)) {
    text += std::format(
        "\nNo process drives this run, though its steps may still run. `cogway resume {0}` goes on; `cogway "
        "cancel {0}` stops it.\n",
        run.short_id());
  }
  if (!run.error.empty()) text += "\n" + printable(run.error) + "\n";
  if (const Json parameters = run.parameters_used(); !parameters.empty())
    text += "\nparameters\n" + describe_values(parameters, "  ");
  if (!run.outputs.empty()) text += "\noutputs\n" + describe_values(run.outputs, "  ");
  std::vector<Strings> rows{{"STEP", "STATE", "TIME", "ATTEMPTS", ""}};
  metrics::Library library;
  store::visit_steps(state.database, run.number, [&](const store::Step& step) {
    rows.push_back({label_of(step.path, step.name), std::string(name_of(step.shown_state())),
                    step.is_cached() ? "cached" : time_taken(step.started, step.ended),
                    step.attempts == 0 ? "" : std::to_string(step.attempts),
                    remark_on(step, Results(state, run, step, library))});
  });
  const std::string files = describe_retained_files(state, run);
  print(text + "\n" + table(rows) + (files.empty() ? "" : "\n" + files));
}

void print_step(const Json& json, const store::Step& step, const Results& results) {
  std::string text = std::format("{}: {}{} {}\n", printable(step.path), name_of(step.shown_state()),
                                 step.is_cached() ? ", cached" : "", step.detail);
  if (step.parameters != "{}") text += "\nparameters\n" + describe_values(json["parameters"], "  ");
  std::vector<Strings> inputs;
  for (const Json& link : json["lineage"]) {
    const std::string producer = link["producer"];
    if (link["direction"] == "input")
      inputs.push_back({"", link["name"], link["uri"], producer.empty() ? "" : "from " + producer});
  }
  if (!inputs.empty()) text += "\ninputs\n" + table(inputs);
  if (step.outputs != "{}") text += "\noutputs\n" + describe_values(store::stored_json(step.outputs), "  ");
  std::vector<Strings> attempts;
  for (const Json& attempt : json["history"]) {
    const std::string gpus = join(attempt["gpus"].get<Strings>(), ",");
    attempts.push_back({"", dump(attempt["attempt"]), attempt["started"], attempt["time"], attempt["ending"],
                        attempt["target"] == "local" ? "" : "on " + text_of(attempt["target"]),
                        gpus.empty() ? "" : "GPU " + gpus, attempt["detail"]});
  }
  if (!attempts.empty()) text += "\nattempts\n" + table(attempts);
  for (const Json& attempt : json["history"]) {
    for (const Json& directory : member(attempt, "files"))
      text += std::format("  files of attempt {}: {}\n", dump(attempt["attempt"]), text_of(directory));
  }
  print(text + describe_results(results));
}

}  // namespace

std::string describe_values(const Json& stored, std::string_view indent) {
  std::string text;
  const Json values = public_values(stored);
  for (const auto& [name, value] : values.items()) {
    std::string shown = excerpt(text_of(value), kWidestValue);
    if (plan::holds_artifacts(stored[name])) {
      Strings lines;
      for (const Json& artifact : stored[name]) {
        lines.push_back(
            text_of(artifact["uri"]) +
            (artifact["metadata"].empty() ? "" : "  " + excerpt(dump(artifact["metadata"]), kWidestValue)));
      }
      shown = join(lines, std::format("\n{}  ", indent));
    }
    text += std::format("{}{}: {}\n", indent, printable(name), shown);
  }
  return text;
}

bool is_called(const store::Step& step, const std::string& name) {
  return step.path == name || step.name == name || step.path.ends_with("/" + name);
}

store::Step find_step(runner::StateStore& state, const store::Run& run, const std::string& name) {
  if (auto step = store::step_at(state.database, run.number, name)) return std::move(*step);
  std::optional<store::Step> found;
  Strings matches;
  std::set<std::string> names;
  store::visit_steps(state.database, run.number, [&](const store::Step& step) {
    names.insert(contains(name, "/") ? step.path : step.path.substr(step.path.rfind('/') + 1));
    if (!is_called(step, name)) return;
    matches.push_back(step.path);
    found = step;
  });
  if (!found)
    bad_input("run {} has no step '{}'. {}", run.short_id(), excerpt(name),
              suggest(name, {names.begin(), names.end()}));
  if (matches.size() > 1)
    bad_input("'{}' could be {} steps. Give a whole path: {}", name, matches.size(),
              excerpt(join(matches, ", "), kWidestValue));
  return std::move(*found);
}

int runs(runner::StateStore& state, const Arguments& arguments) {
  Json list = Json::array();
  std::vector<Strings> rows{{"RUN", "STATE", "STARTED", "TIME", "PIPELINE"}};
  for (const auto& run : store::recent_runs(state.database, arguments.most_runs)) {
    if (arguments.as_json) {
      list.push_back(run_summary(state.home, run));
    } else {
      rows.push_back({run.short_id(), state_of(state.home, run), local_timestamp(run.created),
                      time_taken(run.created, run.ended), run.name});
    }
  }
  if (arguments.as_json) {
    print_json({{"runs", std::move(list)}});
  } else if (rows.size() == 1) {
    print_error("There are no runs yet. Start one with `cogway run FILE`.\n");
  } else {
    print(table(rows));
  }
  return kSucceeded;
}

int show(runner::StateStore& state, const Arguments& arguments) {
  const store::Run run = store::find_run(state.database, arguments.run);
  if (arguments.step.empty()) {
    arguments.as_json ? print_run_document(state, run, true) : print_run(state, run);
    return kSucceeded;
  }
  const store::Step step = find_step(state, run, arguments.step);
  Json document = step_document(state, run, step);
  metrics::Library library;
  const Results results(state, run, step, library);
  document["metrics"] = results.values;
  document["results"] = results.document({});
  arguments.as_json ? print_json(document) : print_step(document, step, results);
  return kSucceeded;
}

int why(runner::StateStore& state, const Arguments& arguments) {
  const store::Run run = store::find_run(state.database, arguments.run);
  const store::Step step = find_step(state, run, arguments.step);
  const Json document = why_document(state, run, step);
  std::string text = std::format("{}: {}\n", printable(step.path), printable(text_of(document["reason"])));
  for (const Json& change : document["changes"])
    text += std::format("  - {}\n", printable(text_of(change["message"])));
  arguments.as_json ? print_json(document) : print(text);
  return kSucceeded;
}

}  // namespace cogway::cli
