#include "targets/submission_queue.hpp"

#include <algorithm>
#include <chrono>

#include "targets/cluster/http.hpp"

namespace cogway::targets {
namespace {

constexpr Millis kMinSubmissionBackoff = 500;
constexpr Millis kMaxSubmissionBackoff = 30'000;

Millis read_steady_clock() {
  using namespace std::chrono;
  return duration_cast<milliseconds>(steady_clock::now().time_since_epoch()).count();
}

}  // namespace

void SubmissionQueue::submit(const plan::Job& job, const Attempt& attempt) {
  // During an outage, each call could block the driver until a connection times out.
  if (entries_.empty()) {
    backoff_ = 0;
    try {
      submit_(job, attempt);
      return;
    } catch (const Outage& outage) {
      back_off(outage);
    }
  }
  entries_.push_back({job, attempt, read_steady_clock()});
}

bool SubmissionQueue::cancel(const std::string& token) {
  if (std::erase_if(entries_, [&](const Entry& entry) { return entry.attempt.token == token; }) > 0)
    canceled_tokens_.push_back(token);
  return std::ranges::contains(canceled_tokens_, token);
}

void SubmissionQueue::back_off(const Error& outage) {
  last_error_ = excerpt(outage.what(), 600);
  backoff_ = std::clamp(backoff_ * 2, kMinSubmissionBackoff, kMaxSubmissionBackoff);
  retry_at_ = read_steady_clock() + backoff_;
}

void SubmissionQueue::retry(std::vector<Ended>& ended, std::vector<Waiting>& waiting) {
  Entry entry = std::move(entries_.front());
  entries_.pop_front();
  const std::string token = entry.attempt.token;
  try {
    submit_(entry.job, entry.attempt);
    waiting.push_back({token, "submitted"});
    backoff_ = 0;
  } catch (const Outage& outage) {
    back_off(outage);
    // It goes last, since the outage may affect only a bucket or registry that it alone needs.
    entries_.push_back(std::move(entry));
  } catch (const Error& error) {
    ended.push_back({token, {.ending = launcher::Ending::Unplaced, .detail = error.what(), .ended = now()}});
  } catch (const Interrupted&) {
    ended.push_back({token, {.ending = launcher::Ending::NeverStarted, .ended = now()}});
  }
}

void SubmissionQueue::poll(std::vector<Ended>& ended, std::vector<Waiting>& waiting) {
  using launcher::Ending;
  for (auto& token : std::exchange(canceled_tokens_, {}))
    ended.push_back(
        {std::move(token), {.ending = Ending::Canceled, .detail = "the run was canceled", .ended = now()}});
  // One per call, so that the driver handles exits and cancellation in between.
  if (!entries_.empty() && read_steady_clock() >= retry_at_) retry(ended, waiting);
  for (auto entry = entries_.begin(); entry != entries_.end();) {
    const Millis timeout = entry->get_queue_timeout();
    if (timeout > 0 && read_steady_clock() - entry->queued_at >= timeout) {
      ended.push_back({entry->attempt.token,
                       {.ending = entry->attempt.patience > 0 ? Ending::Interrupted : Ending::Unplaced,
                        .detail = std::format("it could not be submitted to {} within {}: {}",
                                              entry->job.target, format_duration(timeout), last_error_),
                        .ended = now()}});
      entry = entries_.erase(entry);
      continue;
    }
    if (!std::exchange(entry->is_reported, true))
      waiting.push_back({entry->attempt.token, "its submission will be retried: " + last_error_});
    ++entry;
  }
}

std::optional<Millis> SubmissionQueue::get_timeout() const {
  if (entries_.empty()) return std::nullopt;
  Millis deadline = retry_at_;
  for (const Entry& entry : entries_) {
    if (const Millis timeout = entry.get_queue_timeout(); timeout > 0)
      deadline = std::min(deadline, entry.queued_at + timeout);
  }
  return std::max<Millis>(deadline - read_steady_clock(), 0);
}

}  // namespace cogway::targets
