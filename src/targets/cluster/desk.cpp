#include "targets/cluster/desk.hpp"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>

#include "base/process.hpp"

namespace cogway::targets {
namespace {

using launcher::Ending;
using launcher::Exit;

constexpr Millis kFirstRetry = 250;
constexpr Millis kLongestRetry = 15'000;
// A shorter outage, such as an API server's restart, is not worth a word.
constexpr Millis kShortestToldOutage = 3000;
constexpr Millis kRefusedStartInterval = 5000;
constexpr Millis kLongestOversleep = 3000;
constexpr Millis kClearingInterval = 200;
constexpr Millis kLongestSleep = 3'600'000;

}  // namespace

void Scheduler::sleep(Millis longest, int wake) {
  pollfd source{wake, POLLIN, 0};
  poll(&source, 1, static_cast<int>(std::max<Millis>(longest, 0)));
}

Desk::Desk(const store::Home& home, std::string run_id,
           std::function<std::unique_ptr<Scheduler>()> make_scheduler)
    : home_(home),
      run_id_(std::move(run_id)),
      make_scheduler_(std::move(make_scheduler)),
      has_work_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
      has_news_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {}

void Desk::submit(const std::string& token, Json ticket, Json launch) {
  make_folders(home_.attempts(run_id_));
  write_file(home_.ticket(run_id_, token), dump(ticket));
  unflushed_.emplace_back([this, token, ticket = std::move(ticket), launch = std::move(launch)]() mutable {
    Entry& entry = entries_[token];
    entry.token = unsent_.emplace_back(token);
    entry.saved_ticket = entry.ticket = std::move(ticket);
    entry.launch = std::move(launch);
  });
}

void Desk::adopt(const std::string& token, Json ticket) {
  make_folders(home_.attempts(run_id_));
  unflushed_.emplace_back([this, token, ticket = std::move(ticket)]() mutable {
    Entry& entry = entries_[token];
    entry.token = token;
    entry.saved_ticket = entry.ticket = ticket.is_null() ? Json::object() : std::move(ticket);
    entry.has_started = entry.ticket.contains("started");
    entry.exit = launcher::decode_exit(read_file_if_present(home_.record(run_id_, token)).value_or(""));
    entry.is_found = entry.is_recorded = entry.exit.has_value();
  });
}

void Desk::cancel(const std::string& token, bool at_once) {
  unflushed_.emplace_back([this, token, at_once] {
    if (const auto found = entries_.find(token); found != entries_.end())
      found->second.wanted_stop = std::max(found->second.wanted_stop, at_once ? 2 : 1);
  });
}

void Desk::flush() {
  if (unflushed_.empty()) return;
  const std::lock_guard lock(mutex_);
  std::ranges::move(unflushed_, std::back_inserter(inbox_));
  unflushed_.clear();
  eventfd_write(has_work_.get(), 1);
  if (!thread_.joinable()) thread_ = std::thread([this] { work(); });
}

void Desk::rest() {
  if (!thread_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    must_rest_ = true;
  }
  eventfd_write(has_work_.get(), 1);
  thread_.join();
  must_rest_ = false;
}

Desk::News Desk::take_news() {
  eventfd_t ignored = 0;
  eventfd_read(has_news_.get(), &ignored);
  const std::lock_guard lock(mutex_);
  return std::exchange(news_, {});
}

void Desk::tell(const std::function<void(News&)>& add) {
  const std::lock_guard lock(mutex_);
  add(news_);
  eventfd_write(has_news_.get(), 1);
}

void Desk::work() {
  const sigset_t drivers = signal_set({SIGINT, SIGUSR1});
  pthread_sigmask(SIG_BLOCK, &drivers, nullptr);
  std::unique_ptr<Scheduler> scheduler;
  Millis failing_since = 0;
  bool has_told = false;
  for (Millis retry = kFirstRetry;;) {
    eventfd_t ignored = 0;
    eventfd_read(has_work_.get(), &ignored);
    std::unique_lock lock(mutex_);
    if (must_rest_) return;
    const auto orders = std::exchange(inbox_, {});
    lock.unlock();
    try {
      for (const auto& order : orders) order();
      if (!scheduler) scheduler = make_scheduler_();
      const Millis longest = round(*scheduler);
      if (std::exchange(has_told, false))
        tell([](News& news) { news.messages.emplace_back("answers again"); });
      failing_since = 0;
      retry = kFirstRetry;
      const Millis due = now() + std::max<Millis>(longest, 0);
      scheduler->sleep(longest, has_work_.get());
      // This machine has slept, so its connections may be dead and what it knows is old.
      if (now() > due + kLongestOversleep) scheduler.reset();
    } catch (const Interrupted&) {
      continue;
    } catch (const std::exception& failure) {
      if (failing_since == 0) failing_since = now();
      const bool is_long = now() - failing_since >= kShortestToldOutage;
      // One that was to be withdrawn for waiting may start before the cluster answers again.
      for (auto& [token, entry] : entries_) {
        if (entry.sent_stop == 0 && !entry.exit) entry.verdict.reset();
      }
      if (is_long) scheduler.reset();
      tell([&](News& news) {
        if (is_long && !std::exchange(has_told, true))
          news.messages.push_back(std::format("{}. Its jobs go on, and it is tried again", failure.what()));
        if (is_long &&
            std::ranges::any_of(entries_, [](const auto& entry) { return entry.second.wanted_stop == 2; }))
          news.trouble = failure.what();
      });
      pollfd source{has_work_.get(), POLLIN, 0};
      poll(&source, 1, static_cast<int>(std::exchange(retry, std::min(retry * 2, kLongestRetry))));
    }
  }
}

Millis Desk::round(Scheduler& scheduler) {
  for (auto& [token, entry] : entries_) {
    if (!entry.launch.is_null() && (entry.wanted_stop > 0 || entry.verdict)) {
      entry.launch = nullptr;
      entry.is_found = !entry.was_tried;
      if (entry.is_found) entry.exit = Exit{.ending = Ending::NeverStarted};
    }
    if (!entry.is_found) scheduler.find(entry);
    entry.is_found = true;
  }
  start_new(scheduler);
  std::vector<Followed*> live;
  for (auto& [token, entry] : entries_) {
    if (entry.is_live()) live.push_back(&entry);
  }
  Millis longest = std::min(scheduler.look(live), unsent_.empty() ? kLongestSleep : start_again_at_ - now());
  save_and_tell();
  for (auto each = entries_.begin(); each != entries_.end();) {
    Entry& entry = each->second;
    const int sent_before = entry.sent_stop;
    if (!entry.exit) steer(scheduler, entry);
    if (entry.exit && settle(scheduler, entry)) {
      each = entries_.erase(each);
      continue;
    }
    if (entry.exit || entry.sent_stop != sent_before) longest = std::min(longest, kClearingInterval);
    if (!entry.has_started && !entry.verdict && entry.ticket.contains("waits_until"))
      longest = std::min(longest, entry.ticket["waits_until"].get<Millis>() - now());
    ++each;
  }
  return longest;
}

void Desk::start_new(Scheduler& scheduler) {
  std::erase_if(unsent_, [&](const std::string& token) {
    return !entries_.contains(token) || entries_[token].launch.is_null() || entries_[token].exit;
  });
  if (unsent_.empty() || now() < start_again_at_) return;
  std::vector<Followed*> batch;
  batch.reserve(unsent_.size());
  for (const auto& token : unsent_) batch.push_back(&entries_[token]);
  scheduler.start(batch);
  for (Followed* attempt : batch) {
    if (attempt->exit) attempt->launch = nullptr;
    if (attempt->is_live()) attempt->ticket["is_submitted"] = true;
  }
  std::erase_if(unsent_, [&](const std::string& token) { return entries_[token].launch.is_null(); });
  if (!unsent_.empty()) start_again_at_ = now() + kRefusedStartInterval;
}

void Desk::steer(Scheduler& scheduler, Entry& entry) {
  const Json& ticket = entry.ticket;
  if (!entry.has_started && !entry.verdict && now() >= ticket.value("waits_until", INT64_MAX)) {
    const std::string waited = format_duration(ticket.at("longest_wait"));
    const std::string reason = entry.reason.empty() ? "" : ": " + entry.reason;
    entry.verdict =
        ticket.contains("gives_way")
            ? Exit{.ending = Ending::Interrupted,
                   .detail =
                       std::format("{} had no room for {}{}", text_of(ticket["target"]), waited, reason)}
            : Exit{.ending = Ending::Unplaced,
                   .detail = std::format("after its limit of {}, it was still waiting{}", waited, reason)};
  }
  const int wanted = entry.verdict ? 2 : entry.wanted_stop;
  if (wanted <= entry.sent_stop || !entry.is_live()) return;
  scheduler.stop(entry, wanted == 2);
  entry.sent_stop = wanted;
}

bool Desk::settle(Scheduler& scheduler, Entry& entry) {
  Exit& exit = *entry.exit;
  if (!entry.is_recorded) {
    const bool was_stopped = exit.ending == Ending::Interrupted || exit.ending == Ending::Canceled;
    if (entry.verdict && exit.ending != Ending::Succeeded) {
      exit = *entry.verdict;
    } else if (was_stopped && entry.wanted_stop > 0) {
      exit = {.ending = Ending::Canceled, .detail = "the run was canceled"};
    }
    // The cluster's clock may be ahead.
    exit.ended = exit.ended == 0 ? now() : std::min(exit.ended, now());
    publish_file(home_.record(run_id_, entry.token), encode(exit), 0600);
    entry.is_recorded = true;
  }
  if (!scheduler.clear(entry)) return false;
  tell([&](News& news) { news.ended.push_back({entry.token, std::move(exit)}); });
  return true;
}

void Desk::save_and_tell() {
  for (auto& each : entries_) {
    Entry& entry = each.second;
    if (entry.has_started && !entry.ticket.contains("started")) entry.ticket["started"] = now();
    if (entry.ticket != entry.saved_ticket) {
      publish_file(home_.ticket(run_id_, entry.token), dump(entry.ticket));
      entry.saved_ticket = entry.ticket;
    }
    const std::string reason = entry.has_started ? "" : entry.reason;
    if (entry.exit || entry.told_reason == reason || (reason.empty() && !entry.has_started)) continue;
    entry.told_reason = reason;
    tell([&](News& news) { news.waiting.push_back({entry.token, reason}); });
  }
}

}  // namespace cogway::targets
