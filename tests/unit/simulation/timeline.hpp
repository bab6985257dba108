#pragma once

#include <algorithm>
#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <stdexcept>
#include <thread>
#include <utility>
#include <vector>

#include "base/units.hpp"

namespace cogway::tests {

// A virtual clock, and processes that take turns under it. Each has a thread only for its stack:
// one runs at a time, so a seed always plays out the same way.
class Timeline {
 public:
  using Action = std::function<void()>;
  using Test = std::function<bool()>;

  Millis now() const { return now_; }
  void after(Millis delay, Action event) {
    events_.emplace(now_ + std::max<Millis>(delay, 0), std::move(event));
  }

  // The bodies must not throw.
  void run(const std::vector<Action>& bodies) {
    is_ready_.assign(bodies.size(), [] { return true; });
    const auto live = [&](size_t process) {
      await_turn(process);
      bodies[process]();
      is_ready_[process] = nullptr;
      if (std::ranges::any_of(is_ready_, [](const Test& test) { return test != nullptr; })) pass_turn();
    };
    std::vector<std::jthread> threads;
    for (size_t process = 1; process < bodies.size(); ++process) threads.emplace_back(live, process);
    live(0);
  }

  // Throws if that will never be.
  void block_until(Test is_ready) {
    const size_t self = current_;
    is_ready_[self] = std::move(is_ready);
    pass_turn();
    await_turn(self);
    if (is_stuck_) throw std::runtime_error("it waits forever");
  }

  void sleep(Millis duration) {
    after(duration, [] {});
    block_until([this, end = now_ + duration] { return now_ >= end; });
  }

 private:
  // Far more than any run takes, so that polling or spinning forever counts as stuck too.
  static constexpr size_t kMostTurns = 100'000;

  void await_turn(size_t process) {
    std::unique_lock lock(mutex_);
    turn_passed_.wait(lock, [&] { return current_ == process; });
  }

  void pass_turn() {
    is_stuck_ = is_stuck_ || ++turns_ > kMostTurns;
    const size_t next = next_ready();
    const std::scoped_lock lock(mutex_);
    if (std::exchange(current_, next) != next) turn_passed_.notify_all();
  }

  size_t next_ready() {
    for (;; advance()) {
      for (size_t offset = 1; offset <= is_ready_.size(); ++offset) {
        const size_t process = (current_ + offset) % is_ready_.size();
        if (is_ready_[process] && (is_stuck_ || is_ready_[process]())) return process;
      }
    }
  }

  void advance() {
    is_stuck_ = events_.empty();
    if (!is_stuck_) now_ = events_.begin()->first;
    while (!events_.empty() && events_.begin()->first == now_) events_.extract(events_.begin()).mapped()();
  }

  Millis now_ = 1;
  std::multimap<Millis, Action> events_;
  std::vector<Test> is_ready_;  // By process; null once it has ended.
  std::mutex mutex_;
  std::condition_variable turn_passed_;
  size_t current_ = 0;
  size_t turns_ = 0;
  bool is_stuck_ = false;
};

}  // namespace cogway::tests
