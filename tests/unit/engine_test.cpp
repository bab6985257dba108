#include "engine/engine.hpp"

#include <algorithm>

#include "pipelines/model.hpp"

namespace cogway::tests {
namespace {

using plan::State;

// Takes steps from an engine and finishes them, in an order that the seed decides.
class ShuffledRun {
 public:
  ShuffledRun(const Pipeline& pipeline, const plan::Plan& plan, Random& random)
      : pipeline_(pipeline),
        random_(random),
        eagerness_(random.between(30, 100)),
        engine_(plan, facts_, plan::values_from(pipeline.parameters)) {}

  // Returns whether there is more to do.
  bool advance() {
    ++tick_;
    if ((out_.empty() || random_.percent(eagerness_)) && take()) return true;
    if (out_.empty()) return false;
    EXPECT_FALSE(engine_.result()) << "the run has ended before its steps";
    std::swap(out_[random_.below(out_.size())], out_.back());
    finish(out_.back());
    out_.pop_back();
    return true;
  }

  RunResult complete() {
    while (advance()) {
    }
    if (const auto& outcome = engine_.result()) {
      result_.state = outcome->state;
      result_.output = member(plan::to_json(outcome->outputs), "out");
    }
    return result_;
  }

  void cancel() { engine_.cancel(); }
  size_t steps_taken() const { return taken_; }
  const std::map<std::string, Json>& statuses() const { return statuses_; }

  void expect_loop_limits_held(Coverage& coverage) const {
    for (const auto& [path, iterations] : spans_) {
      const size_t limit = pipeline_.task_named(split(path, '/').back()).limit;
      const size_t most = most_at_once(iterations);
      if (limit == 0 && most > 2) ++coverage["three iterations at once"];
      if (limit == 0) continue;
      EXPECT_LE(most, limit) << path;
      if (most == limit && iterations.size() > limit) ++coverage[std::format("limit of {} reached", limit)];
    }
  }

 private:
  // From an iteration's first step being taken to its last being finished.
  using Spans = std::map<std::string, std::pair<int, int>>;

  static size_t most_at_once(const Spans& spans) {
    size_t most = 0;
    for (const auto& one : spans) {
      const auto is_open = [start = one.second.first](const auto& other) {
        return other.second.first <= start && start <= other.second.second;
      };
      most = std::max<size_t>(most, std::ranges::count_if(spans, is_open));
    }
    return most;
  }

  bool take() {
    auto call = engine_.next();
    for (const auto& notice : engine_.take_notices()) record(notice.path, {notice.state});
    if (!call) return false;
    ++taken_;
    touch_iterations(call->path);
    out_.push_back(std::move(*call));
    return true;
  }

  void finish(const plan::Call& call) {
    touch_iterations(call.path);
    if (const auto status = plan::value_named(call.inputs, "status")) statuses_[call.path] = *status;
    StepResult step{.state = State::Failed, .inputs = inputs_of(call)};
    const Behaviour behaviour = behaviour_of(pipeline_.task_named(call.task->name), step.inputs);
    step.failures = behaviour.is_refused ? 1 : std::min(behaviour.failures, call.retry.retries + 1);
    engine::Outcome outcome{.state = State::Failed, .error = "exit status 1"};
    if (behaviour.failures <= call.retry.retries) {
      step.state = State::Succeeded;
      step.output = behaviour.output;
      outcome = {.outputs = {{"out", plan::make_value(behaviour.output)}}};
    }
    record(call.path, std::move(step));
    engine_.finish(call.path, std::move(outcome));
  }

  void record(const std::string& path, StepResult step) {
    EXPECT_TRUE(result_.steps.emplace(path, std::move(step)).second) << path << " came up twice";
  }

  void touch_iterations(const std::string& path) {
    for (size_t at = path.find('['); at != std::string::npos; at = path.find('[', at + 1)) {
      const std::string index = path.substr(at, path.find(']', at) - at);
      spans_[path.substr(0, at)].try_emplace(index, tick_, tick_).first->second.second = tick_;
    }
  }

  const Pipeline& pipeline_;
  Random& random_;
  int eagerness_;
  plan::RunFacts facts_;
  engine::Engine engine_;
  std::vector<plan::Call> out_;
  RunResult result_;
  std::map<std::string, Json> statuses_;
  std::map<std::string, Spans> spans_;  // By the loop's path.
  size_t taken_ = 0;
  int tick_ = 0;
};

struct Case {
  explicit Case(uint64_t seed)
      : random(seed),
        pipeline(random_pipeline(random, random.between(4, 30))),
        plan(plan_of(kfp_spec_of(pipeline))) {}

  void wrap_in_exit_handler() {
    auto& body = pipeline.root.body;
    const Task handler{.kind = Task::Kind::ExitHandler, .name = "exit-handler-0", .body = std::move(body)};
    body = {handler, {.name = "exit", .status_of = handler.name, .ignores_failure = true}};
    plan = plan_of(kfp_spec_of(pipeline));
  }

  ShuffledRun start() { return {pipeline, plan, random}; }

  Random random;
  Pipeline pipeline;
  plan::Plan plan;
};

TEST(RandomPipelines, EndAsInASequentialEvaluationWhateverOrderStepsFinishIn) {
  Coverage coverage;
  for_each_seed([&](uint64_t seed) {
    Case test(seed);
    ShuffledRun run = test.start();
    const Strings wrong = differences(run.complete(), evaluate_sequentially(test.pipeline, coverage));
    EXPECT_TRUE(wrong.empty()) << join(wrong, "\n") << "\nin " << dump(kfp_spec_of(test.pipeline));
    run.expect_loop_limits_held(coverage);
  });
  expect_covered(coverage, {"run that succeeds",
                            "run that fails",
                            "loop over constants",
                            "loop over an output",
                            "loop over artifacts",
                            "loop over nothing",
                            "loops three deep",
                            "limit of 1 reached",
                            "limit of 2 reached",
                            "three iterations at once",
                            "parameters of nested loops",
                            "artifacts of nested loops",
                            "iteration without a value",
                            "failed iteration",
                            "Collected over a skipped condition",
                            "OneOf that takes its Else",
                            "OneOf that takes an earlier branch",
                            "task after a skipped one",
                            "task after a failure",
                            "ignored failure",
                            "default for a missing input",
                            "required input without a value",
                            "final status SUCCEEDED",
                            "final status FAILED",
                            "retry",
                            "inherited retry"});
}

// A resume finishes steps in another order, and keeps an exit handler only if its inputs are the same.
TEST(RandomPipelines, WordTheirFinalStatusesTheSameInAnyOrder) {
  Coverage coverage;
  for_some_seeds(10, [&](uint64_t seed) {
    Case test(seed);
    test.wrap_in_exit_handler();
    ShuffledRun first = test.start();
    ShuffledRun second = test.start();
    first.complete();
    second.complete();
    EXPECT_EQ(dump(first.statuses()), dump(second.statuses()));
    if (contains(dump(first.statuses()), "; ")) ++coverage["status that names several failures"];
  });
  expect_covered(coverage, {"status that names several failures"});
}

TEST(RandomPipelines, HandOutNoStepOnceCanceledAndStillEnd) {
  Coverage coverage;
  for_some_seeds(5, [&](uint64_t seed) {
    Case test(seed);
    ShuffledRun run = test.start();
    for (int moves = test.random.between(0, 20); moves > 0; --moves) run.advance();
    const size_t taken = run.steps_taken();
    run.cancel();
    const RunResult result = run.complete();
    EXPECT_EQ(run.steps_taken(), taken);
    EXPECT_TRUE(plan::is_final(result.state));
    if (result.state == State::Succeeded) {
      Coverage unused;
      EXPECT_EQ(differences(result, evaluate_sequentially(test.pipeline, unused)), Strings());
    }
    ++coverage[std::string(name_of(result.state))];
  });
  expect_covered(coverage, {"CANCELED", "SUCCEEDED", "FAILED"});
}

}  // namespace
}  // namespace cogway::tests
