#include "report/attempts.hpp"

#include "report/documents.hpp"

namespace cogway::report {

Maker::Maker(runner::StateStore& state, const store::Run& run, const store::Step& given)
    : step(given.is_cached() ? store::step_with_id(state.database, given.source) : given) {
  run_id = step.run == run.number ? run.id : store::run_numbered(state.database, step.run).id;
}

Bill::Bill(const store::Home& home, const std::string& run_id, const store::Attempt& attempt) {
  const auto text = read_file_if_present(home.ticket(run_id, attempt.token));
  const Json ticket = text ? Json::parse(*text, nullptr, false) : Json();
  if (const Json& name = member(ticket, "target"); name.is_string()) target = name;
  if (const Json& started = member(ticket, "started"); started.is_number()) {
    began = std::max(attempt.started, started.get<Millis>());  // A cluster's clock may be behind ours.
  } else if (target == "local" && attempt.ending != "unplaced") {
    began = attempt.started;
  }
  if (began != 0) duration = std::max<Millis>((attempt.ended == 0 ? now() : attempt.ended) - began, 0);
  const double hours = static_cast<double>(duration) / 3'600'000;
  gpu_hours = hours * static_cast<double>(split(attempt.gpus, ',').size());
  if (const Json& price = member(ticket, "price_per_hour"); price.is_number())
    cost = hours * price.get<double>();
}

Json totals_of(runner::StateStore& state, const store::Run& run) {
  Millis duration = 0;
  double gpu_hours = 0;
  std::optional<double> cost;
  size_t unpriced = 0;
  for (const auto& attempt : store::attempts_in_run(state.database, run.number)) {
    const Bill bill(state.home, run.id, attempt);
    duration += bill.duration;
    gpu_hours += bill.gpu_hours;
    if (bill.cost) cost = cost.value_or(0) + *bill.cost;
    if (!bill.cost && bill.began != 0) ++unpriced;
  }
  return {{"step_seconds", static_cast<double>(duration) / 1000},
          {"gpu_hours", gpu_hours},
          {"cost", cost ? Json(*cost) : Json()},
          {"unpriced_attempts", unpriced}};
}

Json document_of(const store::Attempt& attempt, const Bill& bill) {
  const char* meanwhile = bill.began == 0 ? "pending" : "running";
  return {{"attempt", attempt.number},
          {"ending", attempt.ending.empty() ? meanwhile : attempt.ending},
          {"detail", attempt.detail},
          {"gpus", split(attempt.gpus, ',')},
          {"target", bill.target},
          {"cost", bill.cost ? Json(*bill.cost) : Json()},
          {"started", utc_timestamp(attempt.started)},
          {"time", time_taken(attempt.started, attempt.ended)}};
}

}  // namespace cogway::report
