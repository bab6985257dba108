#include "serving/provenance.hpp"

#include <algorithm>
#include <set>

#include "base/error.hpp"
#include "base/files.hpp"

namespace cogway::serving {
namespace {

constexpr size_t kMostTracedArtifacts = 1000;

// An artifact lies in RUN/STEP-EXECUTION.
std::optional<store::Step> maker_of(store::Database& database, const std::string& path) {
  const Strings parts = split(path, '/');
  for (size_t i = 1; i < parts.size(); ++i) {
    const auto run = store::run_with_id(database, parts[i - 1]);
    if (run)
      return store::step_with_execution(database, run->number, parts[i].substr(parts[i].rfind('-') + 1));
  }
  return std::nullopt;
}

void add_numbers(const Json& values, Json& metrics) {
  for (auto entry = values.begin(); values.is_object() && entry != values.end(); ++entry) {
    if (entry->is_number()) metrics[entry.key()] = *entry;
  }
}

Json metrics_in(const store::Step& step, const std::string& model) {
  Json metrics = Json::object();
  for (const Json& output : store::stored_json(step.outputs)) {
    if (!plan::holds_artifacts(output)) continue;
    for (const auto& artifact : output.get<plan::Artifacts>()) {
      if (artifact.uri == model || artifact.type == "system.Metrics") add_numbers(artifact.metadata, metrics);
    }
  }
  return metrics;
}

// What steps have measured that read no other model and made none. A name that they disagree on is left out.
Json later_scores(store::Database& database, const std::string& model) {
  Json scores = Json::object();
  std::set<std::string> disputed;
  for (const auto& step : store::readers_of(database, model, kMostTracedArtifacts)) {
    const auto is_another_model = [&](const store::Link& link) {
      return link.artifact.uri != model && link.artifact.type.ends_with("Model");
    };
    if (step.state != plan::State::Succeeded ||
        std::ranges::any_of(store::lineage_of(database, step.id), is_another_model))
      continue;
    const Json measured = metrics_in(step, "");
    for (const auto& [name, value] : measured.items()) {
      if (*scores.emplace(name, value).first != value) disputed.insert(name);
    }
  }
  for (const auto& name : disputed) scores.erase(name);
  return scores;
}

Json data_behind(store::Database& database, int64_t step) {
  Json data = Json::array();
  std::set<std::string> seen;
  std::vector<int64_t> steps{step};
  for (size_t next = 0; next < steps.size() && data.size() < kMostTracedArtifacts; ++next) {
    for (const auto& [is_output, port, artifact] : store::lineage_of(database, steps[next])) {
      if (is_output || !seen.insert(artifact.uri).second) continue;
      data.push_back({{"name", port},
                      {"uri", artifact.uri},
                      {"digest", artifact.digest},
                      {"producer", artifact.producer}});
      if (const auto maker = maker_of(database, artifact.uri)) steps.push_back(maker->id);
    }
  }
  return data;
}

}  // namespace

Provenance trace(store::Database& database, const std::string& path) {
  Provenance provenance;
  if (const auto step = maker_of(database, path)) {
    provenance.lineage = {{"run", store::run_numbered(database, step->run).id},
                          {"step", step->path},
                          {"parameters", store::stored_json(step->parameters)},
                          {"data", data_behind(database, step->id)}};
    provenance.metrics = later_scores(database, path);
    provenance.metrics.update(metrics_in(*step, path));
  }
  if (const std::string file = path + "/metrics.json"; is_folder(path) && fs::is_regular_file(file)) {
    try {
      add_numbers(parse_foreign_json(read_file(file)), provenance.metrics);
    } catch (const Error& error) {
      bad_input("{}: {}", file, error.what());
    }
  }
  return provenance;
}

}  // namespace cogway::serving
