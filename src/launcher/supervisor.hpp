#pragma once

#include <csignal>

#include "launcher/exit.hpp"
#include "launcher/log.hpp"
#include "launcher/request.hpp"

namespace cogway::launcher {

// Any process of the user's can steer a launcher with these. SIGTERM, SIGINT and SIGHUP come from the
// system, and mean that the machine is being taken away.
constexpr int kCancelSignal = SIGUSR1;
constexpr int kKillSignal = SIGUSR2;

// They are blocked from the launcher's birth, so that none is lost or fatal.
const std::vector<int>& launcher_signals();

class AttemptObserver;
class WarmStarter;

struct Supervised {
  int status = 0;    // Of the first process that failed.
  std::string name;  // That process's.
  // Set if they were told to stop. The status then says nothing: they may have left early with 0.
  std::optional<Exit> stop;
};

// Runs the processes of one attempt, and hears the orders to stop it.
class Supervisor {
 public:
  Supervisor(const Request& request, Log& log, int signal_fd, WarmStarter* warm_starter = nullptr)
      : request_(request), log_(log), signal_fd_(signal_fd), warm_starter_(warm_starter) {}

  // Starts them together, and returns when the last of their descendants has gone. One failure ends all.
  Supervised run(const std::vector<const Process*>& processes, Millis deadline = 0,
                 const AttemptObserver* observer = nullptr);
  // Returns early at an order to stop.
  void pause(Millis duration);

  const std::optional<Exit>& stop() const { return stop_; }
  bool was_signaled() const { return was_signaled_; }
  bool must_kill() const { return must_kill_; }

 private:
  class Round;

  void read_signals();
  void check_run_deadline();
  void order_stop(Ending ending, std::string detail);

  const Request& request_;
  Log& log_;
  int signal_fd_;
  WarmStarter* warm_starter_;
  std::optional<Exit> stop_;
  bool was_signaled_ = false;
  bool must_kill_ = false;
};

// Unwinds an attempt that was told to stop between its processes.
struct Stopped : std::exception {};

}  // namespace cogway::launcher
