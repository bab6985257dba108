#include "targets/ssh/ssh_target.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <algorithm>

#include "base/hash.hpp"
#include "plan/artifact.hpp"
#include "targets/cluster/http.hpp"
#include "targets/local/attachments.hpp"
#include "targets/ssh/link.hpp"
#include "targets/ssh/wire.hpp"
#include "targets/tickets.hpp"

namespace cogway::targets::ssh {
namespace {

using plan::Job;

constexpr Millis kLongestOutage = 600'000;
constexpr int kLongestRetrySeconds = 30;
constexpr int kMostMessagesAtOnce = 256;

int64_t size_of(const std::string& path) {
  return exists(path) ? static_cast<int64_t>(fs::file_size(path)) : 0;
}

class SshTarget final : public Elsewhere {
 public:
  SshTarget(const Surroundings& around, const Settings& settings)
      : around_(around),
        settings_(settings),
        link_(settings, around.say),
        attachments_(around.home, settings, around.facts.id, around.say) {
    wake_at(timer_.get());
  }

  Json address() override {
    Json options = settings_.options;
    std::erase_if(options.get_ref<Json::object_t&>(), [](const auto& entry) {
      return entry.first != "ssh" && entry.first != "folder" && entry.first != "setup";
    });
    return options;
  }

  std::string find_offer(Findings& findings) override {
    std::string offer;
    is_usable_ = findings.attempt(
        "", [&] { offer = link_.host() + ": " + text_of(call({{"call", "examine"}}, &findings)); });
    return offer;
  }

  void place(Job& /*job*/) override {}

  Fit fit_of(const Job& job, const plan::Placement& placement) override {
    Job placed = job;
    placed.take(placement);
    try {
      return call(about("fit", placed));
    } catch (const Error&) {
      return Fit::NoEngine;
    }
  }

  std::string inspect(const Job& job, Findings& findings) override {
    examine(findings);
    attachments_.inspect(job, findings);
    return is_usable_ ? text_of(call(about("inspect", job), &findings)) : settings_.name;
  }

  void prepare(Findings& findings) override {
    attachments_.prepare(findings);
    if (is_usable_) call({{"call", "prepare"}}, &findings);
  }

  std::optional<Identity> identify(const Job& job, bool may_build) override {
    Json message = about("identify", job);
    message["may_build"] = may_build;
    // An imported path that this machine lacks is the cluster's.
    Json& imports = message["imports"] = Json::array();
    visit_artifacts(message["job"]["inputs"], [&](plan::Artifact& artifact) {
      if (artifact.is_external() && !plan::is_remote(artifact.uri) && !exists(artifact.uri))
        imports.push_back(artifact.uri);
    });
    const Json answer = call(message);
    if (answer.is_null()) return std::nullopt;
    auto identity = answer.get<Identity>();
    identity.parts["machine"] = link_.host();
    return identity;
  }

  void submit(const Job& job, const Attempt& attempt) override {
    if (!link_.is_open()) connect();  // The router retries after an Outage.
    Json message{{"call", "submit"}, {"job", json_of(job, around_.plan)}, {"attempt", attempt}};
    visit_artifacts(message["job"]["inputs"], [&](plan::Artifact& artifact) { bring(artifact); });
    for (const auto& attachment : job.program().attachments) {
      if (attachment.kind != plan::Attachment::Kind::LocalCopy) continue;
      upload(fs::canonical(attachments_.snapshot_of(attachment.source).value_or(attachment.source)),
             std::format("runs/{}/snapshots/{}", around_.facts.id, hash_of(attachment.source)), false);
    }
    Json ticket = ticket_for(job, attempt, settings_);
    ticket["where"] = whereabouts(*this, settings_);
    make_folders(around_.home.attempts(around_.facts.id));
    write_file(around_.home.ticket(around_.facts.id, attempt.token), dump(ticket));
    // If the link breaks now, the next agent finds out whether it got through.
    try_call(message, nullptr);
    adopt(attempt.token);
  }

  void adopt(const std::string& token) override { cancel_level(token, 0); }
  void cancel(const std::string& token, bool at_once) override {
    if (stops_.contains(token)) cancel_level(token, at_once ? 2 : 1);
  }

  std::vector<Ended> wait(std::optional<Millis> /*timeout*/) override {
    uint64_t expiries = 0;
    const bool is_due =
        read(timer_.get(), &expiries, sizeof expiries) > 0 || retry_seconds_ == 0 || !untold_.empty();
    if (!link_.is_open() && !stops_.empty() && is_due) reconnect();
    if (link_.is_open() && !untold_.empty()) tell_followed();
    pollfd source{link_.socket(), POLLIN, 0};
    for (int count = 0; link_.is_open() && count < kMostMessagesAtOnce && poll(&source, 1, 0) > 0; ++count)
      hear();
    return std::exchange(ended_, {});
  }

  std::vector<Waiting> take_waiting() override { return std::exchange(waiting_, {}); }
  int descriptor() override { return events_.get(); }

  void expect_leftovers() override { has_leftovers_ = true; }

  void finish() override {
    Findings ignored;  // It only tidies.
    ignored.attempt("", [&] {
      if (has_leftovers_ && !link_.is_open()) connect();
      if (has_leftovers_) try_call({{"call", "finish"}}, nullptr);
    });
    link_.close();
  }

  std::optional<std::string> signature_of(const std::string& uri) override {
    return is_inside(uri, prefix())
               ? text_of(call({{"call", "signature"}, {"path", uri.substr(prefix().size())}}))
               : "";
  }

  bool has_checkpoint(const Job& job) override { return call(about("has_checkpoint", job)); }
  void promise_volume(const std::string& name) override {
    call({{"call", "promise_volume"}, {"name", name}});
  }
  void create_volume(const std::string& name, const Json& /*claim*/) override {
    call({{"call", "create_volume"}, {"name", name}});
  }
  bool delete_volume(const std::string& name) override {
    return call({{"call", "delete_volume"}, {"name", name}});
  }

 private:
  std::string prefix() const { return "ssh://" + link_.host(); }
  Json about(const char* name, const Job& job) const {
    return {{"call", name}, {"job", json_of(job, around_.plan)}};
  }

  static void visit_artifacts(Json& values, const std::function<void(plan::Artifact&)>& visit) {
    for (Json& value : values) {
      if (!plan::holds_artifacts(value)) continue;
      for (Json& json : value) {
        auto artifact = json.get<plan::Artifact>();
        visit(artifact);
        json.update(Json(artifact));
      }
    }
  }

  // Returns the path there. `place` is within the agent's state folder.
  std::string upload(const std::string& path, const std::string& place, bool follows_links) {
    std::string to = far_folder_ + "/" + place;
    if (uploaded_.contains(to)) return to;
    around_.say(std::format("copying {} ({}) to {}", path, format_bytes(disk_usage(path)), link_.host()));
    link_.upload(path, to, follows_links);
    uploaded_.insert(to);
    return to;
  }

  void bring(plan::Artifact& artifact) {
    if (is_inside(artifact.uri, prefix())) {
      artifact.uri.erase(0, prefix().size());
    } else if (!plan::is_remote(artifact.uri) && exists(artifact.uri)) {
      const std::string state = hash_of(artifact.uri + storage::signature_of(artifact.uri).text);
      artifact.uri =
          upload(artifact.uri,
                 std::format("downloads/{}/{}", state, fs::path(artifact.uri).filename().string()), true);
      artifact.signature.clear();
    }
  }

  void cancel_level(const std::string& token, int level) {
    stops_[token] = std::max(stops_[token], level);
    untold_.insert(token);
  }

  void wake_at(int fd) const {
    epoll_event event{.events = EPOLLIN};
    epoll_ctl(events_.get(), EPOLL_CTL_ADD, fd, &event);
  }

  void set_timer(int seconds) const {
    const itimerspec time{.it_value = {.tv_sec = seconds, .tv_nsec = 1}};
    timerfd_settime(timer_.get(), 0, &time, nullptr);
  }

  void connect() {
    link_.open();
    wake_at(link_.socket());
    const auto reply = try_call({{"settings", json_of(settings_)},
                                 {"facts", json_of(around_.facts)},
                                 {"source", around_.source},
                                 {"caller", around_.caller}},
                                nullptr);
    if (!reply) throw Outage(std::format("Cogway does not start on {}: {}", link_.host(), complaint_));
    far_folder_ = *reply;
    for (const auto& entry : stops_) untold_.insert(entry.first);
    set_timer(0);
    if (std::exchange(retry_seconds_, 0) > 0) around_.say(settings_.name + ": answers again");
  }

  void connect_patiently() {
    for (const Millis deadline = now() + kLongestOutage; !link_.is_open();) {
      try {
        connect();
      } catch (const Outage&) {
        if (far_folder_.empty() || now() > deadline) throw;
        sleep(2);
        throw_if_interrupted();
      }
    }
  }

  void reconnect() {
    try {
      connect();
    } catch (const Error& error) {
      untold_.clear();
      if (std::ranges::any_of(stops_, [](const auto& entry) { return entry.second == 2; }))
        bad_environment("the steps on {} cannot be stopped: {}", settings_.name, error.what());
      if (retry_seconds_ == 0)
        around_.say(
            std::format("{}: {}. Its jobs go on, and it is tried again", settings_.name, error.what()));
      set_timer(retry_seconds_ = std::clamp(retry_seconds_ * 2, 1, kLongestRetrySeconds));
    }
  }

  void tell_followed() {
    Json attempts = Json::object();
    for (const auto& token : std::exchange(untold_, {})) {
      if (!stops_.contains(token)) continue;
      attempts[token] = {{"stop", stops_[token]},
                         {"log", size_of(around_.home.log(around_.facts.id, token))},
                         {"metrics", size_of(around_.home.metrics(around_.facts.id, token))}};
    }
    if (!send(link_.socket(), {{"follow", std::move(attempts)}})) hang_up();
  }

  void hang_up() {
    epoll_ctl(events_.get(), EPOLL_CTL_DEL, link_.socket(), nullptr);
    complaint_ = link_.close();
    set_timer(0);
  }

  // Takes one message. Returns it if it answers a call.
  std::optional<Json> hear() {
    auto message = receive(link_.socket());
    if (!message) hang_up();
    if (!message || message->contains("reply") || message->contains("error")) return message;
    const std::string token = text_at(*message, "token");
    if (message->contains("say")) around_.say(text_at(*message, "say"));
    if (message->contains("reason")) note_wait(token, text_at(*message, "reason"));
    for (const auto& [name, path] : {std::pair{"log", around_.home.log(around_.facts.id, token)},
                                     {"metrics", around_.home.metrics(around_.facts.id, token)}}) {
      const Fd file = message->contains(name) ? try_open(path, O_WRONLY | O_CREAT | O_APPEND) : Fd();
      if (file) std::ignore = write_all(file.get(), (*message)[name].get_ref<const std::string&>());
    }
    if (auto exit = launcher::decode_exit(text_at(*message, "exit")); exit && stops_.erase(token) > 0) {
      visit_artifacts(exit->outputs, [&](plan::Artifact& artifact) {
        if (!plan::is_remote(artifact.uri)) artifact.uri.insert(0, prefix());
      });
      exit->ended = std::min(exit->ended, now());
      ended_.push_back({token, std::move(*exit)});
    }
    return std::nullopt;
  }

  void note_wait(const std::string& token, const std::string& reason) {
    waiting_.push_back({token, reason});
    Json ticket = read_ticket(around_, token);
    if (reason.empty() && ticket.emplace("started", now()).second)
      publish_file(around_.home.ticket(around_.facts.id, token), dump(ticket));
  }

  // Nothing if the link broke.
  std::optional<Json> try_call(const Json& message, Findings* findings) {
    // The agent may be sending a log, and reads nothing until that has been taken.
    for (pollfd source{link_.socket(), POLLIN, 0}; link_.is_open() && poll(&source, 1, 0) > 0;) hear();
    if (link_.is_open() && !send(link_.socket(), message)) hang_up();
    while (link_.is_open()) {
      auto answer = hear();
      if (!answer) continue;
      if (answer->value("is_outage", false)) throw Outage(text_at(*answer, "error"));
      if (answer->contains("error")) throw Error((*answer)["blame"], (*answer)["error"]);
      for (const Json& finding : findings != nullptr ? member(*answer, "findings") : Json())
        findings->add(finding);
      return std::optional<Json>(std::in_place, (*answer)["reply"]);
    }
    return std::nullopt;
  }

  Json call(const Json& message, Findings* findings = nullptr) {
    for (int tries = 0; tries < 3; ++tries) {
      connect_patiently();
      if (auto reply = try_call(message, findings)) return std::move(*reply);
    }
    bad_environment("the connection to {} keeps breaking: {}", link_.host(), complaint_);
  }

  const Surroundings& around_;
  const Settings& settings_;
  Link link_;
  local::Attachments attachments_;
  Fd events_{epoll_create1(EPOLL_CLOEXEC)};
  Fd timer_{timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)};
  int retry_seconds_ = 0;
  std::string complaint_;
  std::string far_folder_;  // Empty until an agent has answered.
  bool is_usable_ = false;
  bool has_leftovers_ = false;
  std::set<std::string> uploaded_;
  std::map<std::string, int> stops_;  // Of each attempt that has not ended: 0, 1 for gently or 2 for at once.
  std::set<std::string> untold_;
  std::vector<Ended> ended_;
  std::vector<Waiting> waiting_;
};

}  // namespace

std::unique_ptr<Elsewhere> make_target(const Surroundings& around, const Settings& settings) {
  return std::make_unique<SshTarget>(around, settings);
}

}  // namespace cogway::targets::ssh
