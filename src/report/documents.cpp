#include "report/documents.hpp"

#include "report/attempts.hpp"
#include "runner/explanation.hpp"
#include "store/retained_files.hpp"

namespace cogway::report {
namespace {

Json time_of(Millis instant) {
  return instant == 0 ? Json() : Json(utc_timestamp(instant));
}

Json seconds_between(Millis started, Millis ended) {
  return started == 0 ? Json() : Json(static_cast<double>((ended == 0 ? now() : ended) - started) / 1000);
}

}  // namespace

std::string time_taken(Millis started, Millis ended) {
  return started == 0 ? "" : format_duration((ended == 0 ? now() : ended) - started);
}

std::string short_text(const Json& value) {
  return value.is_number_float() ? std::format("{:.6g}", value.get<double>()) : text_of(value);
}

bool is_abandoned(const store::Home& home, const store::Run& run) {
  return run.state == plan::State::Running && !home.is_driven(run.id);
}

Json public_values(const Json& stored) {
  Json values = stored;
  for (Json& value : values) {
    if (!plan::holds_artifacts(value)) continue;
    const bool is_list = plan::is_marked_as_list(value);
    for (Json& artifact : value) {
      artifact = {{"uri", artifact["uri"]}, {"type", artifact["type"]}, {"metadata", artifact["metadata"]}};
    }
    if (!is_list) value = Json(value.front());
  }
  return values;
}

Json run_summary(const store::Home& home, const store::Run& run) {
  Json json;
  json["run_id"] = run.id;
  json["name"] = run.name;
  json["file"] = run.file;
  json["state"] = name_of(run.state);
  json["abandoned"] = is_abandoned(home, run);
  json["error"] = run.error.empty() ? Json() : Json(run.error);
  json["created"] = time_of(run.created);
  json["ended"] = time_of(run.ended);
  json["seconds"] = seconds_between(run.created, run.ended);
  json["parameters"] = public_values(run.parameters_used());
  json["outputs"] = public_values(run.outputs);
  return json;
}

Json step_summary(const store::Step& step) {
  Json json;
  json["path"] = step.path;
  json["name"] = step.name;
  json["state"] = name_of(step.shown_state());
  json["cached"] = step.is_cached();
  json["attempts"] = step.attempts;
  json["detail"] = step.detail;
  json["seconds"] = seconds_between(step.started, step.ended);
  json["outputs"] = public_values(store::stored_json(step.outputs));
  return json;
}

Json step_document(runner::StateStore& state, const store::Run& run, const store::Step& step) {
  Json json = step_summary(step);
  json["run_id"] = run.id;
  json["parameters"] = store::stored_json(step.parameters);
  json["history"] = json["lineage"] = Json::array();
  const store::RetainedFiles retained(state.home, run.id);
  for (const auto& attempt : store::attempts_of(state.database, step.id)) {
    Json& entry = json["history"].emplace_back(document_of(attempt, Bill(state.home, run.id, attempt)));
    if (const Strings files = retained.find(attempt.token); !files.empty()) entry["files"] = files;
  }
  for (const auto& [is_output, port, artifact] : store::lineage_of(state.database, step.id)) {
    json["lineage"].push_back({{"direction", is_output ? "output" : "input"},
                               {"name", port},
                               {"uri", artifact.uri},
                               {"type", artifact.type},
                               {"digest", artifact.digest},
                               {"producer", artifact.producer}});
  }
  return json;
}

Json why_document(runner::StateStore& state, const store::Run& run, const store::Step& step) {
  const auto [reason, compared_with, changes] = runner::explain(state, run, step);
  Json list = Json::array();
  for (const auto& [part, before, after, sentence] : changes) {
    list.push_back({{"part", part},
                    {"before", before ? Json(*before) : Json()},
                    {"after", after ? Json(*after) : Json()},
                    {"message", sentence}});
  }
  return {{"run_id", run.id},
          {"path", step.path},
          {"cached", step.is_cached()},
          {"reason", reason},
          {"compared_with", compared_with.empty() ? Json() : Json(compared_with)},
          {"changes", std::move(list)}};
}

}  // namespace cogway::report
