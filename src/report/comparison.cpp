#include "report/comparison.hpp"

#include <algorithm>

#include "report/documents.hpp"
#include "report/results.hpp"
#include "runner/explanation.hpp"

namespace cogway::report {
namespace {

constexpr size_t kMostRuns = 12;
constexpr size_t kShownDigits = 12;

// Named values of several runs, in the order that they were first seen.
class Table {
 public:
  explicit Table(size_t runs) : runs_(runs) {}

  Json& row(const std::string& name) {
    const auto [place, is_new] = places_.emplace(name, rows_.size());
    if (is_new) rows_.push_back({{"name", name}, {"values", Json::array_t(runs_)}});
    return rows_[place->second];
  }

  void add(size_t run, const std::string& prefix, const Json& values) {
    for (const auto& [name, value] : values.items()) row(prefix + name)["values"][run] = value;
  }

  Json differences() const {
    Json rows = Json::array();
    for (const Json& each : rows_) {
      const Json& values = each["values"];
      if (!member(each, "changes").empty() || std::ranges::count(values, values.front()) < std::ssize(values))
        rows.push_back(each);
    }
    return rows;
  }

 private:
  size_t runs_;
  std::map<std::string, size_t> places_;
  std::vector<Json> rows_;
};

// An output's place always differs between runs; its content is what may not.
Json with_artifacts_as_text(Json values, bool by_content) {
  for (Json& value : values) {
    if (!plan::holds_artifacts(value)) continue;
    Strings parts;
    for (const Json& artifact : value) {
      const std::string digest = by_content ? artifact.value("digest", "") : "";
      parts.push_back(digest.empty() ? text_of(artifact["uri"])
                                     : "content " + digest.substr(0, kShownDigits));
    }
    value = join(parts, ", ");
  }
  return values;
}

}  // namespace

Json compare(runner::StateStore& state, const Strings& references, metrics::Library& library) {
  if (references.size() < 2 || references.size() > kMostRuns)
    bad_input("name from 2 to {} runs to compare. `cogway runs` lists them", kMostRuns);
  Json runs = Json::array();
  Table parameters(references.size());
  Table steps(references.size());
  Table results(references.size());
  std::map<std::string, std::string> first_keys;
  for (size_t i = 0; i < references.size(); ++i) {
    const store::Run run = store::find_run(state.database, references[i]);
    runs.push_back(run_summary(state.home, run));
    parameters.add(i, "", with_artifacts_as_text(run.parameters_used(), false));
    results.add(i, "", with_artifacts_as_text(run.outputs, true));
    store::visit_steps(state.database, run.number, [&](const store::Step& step) {
      results.add(i, step.path + ": ", Results(state, run, step, library).values);
      Json& row = steps.row(step.path);
      row["values"][i] = name_of(step.shown_state());
      Json& changes = row.emplace("changes", Json::array()).first.value();
      if (step.cache_key == "{}") return;
      const std::string& first_key = first_keys.emplace(step.path, step.cache_key).first->second;
      if (first_key == step.cache_key) return;
      for (const auto& change : runner::changes_between({.cache_key = first_key}, step, state.home)) {
        // That it ran again is no difference in what it did.
        if (change.part != "after") changes.push_back({{"run", i}, {"message", change.sentence}});
      }
    });
  }
  return {{"runs", std::move(runs)},
          {"parameters", parameters.differences()},
          {"steps", steps.differences()},
          {"results", results.differences()}};
}

}  // namespace cogway::report
