#include "targets/kubernetes/job_scheduler.hpp"

#include <algorithm>

#include "launcher/remote/stream.hpp"
#include "storage/rclone.hpp"
#include "targets/kubernetes/manifests.hpp"
#include "targets/kubernetes/reasons.hpp"

namespace cogway::targets::kubernetes {
namespace {

using launcher::Ending;
using launcher::Exit;

// Some obstacles only show in events and in Jobs. Those are asked for while something waits, ever more
// rarely.
constexpr Millis kFirstInquiry = 4000;
constexpr Millis kLongestInquiryInterval = 60'000;
constexpr Millis kLogRetry = 1000;
constexpr int kMostFinalLogTries = 3;
// For the log of a container that has ended to say more.
constexpr Millis kLogPatience = 10'000;
constexpr Millis kLongestSweep = 30'000;
constexpr Millis kForever = 3'600'000;

// What is known of one attempt beside its pods.
struct Watched {
  Watched(std::string log, std::string metrics) : reader(std::move(log), std::move(metrics)) {}

  launcher::StreamReader reader;
  std::unique_ptr<Exchange> log;
  Millis log_heard_at = 0;
  int final_log_tries = 0;  // Of streams that began after its container had ended.
  bool has_whole_log = false;

  Millis since = now();
  Obstacle from_events;
  Millis blocked_since = 0;
  bool is_job_over = false;
  bool is_deleted = false;
  bool is_cleared = false;
};

class JobScheduler final : public Scheduler {
 public:
  JobScheduler(const Json& options, const store::Home& home, const std::string& run_id)
      : options_(options),
        home_(home),
        run_id_(run_id),
        selector_("labelSelector=" + url_encoded(std::format("{}={}", kRunLabel, run_id))),
        api_(options, false),
        watch_(api_, selector_) {}

  void start(const std::vector<Followed*>& batch) override {
    watch_.keep_up();
    for (Followed* attempt : batch) {
      attempt->was_tried = true;
      try {
        create(*attempt);
      } catch (const Refused& refusal) {
        if (contains(refusal.what(), "exceeded quota")) {
          attempt->reason = refusal.what();
          return;
        }
        attempt->exit = Exit{.ending = Ending::Unplaced, .detail = refusal.what()};
      }
    }
  }

  void find(Followed& attempt) override {
    watch_.keep_up();
    const auto is_there = [&](size_t job) {
      return !api_.find(api_.path("jobs", name_for(attempt.token, job))).is_null();
    };
    if (attempt.ticket.contains("is_submitted") || is_there(0)) {
      next_inquiry_ = now();
      return;
    }
    // Job 0 is created last. Should its request still be under way, it cannot start without this.
    api_.remove(api_.path("secrets", name_for(attempt.token)));
    attempt.exit = Exit{.ending = Ending::NeverStarted};
  }

  Millis look(const std::vector<Followed*>& live) override {
    api_.http().take_news();
    alarm_ = now() + watch_.keep_up().value_or(kForever);
    inquire(live);
    for (Followed* attempt : live) look_at(*attempt);
    return alarm_ - now();
  }

  void stop(Followed& attempt, bool at_once) override {
    delete_jobs(attempt);
    if (!at_once) return;
    for (const auto& name : keys_of(watch_.pods_of(attempt.token)))
      api_.remove(api_.path("pods", name), {{"gracePeriodSeconds", 1}});
  }

  bool clear(Followed& attempt) override {
    Watched& watched = watched_of(attempt);
    delete_jobs(attempt);
    if (!watched.is_cleared) {
      api_.remove(api_.path("secrets", name_for(attempt.token)));
      if (attempt.ticket["pods"] > 1) api_.remove(api_.path("services", name_for(attempt.token)));
      watched.is_cleared = true;
    }
    // The next attempt must not start while this one may still write its checkpoint.
    for (const auto& [name, pod] : Pods(watch_.pods_of(attempt.token))) {
      if (pod.is_stranded()) api_.remove(api_.path("pods", name), {{"gracePeriodSeconds", 0}});
      if (!pod.is_over() && attempt.exit->ending != Ending::Succeeded) return false;
    }
    // Whoever removed its pod may have removed the launcher too.
    if (attempt.exit->ending == Ending::Interrupted) owner_ = nullptr;
    watch_.forget(attempt.token);
    watched_.erase(attempt.token);
    return true;
  }

  void sweep() override {
    const Json strays = api_.list(api_.path("jobs") + "?" + selector_);
    for (const Json& job : member(strays, "items"))
      api_.remove(api_.path("jobs", text_at(job, "metadata.name")));
    // They own whatever Secret or Service is left.
    api_.remove(api_.path("configmaps") + "?" + selector_);
    for (const Millis deadline = now() + kLongestSweep;
         watch_.keep_up(), !watch_.is_empty() && now() < deadline;)
      api_.http().wait(200);
  }

  void sleep(Millis longest, int wake) override {
    if (!api_.http().take_news()) api_.http().wait(longest, wake);
  }

 private:
  void wake_at(Millis time) { alarm_ = std::min(alarm_, time); }

  Watched& watched_of(const Followed& attempt) {
    return watched_
        .try_emplace(attempt.token, home_.log(run_id_, attempt.token), home_.metrics(run_id_, attempt.token))
        .first->second;
  }

  Json as_owner(const char* collection, const char* version, const char* kind, const Json& object) {
    const std::string name = text_at(object, "metadata.name");
    return {{"apiVersion", version},
            {"kind", kind},
            {"name", name},
            {"uid", at(api_.call("GET", api_.path(collection, name)), "metadata.uid")}};
  }

  void create_owned(const char* collection, Json object, const Json& owner) {
    if (object.is_null()) return;
    object["metadata"]["ownerReferences"] = Json::array({owner});
    api_.create(collection, object);
  }

  void create(Followed& attempt) {
    const Json& launch = attempt.launch;
    const Json& jobs = launch.at("jobs");
    if (attempt.ticket.contains("is_probe")) {
      // Its Job removes itself in time, and takes the rest along.
      api_.create("jobs", jobs[0]);
      const Json owner = as_owner("jobs", "batch/v1", "Job", jobs[0]);
      create_owned("secrets", launch.at("secret"), owner);
      for (Json& map : launcher_maps(attempt.token, run_id_))
        create_owned("configmaps", std::move(map), owner);
    } else {
      if (owner_.is_null()) {
        const std::vector<Json> maps = launcher_maps(run_id_, run_id_);
        for (const Json& map : maps) api_.create("configmaps", map);
        owner_ = as_owner("configmaps", "v1", "ConfigMap", maps.back());
      }
      create_owned("secrets", launch.at("secret"), owner_);
      create_owned("services", launch.at("service"), owner_);
      for (auto job = jobs.rbegin(); job != jobs.rend(); ++job) api_.create("jobs", *job);
    }
    attempt.launch = nullptr;
    watched_of(attempt).since = now();
  }

  void delete_jobs(const Followed& attempt) {
    Watched& watched = watched_of(attempt);
    for (size_t job = 0; job < attempt.ticket["jobs"] && !watched.is_deleted; ++job)
      api_.remove(api_.path("jobs", name_for(attempt.token, job)));
    watched.is_deleted = watched.is_job_over = true;
  }

  static const Pod* leader_among(const Pods& pods) {
    for (const auto& [name, pod] : pods) {
      const Json& index =
          member(at(pod.object, "metadata.annotations"), "batch.kubernetes.io/job-completion-index");
      if (at(pod.object, "metadata.labels").contains(kLeaderLabel) && (index.is_null() || index == "0"))
        return &pod;
    }
    return nullptr;
  }

  void look_at(Followed& attempt) {
    Watched& watched = watched_of(attempt);
    const Pods pods = watch_.pods_of(attempt.token);
    const Pod* leader = leader_among(pods);
    if (pods.size() >= attempt.ticket["pods"] &&
        std::ranges::all_of(pods, [](const auto& pod) { return has_started(pod.second.object); }))
      attempt.has_started = true;
    if (leader == nullptr && watched.is_job_over) return conclude(attempt, pods, nullptr);
    if (leader != nullptr) {
      const Json& main = container_status(leader->object, kMainContainer);
      const bool has_ended = leader->is_over() || !at(main, "state.terminated").is_null();
      const bool is_reading =
          !main.is_null() && at(main, "state.waiting").is_null() && follow_log(watched, *leader, has_ended);
      // The launcher's word comes seconds before the kubelet's.
      const auto& told = watched.reader.exit();
      const bool has_succeeded = told && told->ending == Ending::Succeeded && !watched.reader.has_gap();
      if (has_succeeded || (has_ended && !is_reading)) return conclude(attempt, pods, leader);
      if (leader->deleted_at != 0) wake_at(now() + kLogRetry);
    }
    if (!attempt.has_started && !watched.is_deleted) explain_wait(attempt, pods);
  }

  // Returns whether more may come.
  bool follow_log(Watched& watched, const Pod& leader, bool has_ended) {
    if (watched.reader.exit()) return false;
    if (watched.log &&
        (watched.log->has_ended || (has_ended && now() - watched.log_heard_at > kLogPatience))) {
      const HttpResponse& response = watched.log->response;
      watched.has_whole_log = watched.final_log_tries > 0 && watched.log->has_ended && response.is_good() &&
                              response.failure.empty();
      if (response.status == 401)
        api_.list(api_.path("jobs") + "?" + selector_);  // Which renews the credentials.
      watched.log.reset();
      watched.log_heard_at = now();
    }
    if (watched.log) {
      if (has_ended) wake_at(watched.log_heard_at + kLogPatience + 1);
      return true;
    }
    if (leader.is_gone || watched.has_whole_log || watched.final_log_tries >= kMostFinalLogTries)
      return false;
    if (now() - watched.log_heard_at < kLogRetry && !(has_ended && watched.final_log_tries == 0)) {
      wake_at(watched.log_heard_at + kLogRetry);
      return true;
    }
    if (has_ended) ++watched.final_log_tries;
    watched.reader.restart();
    watched.log_heard_at = now();
    watched.log = api_.stream(
        std::format("{}/log?container={}&follow=true", api_.path("pods", leader.name()), kMainContainer), 0,
        [&watched](std::string_view bytes) {
          watched.log_heard_at = now();
          watched.reader.take(bytes);
        });
    wake_at(now() + kLogPatience + 1);
    return true;
  }

  void conclude(Followed& attempt, const Pods& pods, const Pod* leader) {
    const Watched& watched = watched_of(attempt);
    const Json main = leader != nullptr ? container_status(leader->object, kMainContainer) : Json();
    std::optional<Exit> told = watched.reader.exit();
    const bool has_all = told && !watched.reader.has_gap();
    if (!told) told = launcher::decode_exit(text_at(main, "state.terminated.message"));
    if (!has_all && attempt.ticket.contains("archive")) read_archive(attempt, told);
    attempt.exit =
        told && told->ending == Ending::Succeeded ? *told : exit_of(pods, told, watched.reader.stray_line());
    if (!main.is_null()) attempt.ticket["image"] = text_at(main, "imageID");
  }

  // For a pod that has gone, or whose log was rotated, while nobody watched.
  void read_archive(const Followed& attempt, std::optional<Exit>& told) const {
    const std::string archive = attempt.ticket["archive"];
    if (storage::list_remote(archive + ".exit").files == 0) return;
    const Finished read = storage::ask_rclone({"cat", "--", archive + ".exit"});
    if (read.status != 0)
      bad_environment("cannot read an attempt's record: {}", storage::cause_in(read.errors));
    if (!told) told = launcher::decode_exit(read.output);
    storage::ask_rclone({"copyto", "--", archive + ".log", home_.log(run_id_, attempt.token)});
    storage::ask_rclone({"copyto", "--", archive + ".metrics", home_.metrics(run_id_, attempt.token)});
  }

  void explain_wait(Followed& attempt, const Pods& pods) {
    Watched& watched = watched_of(attempt);
    Obstacle obstacle = watched.from_events;
    for (const auto& [name, pod] : pods) {
      if (pod.is_over() && !has_started(pod.object) && !attempt.verdict)
        attempt.verdict = exit_of(pods, std::nullopt, "");
      Obstacle own = obstacle_of(pod.object, attempt.ticket.contains("is_probe"));
      if (own.reason.empty() || (own.is_scheduling && obstacle.patience)) continue;
      // With a limit on its wait, a step waits for nodes that do not exist yet.
      if (own.is_scheduling && nodes_ && !attempt.ticket.contains("is_flex") &&
          is_hopeless(pod.object, own.reason, *nodes_))
        own.patience = kFirstInquiry;
      obstacle = std::move(own);
    }
    attempt.reason = obstacle.reason;
    if (!obstacle.patience) {
      watched.blocked_since = 0;
      return;
    }
    if (watched.blocked_since == 0) watched.blocked_since = now();
    const Millis limit = watched.blocked_since + *obstacle.patience;
    // One that is scheduled is judged again at the next inquiry, with the nodes as they are then.
    if (now() >= limit && (!obstacle.is_scheduling || inquired_at_ >= limit))
      attempt.give_up("it can never start: " + obstacle.reason);
    if (now() < limit) wake_at(limit);
  }

  void inquire(const std::vector<Followed*>& live) {
    std::vector<Followed*> waiting;
    Millis newest = 0;
    for (Followed* attempt : live) {
      if (attempt->has_started && leader_among(watch_.pods_of(attempt->token)) != nullptr) continue;
      waiting.push_back(attempt);
      newest = std::max(newest, watched_of(*attempt).since);
    }
    if (waiting.empty()) {
      next_inquiry_.reset();
      return;
    }
    const Millis due = std::max(inquired_at_, newest) +
                       std::clamp((inquired_at_ - newest) / 2, kFirstInquiry, kLongestInquiryInterval);
    next_inquiry_ = std::min(next_inquiry_.value_or(due), due);
    if (now() >= *next_inquiry_) {
      read_jobs_and_events(waiting);
      inquired_at_ = now();
      next_inquiry_.reset();
    }
    wake_at(next_inquiry_.value_or(now() + kFirstInquiry));
  }

  void read_jobs_and_events(const std::vector<Followed*>& waiting) {
    std::map<std::string, Json> jobs;
    Json listed = api_.list(api_.path("jobs") + "?" + selector_);
    for (Json& job : listed["items"]) jobs[text_at(job, "metadata.name")] = job;
    nodes_.emplace(api_, options_);
    std::map<std::string, Json> events;  // The latest about each object.
    for (const auto* filter : {"type%3DWarning", "reason%3DNotTriggerScaleUp"}) {
      listed = api_.find(std::format("{}?fieldSelector={}", api_.path("events"), filter), true);
      for (Json& event : listed["items"]) {
        Json& kept = events[text_at(event, "involvedObject.name")];
        if (!obstacle_in(event).reason.empty() &&
            text_at(event, "lastTimestamp") >= text_at(kept, "lastTimestamp"))
          kept = std::move(event);
      }
      if (!nodes_->can_grow()) break;
    }
    for (Followed* attempt : waiting) {
      Watched& watched = watched_of(*attempt);
      const Pods& pods = watch_.pods_of(attempt->token);
      watched.from_events = {};
      const auto heed = [&](const std::string& name) {
        Obstacle obstacle = obstacle_in(events[name]);
        if (attempt->ticket.contains("is_flex") && obstacle.reason.starts_with("NotTrigger"))
          obstacle.patience.reset();
        if (!obstacle.reason.empty()) watched.from_events = std::move(obstacle);
      };
      for (const auto& [name, pod] : pods) {
        if (!has_started(pod.object) && (text_at(pod.object, "spec.nodeName").empty() ||
                                         text_at(events[name], "reason") != "NotTriggerScaleUp"))
          heed(name);
      }
      for (size_t number = 0; number < attempt->ticket["jobs"] && pods.size() < attempt->ticket["pods"];
           ++number) {
        const std::string name = name_for(attempt->token, number);
        const Json& job = jobs[name];
        heed(name);
        if (at(job, "spec.suspend") == true)
          watched.from_events = {"its Job is suspended until its queue admits it"};
        // The watch may lag behind this list, but not by a whole inquiry.
        const bool is_over = job.is_null() || at(job, "status.succeeded") > 0 || at(job, "status.failed") > 0;
        if (is_over && number == 0 && (job.is_null() || inquired_at_ > watched.since))
          watched.is_job_over = true;
      }
    }
  }

  Json options_;
  const store::Home& home_;
  std::string run_id_;
  std::string selector_;
  Api api_;
  PodWatch watch_;
  std::map<std::string, Watched> watched_;
  Json owner_;  // Set once the launcher is there.
  std::optional<Nodes> nodes_;
  std::optional<Millis> next_inquiry_;
  Millis inquired_at_ = 0;
  Millis alarm_ = 0;
};

}  // namespace

std::unique_ptr<Scheduler> make_scheduler(const Json& options, const store::Home& home,
                                          const std::string& run_id) {
  return std::make_unique<JobScheduler>(options, home, run_id);
}

}  // namespace cogway::targets::kubernetes
