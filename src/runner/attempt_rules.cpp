#include "runner/attempt_rules.hpp"

#include "base/format.hpp"

namespace cogway::runner {
namespace {

using launcher::Ending;
using plan::State;

constexpr plan::RetryPolicy kAfterInterruption{
    .retries = 20, .backoff = 500, .factor = 2, .longest_backoff = 60'000};
// An attempt that lasted this long made headway, so its interruption starts a new count.
constexpr Millis kHealthyAttempt = 60'000;
// So that three in a row end the step, however long each attempt lasted.
constexpr int kWeightOfSuspect = 7;

}  // namespace

void apply_exit(store::Step& step, const launcher::Exit& exit, const plan::RetryPolicy& retry,
                Millis attempt_started, bool may_restart) {
  step.state = State::Pending;
  step.detail = exit.detail;
  Millis wait = 0;
  if (exit.ending == Ending::Succeeded) {
    step.state = State::Succeeded;
    step.outputs = dump(exit.outputs);
  } else if (exit.ending == Ending::NeverStarted) {
    --step.attempts;
  } else if (exit.ending == Ending::Unplaced) {
    step.state = State::Failed;
  } else if (exit.ending == Ending::Failed) {
    if (++step.failures > retry.retries) step.state = State::Failed;
    wait = retry.wait_after(static_cast<int>(step.failures));
    if (retry.give_up_after > 0 && exit.ended + wait - step.started > retry.give_up_after)
      step.state = State::Failed;
  } else if (exit.is_suspect) {
    step.interruptions += kWeightOfSuspect;
    if (step.interruptions > kAfterInterruption.retries && may_restart) step.state = State::Failed;
  } else {
    step.interruptions = exit.ended - attempt_started >= kHealthyAttempt ? 1 : step.interruptions + 1;
    wait = kAfterInterruption.wait_after(static_cast<int>(step.interruptions));
    if (step.interruptions > kAfterInterruption.retries && may_restart) {
      step.state = State::Failed;
      step.detail = std::format("{}, for the {}st time in a row, each within a minute of its start",
                                exit.detail, kAfterInterruption.retries + 1);
    }
  }
  if (step.state == State::Pending && !may_restart) step.state = State::Canceled;
  if (step.state == State::Pending) {
    step.not_before = exit.ended + wait;
  } else {
    step.ended = exit.ended;
  }
}

}  // namespace cogway::runner
