#pragma once

#include <functional>
#include <string>

#include "engine/engine.hpp"
#include "runner/digests.hpp"
#include "store/steps.hpp"
#include "targets/settings.hpp"
#include "targets/target.hpp"

namespace cogway::runner {

// What a driver asks of the world besides its store and target. A simulation brings its own.
struct World {
  std::function<Millis()> now;
  // How often the user has asked to cancel: once is graceful, twice kills.
  std::function<int()> interrupts;
  std::function<bool(const std::string& run_id)> is_driven;
  // Whether an attempt has asked the server about models or endpoints.
  std::function<bool(const std::string& attempt)> has_called = [](const std::string& /*attempt*/) {
    return false;
  };
  // Takes the right to drive another run. Without it, runs share no executions.
  std::function<std::optional<Fd>(const std::string& run_id)> lock_run;
};

// Told of a run's progress. It only watches.
class Observer {
 public:
  Observer() = default;
  Observer(const Observer&) = delete;
  Observer& operator=(const Observer&) = delete;
  virtual ~Observer() = default;

  // `is_old` marks news from before a resume: a step that had ended, or was already running.
  virtual void step_changed(const store::Step& /*step*/, bool /*is_old*/) {}
  virtual void say(std::string_view /*message*/) {}
  // Called before each wait. Returns how soon it wants to be called again.
  virtual std::optional<Millis> refresh(const engine::Engine& /*engine*/) { return std::nullopt; }
};

enum class Start {
  Fresh,
  // Finished steps stay finished, even if images, code folders or imported files have changed since.
  Resume,
  // With a file given again, a step stays only if its whole cache key holds.
  ResumeWithFile,
};

// One run, and all that working on it takes.
struct Context {
  const plan::Plan& plan;
  const plan::RunFacts& facts;
  const targets::Settings& settings;
  store::Run& run;
  store::Database& database;
  Digests& digests;
  targets::Target& target;
  Observer& observer;
  World world;
  Start start = Start::Fresh;
  std::string artifact_root;
  size_t default_jobs = 1;  // Without -j, how many steps without a GPU run at once.
  std::string state_directory;
  std::string checkpoints_directory;
  bool keeps_checkpoints = false;                      // --keep-checkpoint.
  std::map<std::string, engine::Capacity> capacities;  // Of further targets on this machine, by name.
};

}  // namespace cogway::runner
