#include "targets/vertex/custom_jobs.hpp"

#include <algorithm>

#include "launcher/remote/stream.hpp"
#include "storage/rclone.hpp"

namespace cogway::targets::vertex {
namespace {

using launcher::Ending;
using launcher::Exit;

// The API has no watch, and a quota for reads.
constexpr Millis kShortestInterval = 500;
constexpr Millis kLongestInterval = 30'000;
// A job that was just created may be missing from a list.
constexpr Millis kListDelay = 60'000;

std::string message_of(const HttpResponse& response) {
  const std::string message = text_at(response.json(), "error.message");
  return std::format("Vertex AI answered {}: {}", response.status,
                     excerpt(message.empty() ? response.body : message, 800));
}

std::string state_of(const Json& job) {
  return replace_all(text_at(job, "state"), "JOB_STATE_", "");
}

bool is_over(const Json& job) {
  return says_any(state_of(job), {"SUCCEEDED", "FAILED", "CANCELLED", "EXPIRED"});
}

std::string path_of(const Json& job) {
  const std::string name = text_at(job, "name");
  return name.substr(name.rfind('/'));
}

class JobScheduler final : public Scheduler {
 public:
  JobScheduler(const Json& address, const store::Home& home, std::string run_id, std::string run_root)
      : api_(address), home_(home), run_id_(std::move(run_id)), run_root_(std::move(run_root)) {}

  void start(const std::vector<Followed*>& batch) override {
    for (Followed* attempt : batch) {
      // The API takes no id for a new job, so one whose answer is lost must be looked for, not sent again.
      Json launch = std::exchange(attempt->launch, nullptr);
      attempt->was_tried = true;
      attempt->is_found = false;
      const HttpResponse response = api_.call("POST", "", launch);
      attempt->is_found = true;
      changed_at_ = now();
      if (response.status == 429) {
        attempt->launch = std::move(launch);
        attempt->reason = message_of(response);
        return;
      }
      if (!response.is_good())
        attempt->exit = Exit{.ending = Ending::Unplaced, .detail = message_of(response)};
      if (response.is_good()) jobs_[attempt->token] = {response.json(), now()};
    }
  }

  void find(Followed& attempt) override {
    if (listed_at_ == 0 || attempt.was_tried) list();
    if (jobs_.contains(attempt.token) || attempt.ticket.contains("is_submitted")) return;
    // Should it appear after all, it cannot start without its orders.
    storage::ask_rclone({"deletefile", "--", run_root_ + "/" + mailbox_of(attempt.token) + ".orders"});
    attempt.exit = Exit{.ending = Ending::NeverStarted};
  }

  Millis look(const std::vector<Followed*>& live) override {
    if (live.empty()) return kLongestInterval * 100;
    const Millis interval = std::clamp((now() - changed_at_) / 10, kShortestInterval, kLongestInterval);
    if (now() - looked_at_ < interval) return looked_at_ + interval - now();
    list();
    fetch_pieces();
    for (Followed* attempt : live) look_at(*attempt);
    looked_at_ = now();
    return interval;
  }

  void stop(Followed& attempt, bool /*at_once*/) override {
    changed_at_ = now();
    if (!jobs_.contains(attempt.token)) return;
    const HttpResponse response =
        api_.call("POST", path_of(jobs_[attempt.token].job) + ":cancel", Json::object());
    // These are for a job that has ended or gone meanwhile.
    if (!response.is_good() && response.status != 400 && response.status != 404)
      bad_environment("{}", message_of(response));
  }

  bool clear(Followed& attempt) override {
    if (listed_at_ == 0) list();
    if (const auto known = jobs_.extract(attempt.token)) api_.call("DELETE", path_of(known.mapped().job));
    readers_.erase(attempt.token);
    return true;
  }

  void sweep() override {
    for (const Json& job : api_.jobs_of(run_id_))
      is_over(job) ? api_.call("DELETE", path_of(job))
                   : api_.call("POST", path_of(job) + ":cancel", Json::object());
  }

 private:
  struct Known {
    Json job;
    Millis created_at = 0;  // If this process created it, and no list has shown it yet.
  };

  void list() {
    const std::vector<Json> listed = api_.jobs_of(run_id_);
    auto before = std::exchange(jobs_, {});
    for (const Json& job : listed) {
      const std::string token = text_at(member(job, "labels"), kAttemptLabel);
      if (state_of(before[token].job) != state_of(job)) changed_at_ = now();
      jobs_[token] = {job};
    }
    std::erase_if(before, [](const auto& entry) { return now() - entry.second.created_at > kListDelay; });
    jobs_.merge(before);
    listed_at_ = now();
  }

  std::string spool() const { return home_.scratch(run_id_) + "/streams"; }

  // One call takes the new pieces of all the run's logs.
  void fetch_pieces() const {
    storage::ask_rclone(
        {"move", "--include=*.piece", "--", std::format("{}/{}", run_root_, kStreamsFolder), spool()});
  }

  void look_at(Followed& attempt) {
    const std::string& token = attempt.token;
    auto& reader =
        readers_.try_emplace(token, home_.log(run_id_, token), home_.metrics(run_id_, token)).first->second;
    for (const auto& name : list_folder(spool() + "/" + token)) {
      const std::string piece = std::format("{}/{}/{}", spool(), token, name);
      if (name.ends_with(".piece")) reader.take(read_file(piece));
      remove_tree(piece);
    }
    const Json job = jobs_.contains(token) ? jobs_[token].job : Json();
    attempt.has_started = attempt.has_started || state_of(job) == "RUNNING";
    const std::string message = excerpt(text_at(job, "error.message"), 800);
    attempt.reason = std::format("Vertex AI says {}{}", state_of(job), message.empty() ? "" : ": " + message);
    if (!job.is_null() && !is_over(job)) return;

    const std::string record = run_root_ + "/" + mailbox_of(token) + ".exit";
    const Finished read = storage::ask_rclone({"cat", "--", record});
    if (read.status != 0 && storage::list_remote(record).files > 0)
      throw Outage("cannot read an attempt's record: " + storage::cause_in(read.errors));
    attempt.exit = launcher::decode_exit(read.output);
    if (attempt.exit) return;
    const bool was_taken =
        job.is_null() || state_of(job) == "CANCELLED" ||
        says_any(lowercase(message), {"stockout", "preempt", "resources are insufficient", "internal error"});
    attempt.exit = Exit{.ending = was_taken             ? Ending::Interrupted
                                  : attempt.has_started ? Ending::Failed
                                                        : Ending::Unplaced,
                        .detail = job.is_null() ? "its CustomJob was deleted" : attempt.reason,
                        .is_suspect = contains(lowercase(message), "internal error")};
  }

  Api api_;
  const store::Home& home_;
  std::string run_id_;
  std::string run_root_;
  std::map<std::string, Known> jobs_;  // By token.
  std::map<std::string, launcher::StreamReader> readers_;
  Millis listed_at_ = 0;
  Millis looked_at_ = 0;
  Millis changed_at_ = now();
};

}  // namespace

Api::Api(const Json& address)
    : url_(std::format("{}/v1/projects/{}/locations/{}/customJobs", text_at(address, "endpoint"),
                       url_encoded(text_at(address, "project")), url_encoded(text_at(address, "location")))),
      is_local_(url_.starts_with("http://127.0.0.1:") || url_.starts_with("http://localhost:")) {
  if (!is_local_ && !url_.starts_with("https://"))
    bad_input("the endpoint {} would get a Google token unencrypted. Use https",
              excerpt(text_at(address, "endpoint")));
}

HttpResponse Api::call(const std::string& method, const std::string& path, const Json& body) {
  // `cogway serve` has a token of its own.
  const std::string own = is_local_ ? caller_variable("COGWAY_TOKEN") : "";
  HttpRequest request{.method = method,
                      .url = url_ + path,
                      .headers = {"Content-Type: application/json",
                                  "Expect:", "Authorization: Bearer " + (own.empty() ? token() : own)},
                      .body = body.is_null() ? "" : dump(body)};
  if (const std::string payer = credentials_.quota_project(); !payer.empty())
    request.headers.push_back("X-Goog-User-Project: " + payer);
  HttpResponse response;
  try {
    response = http_.call(request);
  } catch (const Outage& outage) {
    throw Outage(std::format("cannot reach Vertex AI: {}", outage.what()));
  }
  if (response.status == 401) credentials_.forget_token();
  const bool is_refused_start = response.status == 429 && method == "POST" && path.empty();
  if (response.status == 401 || (response.is_temporary() && !is_refused_start))
    throw Outage(message_of(response));
  return response;
}

std::vector<Json> Api::jobs_of(const std::string& run_id) {
  const std::string query =
      "?pageSize=100&filter=" + url_encoded(std::format(R"(labels.{}="{}")", kRunLabel, run_id));
  std::vector<Json> jobs;
  for (std::string page = "first"; !page.empty();) {
    const HttpResponse response =
        call("GET", query + (page == "first" ? "" : "&pageToken=" + url_encoded(page)));
    if (!response.is_good()) bad_environment("{}", message_of(response));
    const Json answer = response.json();
    jobs.insert(jobs.end(), member(answer, "customJobs").begin(), member(answer, "customJobs").end());
    page = text_at(answer, "nextPageToken");
  }
  return jobs;
}

std::string mailbox_of(const std::string& token) {
  return ".transit/" + token;
}

std::unique_ptr<Scheduler> make_scheduler(const Json& address, const store::Home& home,
                                          const std::string& run_id, const std::string& run_root) {
  return std::make_unique<JobScheduler>(address, home, run_id, run_root);
}

}  // namespace cogway::targets::vertex
