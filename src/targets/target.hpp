#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "engine/allocator.hpp"
#include "launcher/exit.hpp"
#include "plan/job.hpp"

namespace cogway::targets {

// One try at a job. It is in the store before any target hears of it.
struct Attempt {
  std::string token;
  int64_t number = 1;
  int64_t failures = 0;
  std::string output_folder;
  std::string output_uri;  // Where its artifacts go in the end, if that is a bucket.
  Strings gpus;
  Millis run_deadline = 0;
  Millis patience = 0;  // After this long in a queue it gives way, since it could run elsewhere; 0 for never.
};

struct Ended {
  std::string token;
  launcher::Exit exit;
};

// What a scheduler says of an attempt in its queue. The reason is empty once it has started.
struct Waiting {
  std::string token;
  std::string reason;
};

// What a job's result depends on besides the pipeline: its part of the cache key.
struct Identity {
  std::map<std::string, std::string> parts;
  bool can_change = false;  // While the job runs, as a folder can and an image cannot.
  std::string unseen;       // If not empty, something that it depends on but that cannot be seen.
};

// The Identity part with the path of the directory that a step's image is mapped to, if its accesses are
// observed.
constexpr const char* kMappedDirectoryPart = "mapped directory";

// A place where the steps of one run execute. Its attempts outlive it.
class Target {
 public:
  Target() = default;
  Target(const Target&) = delete;
  Target& operator=(const Target&) = delete;
  virtual ~Target() = default;

  virtual const engine::Capacity& capacity() = 0;

  // Decides on the job's target and, if it has several placements, on one of them.
  virtual void place(plan::Job& job) = 0;
  // Places a job anew that found no room or was preempted. Returns whether there is another place.
  virtual bool move_on(plan::Job& /*job*/, bool /*for_good*/) { return false; }
  // Whether the job could ever run here under this placement. Lower is better.
  enum class Fit { Mapped, AtHand, NoImage, MustPull, TooLarge, NoEngine };
  virtual Fit fit_of(const plan::Job& /*job*/, const plan::Placement& /*placement*/) { return Fit::AtHand; }

  // Reports what would keep the job from running, and changes nothing. Returns where it would run.
  virtual std::string inspect(const plan::Job& job, Findings& findings) = 0;
  // Builds the environments and pulls the images that inspect() found missing.
  virtual void prepare(Findings& findings) = 0;
  // Nothing if that takes building or pulling, and `may_build` is not set.
  virtual std::optional<Identity> identify(const plan::Job& job, bool may_build) = 0;

  // Each attempt that is submitted or adopted comes back from wait() once. If submit() throws an Error or
  // Interrupted, nothing has started and nothing comes back; an Error fails the step without a retry. The
  // router retries an Outage.
  virtual void submit(const plan::Job& job, const Attempt& attempt) = 0;
  // Follows an attempt that another process recorded. If it has not started, it never will.
  virtual void adopt(const std::string& token) = 0;
  virtual void cancel(const std::string& token, bool at_once) = 0;
  // Returns early, possibly with nothing, on an interrupt.
  virtual std::vector<Ended> wait(std::optional<Millis> timeout) = 0;
  virtual std::vector<Waiting> take_waiting() { return {}; }
  // If not -1, it is readable when wait() has something to return.
  virtual int descriptor() { return -1; }
  // Removes what the run's attempts shared, when none is left.
  virtual void finish() {}
  // Of an attempt that has been adopted.
  virtual bool is_elsewhere(const std::string& /*token*/) { return false; }
  // Of the attributes of an artifact at a far URI. Nothing if finding out would take a job.
  virtual std::optional<std::string> signature_of(const std::string& /*uri*/) { return ""; }
  // Whether an attempt of a run that nobody drives has ended, or now never will start.
  virtual bool is_over(const std::string& run_id, const std::string& token) = 0;
  // The exit of such an attempt; std::nullopt while it runs. One that cannot be followed counts as failed.
  virtual std::optional<launcher::Exit> read_exit(const std::string& /*run_id*/,
                                                  const std::string& /*token*/) {
    return launcher::Exit{};
  }

  virtual bool has_checkpoint(const plan::Job& job) = 0;

  // Tells inspect() of a volume that an earlier step will create.
  virtual void promise_volume(const std::string& name) = 0;
  // `claim` is its manifest for Kubernetes.
  virtual void create_volume(const std::string& name, const Json& claim) = 0;
  // Returns whether there was one.
  virtual bool delete_volume(const std::string& name) = 0;
};

}  // namespace cogway::targets
