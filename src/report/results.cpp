#include "report/results.hpp"

#include <algorithm>

#include "launcher/sampler.hpp"
#include "report/attempts.hpp"
#include "report/documents.hpp"

namespace cogway::report {
namespace {

// A GPU that never worked for this many percent of a moment is idle, once it has been sampled this often.
constexpr double kLeastLoad = 5;
constexpr size_t kFewestSamples = 3;
constexpr size_t kMostSteps = 200;
constexpr size_t kMostCurves = 400;
constexpr size_t kMostKeyMetrics = 4;
constexpr int64_t kStepsWithKeyMetrics = 32;
constexpr int64_t kBytesWithKeyMetrics = 64 << 10;

void add_artifacts(const store::Step& step, Results& results) {
  if (!contains(step.outputs, "Metrics\"")) return;
  const Json outputs = store::stored_json(step.outputs);
  for (const auto& [port, value] : outputs.items()) {
    if (!plan::holds_artifacts(value)) continue;
    for (const Json& artifact : value) {
      const std::string type = artifact["type"];
      if (type.ends_with("ClassificationMetrics")) {
        results.classifications.push_back({{"name", port}, {"metadata", artifact["metadata"]}});
      } else if (type.ends_with("Metrics")) {
        for (const auto& [name, metric] : artifact["metadata"].items())
          results.values[results.values.contains(name) ? port + "/" + name : name] = metric;
      }
    }
  }
}

std::string note_on_gpus(const metrics::Curves& usage) {
  size_t sampled = 0;
  size_t used = 0;
  for (const auto& [name, curve] : usage) {
    if (!name.starts_with(launcher::kGpuLoadPrefix) || curve.points.size() < kFewestSamples) continue;
    ++sampled;
    if (std::ranges::max(curve.points, {}, &metrics::Point::y).y >= kLeastLoad) ++used;
  }
  return used == sampled ? "" : std::format("it has used {} of its {}", used, counted(sampled, "GPU"));
}

Json documents_of(const metrics::Curves& curves, const metrics::Window& window, const std::string& only) {
  Json documents = Json::array();
  for (const auto& [name, curve] : curves) {
    if (only.empty() || only == name) documents.push_back(metrics::document_of(name, curve, window));
  }
  return documents;
}

}  // namespace

Results::Results(runner::StateStore& state, const store::Run& run, const store::Step& step,
                 metrics::Library& library) {
  add_artifacts(step, *this);
  const Maker maker(state, run, step);
  const store::Home& home = state.home;
  // Most steps have no file, and a run may have very many.
  if (maker.step.attempts <= 1 && !exists(home.metrics(maker.run_id, maker.step.attempt))) return;
  size_t ignored = 0;
  std::string cause;
  for (const auto& attempt : store::attempts_of(state.database, maker.step.id)) {
    const metrics::File& file = library.read(home.metrics(maker.run_id, attempt.token));
    ignored += file.ignored();
    const Millis began = std::max(Bill(home, maker.run_id, attempt).began, attempt.started);
    const double seconds_in = static_cast<double>(began - maker.step.started) / 1000;
    for (const auto& [name, series] : file.series()) {
      const bool is_usage = name.starts_with(launcher::kUsagePrefix);
      (is_usage ? usage : curves)[name].go_on(series, is_usage ? seconds_in : 0, attempt.number, cause);
    }
    cause = attempt.detail.empty() ? attempt.ending : attempt.detail;
  }
  library.trim();
  for (const auto& [name, curve] : curves) values.emplace(name, metrics::json_of(curve.points.back().y));
  note = note_on_gpus(usage);
  if (ignored == 0) return;
  note += std::format("{}$COGWAY_METRICS: ignored {} (no JSON object, or past the limit of {} names)",
                      note.empty() ? "" : "; ", counted(ignored, "line"), metrics::kMostSeries);
}

Json Results::document(const metrics::Window& window, const std::string& only) const {
  return {{"values", values},
          {"curves", documents_of(curves, window, only)},
          {"usage", documents_of(usage, window, only)},
          {"classifications", classifications},
          {"note", note}};
}

std::string describe(const Json& values) {
  Strings pairs;
  for (const auto& [name, value] : values.items()) pairs.push_back(name + "=" + short_text(value));
  return join(pairs, " ");
}

Json results_of(runner::StateStore& state, const store::Run& run, metrics::Library& library,
                size_t most_points) {
  Json steps = Json::array();
  size_t curves = 0;
  size_t left_out = 0;
  store::visit_steps(state.database, run.number, [&](const store::Step& step) {
    Results results(state, run, step, library);
    results.usage.clear();
    if (results.is_empty()) return;
    if (steps.size() >= kMostSteps || curves >= kMostCurves) {
      ++left_out;
      return;
    }
    curves += results.curves.size();
    steps.emplace_back(results.document({.most_points = most_points}))
        .update({{"id", step.id}, {"path", step.path}, {"parameters", store::stored_json(step.parameters)}});
  });
  return {{"steps", std::move(steps)}, {"left_out", left_out}};
}

Json key_metrics(runner::StateStore& state, const store::Run& run) {
  metrics::Library library(kBytesWithKeyMetrics);
  Json pairs = Json::array();
  const auto add = [&](const Json& values) {
    for (const auto& entry : values.items()) {
      const bool is_new =
          std::ranges::none_of(pairs, [&](const Json& pair) { return pair[0] == entry.key(); });
      if (is_new && pairs.size() < kMostKeyMetrics && (entry.value().is_number() || entry.value() == "NaN"))
        pairs.push_back(Json::array({entry.key(), entry.value()}));
    }
  };
  add(run.outputs);
  for (const auto& step : store::latest_steps(state.database, run.number, kStepsWithKeyMetrics)) {
    if (pairs.size() < kMostKeyMetrics) add(Results(state, run, step, library).values);
  }
  return pairs;
}

}  // namespace cogway::report
