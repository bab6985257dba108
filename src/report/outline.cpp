#include "report/outline.hpp"

#include "formats/reader.hpp"
#include "report/attempts.hpp"
#include "report/documents.hpp"

namespace cogway::report {
namespace {

Json graphs_of(const plan::Plan& plan) {
  std::vector<const plan::Component*> components{plan.root};
  std::map<const plan::Component*, size_t> numbers{{plan.root, 0}};
  Json graphs = Json::array();
  for (size_t next = 0; next < components.size(); ++next) {
    Json& tasks = graphs.emplace_back(Json::array());
    for (const plan::Task& task : components[next]->graph.tasks) {
      Json& json = tasks.emplace_back();
      json["name"] = task.name;
      json["needs"] = task.needs;
      if (task.display_name != task.name) json["label"] = task.display_name;
      if (task.loop) json["loops"] = true;
      if (task.recurs) json["recurs"] = true;
      if (task.condition) json["conditional"] = true;
      if (task.is_transparent) json["transparent"] = true;
      if (!task.component->is_graph()) continue;
      const auto [entry, is_new] = numbers.emplace(task.component, components.size());
      if (is_new) components.push_back(task.component);
      json["graph"] = entry->second;
    }
  }
  return graphs;
}

}  // namespace

Json outline_of(runner::StateStore& state, const store::Run& run) {
  Findings ignored;
  std::optional<plan::Plan> plan;
  ignored.attempt("", [&] {
    plan = formats::read_plan({run.file, store::pipeline_text(state.database, run)}, ignored,
                              {.is_known = false});
  });
  Json outline{{"graphs", plan ? graphs_of(*plan) : Json::array()},
               {"parameters", Json::object()},
               {"pipeline", run.pipeline}};
  if (!plan) return outline;
  for (const auto& [name, port] : plan->root->inputs) outline["parameters"][name] = describe(port.type);
  return outline;
}

Json row_of(runner::StateStore& state, const store::Run& run, const store::Step& step) {
  Json::array_t attempts;
  for (const auto& attempt : store::attempts_of(state.database, step.id)) {
    attempts.emplace_back(Json::array_t{attempt.started, Bill(state.home, run.id, attempt).began,
                                        attempt.ended, attempt.ending});
  }
  return Json::array_t{step.id,      step.path,  name_of(step.shown_state()), step.is_cached(),
                       step.started, step.ended, excerpt(step.detail, 500),   std::move(attempts)};
}

Json heading_of(runner::StateStore& state, const store::Run& run) {
  Json json = run_summary(state.home, run);
  json.update({{"title", run.filing.title},
               {"pipeline", run.pipeline},
               {"created", run.created},
               {"ended", run.ended},
               {"canceling", !plan::is_final(run.state) && store::is_canceling(state.database, run)}});
  return json;
}

}  // namespace cogway::report
