#pragma once

#include <deque>
#include <functional>

#include "targets/target.hpp"

namespace cogway::targets {

// Submits attempts to one target, and holds those that hit an Outage until a retry succeeds. A held attempt
// has not reached the target, so it uses none of its step's retries, and after a crash it counts as never
// started.
class SubmissionQueue {
 public:
  using Submit = std::function<void(const plan::Job&, const Attempt&)>;
  explicit SubmissionQueue(Submit submit) : submit_(std::move(submit)) {}

  // Throws as Target::submit does, except for an Outage.
  void submit(const plan::Job& job, const Attempt& attempt);
  // Returns whether the attempt was held here.
  bool cancel(const std::string& token);
  // Retries if that is due. Appends the held attempts that have ended, and the reasons of the others.
  void poll(std::vector<Ended>& ended, std::vector<Waiting>& waiting);
  // The time until poll() has work; nothing if no attempt is held.
  std::optional<Millis> get_timeout() const;

 private:
  struct Entry {
    plan::Job job;
    Attempt attempt;
    Millis queued_at = 0;
    bool is_reported = false;

    Millis get_queue_timeout() const { return attempt.patience > 0 ? attempt.patience : job.longest_wait; }
  };

  void back_off(const Error& outage);
  void retry(std::vector<Ended>& ended, std::vector<Waiting>& waiting);

  Submit submit_;
  std::deque<Entry> entries_;
  Strings canceled_tokens_;
  std::string last_error_;
  Millis backoff_ = 0;
  Millis retry_at_ = 0;
};

}  // namespace cogway::targets
