#include "server/schedules.hpp"

#include <print>

#include "server/cron.hpp"
#include "server/submissions.hpp"

namespace cogway::server {
namespace {

Millis read_instant(const Node& node) {
  const auto instant = node ? parse_timestamp(node.string()) : 0;
  if (!instant)
    node.fail("'{}' is not a time. Give one such as 2027-01-31T02:30:00Z", excerpt(node.string()));
  return std::max<Millis>(*instant, 0);
}

std::optional<Millis> next_after(const Json& timing, Millis instant) {
  const auto next = timing.contains("cron") ? Cron(text_of(timing["cron"])).next_after(instant)
                                            : instant + timing["interval"].get<Millis>();
  return timing["end"] == 0 || next <= timing["end"].get<Millis>() ? next : std::nullopt;
}

// The latest time that has come, given that `due` has. A schedule of seconds may have been off for a year.
Millis latest_due(const Json& timing, Millis due) {
  const Millis limit =
      timing["end"] == 0 ? get_wall_time() : std::min(get_wall_time(), timing["end"].get<Millis>());
  if (timing.contains("interval")) return limit - (limit - due) % timing["interval"].get<Millis>();
  for (Millis jump = limit - due; jump > 0;) {
    const auto next = next_after(timing, due + jump - 1);
    if (next && *next <= limit) {
      due = *next;
    } else {
      jump /= 2;
    }
  }
  return due;
}

std::string compact_time(Millis instant) {
  std::string text = utc_timestamp(instant);
  std::erase_if(text, [](char c) { return c < '0' || c > '9'; });
  return text;
}

void start_run(runner::StateStore& state, const runner::Origin& origin, store::Entry& schedule, Millis due,
               const HoldSecrets& hold_secrets) {
  Json& body = schedule.body;
  try {
    formats::BakedSecrets secrets;
    const store::Run run =
        enqueue_order(state, order_for(schedule, due), origin,
                      {.title = std::format("{}-{}", schedule.title, body["started"].get<int64_t>() + 1),
                       .description = schedule.description,
                       .experiment = schedule.parent,
                       .schedule = schedule.id,
                       .origin = {{"scheduled_at", utc_timestamp(due)}}},
                      secrets);
    hold_secrets(run.id, secrets);
    body["started"] = body["started"].get<int64_t>() + 1;
    body.erase("error");
  } catch (const Error& refusal) {
    body["error"] = refusal.what();
    std::println(stderr, "the recurring run {} could not start: {}", schedule.id, refusal.what());
  }
  body["last"] = due;
  save(state.database, schedule);
}

// Returns when it is next due; nothing if never, or if it waits for one of its runs to end.
std::optional<Millis> tend(runner::StateStore& state, const runner::Origin& origin, const std::string& id,
                           const HoldSecrets& hold_secrets) {
  for (bool is_locked = false;; is_locked = !is_locked) {
    auto schedule = store::entry_with_id(state.database, store::kSchedule, id);
    if (!schedule || schedule->state != "ENABLED") return std::nullopt;
    const Json& body = schedule->body;
    const Json& timing = body["timing"];
    const auto due = next_after(
        timing, body.value("last", timing["start"] == 0 ? schedule->created : timing["start"].get<Millis>()));
    if (!due || *due > get_wall_time()) return due;
    if (store::count_live_runs_of(state.database, id) >= body["max_concurrency"]) return std::nullopt;
    // It is read once more under the lock, since a request may be changing it.
    if (!is_locked) {
      state.database.begin();
      continue;
    }
    start_run(state, origin, *schedule,
              body["no_catchup"] == true || body.contains("error") ? latest_due(timing, *due) : *due,
              hold_secrets);
    state.database.commit();
  }
}

}  // namespace

Json read_timing(const Node& trigger) {
  const Node cron = trigger.only({"cronSchedule", "periodicSchedule"})["cronSchedule"];
  const Node period = trigger["periodicSchedule"];
  if (static_cast<bool>(cron) == static_cast<bool>(period))
    trigger.fail("the trigger needs either a cron_schedule or a periodic_schedule");
  const Node& given = cron ? cron.only({"cron", "startTime", "endTime"})
                           : period.only({"intervalSecond", "startTime", "endTime"});
  Json timing{{"start", read_instant(given["startTime"])}, {"end", read_instant(given["endTime"])}};
  if (cron) {
    timing["cron"] = cron["cron"].required_string();
    if (!Cron(cron["cron"].string()).next_after(now()))
      cron.fail("the date in '{}' never comes", excerpt(cron["cron"].string()));
    return timing;
  }
  const int64_t seconds = period["intervalSecond"].integer();
  if (seconds < 1 || seconds > INT32_MAX) period.fail("interval_second must be from 1 to {}", INT32_MAX);
  timing["interval"] = seconds * 1000;
  return timing;
}

Json order_for(const store::Entry& schedule, Millis due) {
  Json order = schedule.body.at("order");
  for (Json& value : order["parameters"]) {
    if (!value.is_string()) continue;
    std::string text = replace_all(text_of(value), "[[Index]]",
                                   std::to_string(schedule.body.at("started").get<int64_t>() + 1));
    text = replace_all(replace_all(text, "[[ScheduledTime]]", compact_time(due)), "[[CurrentTime]]",
                       compact_time(now()));
    for (const auto* macro : {"[[ScheduledTime.", "[[CurrentTime.", "[[RunUUID]]"}) {
      if (contains(text, macro))
        bad_input(
            "'{}' has a macro that Cogway does not fill. Use [[Index]], [[ScheduledTime]] or [[CurrentTime]]",
            excerpt(text));
    }
    value = text;
  }
  return order;
}

std::optional<Millis> start_due_runs(runner::StateStore& state, const runner::Origin& origin,
                                     const HoldSecrets& hold_secrets) {
  std::optional<Millis> soonest;
  for (const auto& id : store::ids_in_state(state.database, store::kSchedule, "ENABLED")) {
    const auto due = tend(state, origin, id, hold_secrets);
    state.database.roll_back();
    if (due) soonest = std::min(soonest.value_or(*due), *due);
  }
  return soonest;
}

}  // namespace cogway::server
