#include <array>

#include "base/hash.hpp"
#include "pipelines/model.hpp"
#include "plan/artifact.hpp"

namespace cogway::tests {
namespace {

using Kind = Task::Kind;

constexpr int kDeepestBlock = 4;
constexpr int kAlways = 1000;

class Generator {
 public:
  Generator(Random& random, int tasks) : random_(random), budget_(tasks) {}

  Pipeline generate() {
    Pipeline pipeline{.root = {.kind = Kind::Pipeline, .name = "random"}};
    pipeline.parameters["number"] = integer();
    pipeline.parameters["numbers"] = integers();
    Channels visible{{"number", {}}, {"numbers", {.depth = 1}}};
    while (budget_ > 0) add_task(pipeline.root.body, visible, 0);
    return pipeline;
  }

 private:
  int integer() { return random_.between(0, kValueBound - 1); }

  std::vector<int> integers() {
    std::vector<int> list(random_.percent(10) ? 0 : random_.between(1, 3));
    for (int& element : list) element = integer();
    return list;
  }

  Type step_type() {
    if (random_.percent(25)) return {.is_artifact = true};
    return {.depth = random_.percent(30) ? 1 : 0};
  }

  template <typename Suits>
  Channels one_of(const Channels& visible, Suits suits) {
    Strings names;
    for (const auto& [name, type] : visible) {
      if (suits(type)) names.push_back(name);
    }
    return {*visible.find(random_.among(names))};
  }

  Channels an_integer(const Channels& visible) {
    return one_of(visible, [](Type type) { return !type.is_artifact && type.depth == 0; });
  }

  // The prefixes are the SDK's, by which Cogway tells its groups from sub-pipelines.
  Task named(Kind kind) {
    constexpr std::array kPrefixes{"step",     "for-loop",    "condition", "condition-branches",
                                   "pipeline", "exit-handler"};
    --budget_;
    return {.kind = kind, .name = std::format("{}-{}", kPrefixes.at(static_cast<size_t>(kind)), ++count_)};
  }

  Task step(const Channels& visible, Type output) {
    Task task = named(Kind::Step);
    task.program = random_.bits();
    task.output = output;
    // Items are read most, since only they make a loop's iterations differ.
    for (const auto& [name, type] : visible) {
      if (random_.percent(name.ends_with("-item") ? 80 : 25)) task.reads[name] = type;
    }
    task.ignores_failure = random_.percent(15);
    if (random_.percent(40)) task.retries = random_.between(0, 2);
    task.uses_cache = random_.percent(50);
    if (random_.percent(25)) task.cpus = random_.between(1, 4);
    if (random_.percent(40)) task.gpus = random_.between(1, 3);
    task.gpu_model = task.gpus < 3 && random_.percent(40) ? "NVIDIA_TESLA_A100" : "nvidia.com/gpu";
    return task;
  }

  Task loop(Channels visible, int depth) {
    Task task = named(Kind::Loop);
    if (random_.percent(60)) {
      task.reads = one_of(visible, [](Type type) { return type.depth > 0; });
      task.item_type = task.reads.begin()->second;
      --task.item_type.depth;
    } else {
      task.items = integers();
    }
    task.limit = random_.below(3);
    visible[task.item()] = task.item_type;
    return with_body(std::move(task), visible, depth);
  }

  Task condition(const Channels& visible, int depth) {
    Task task = named(Kind::If);
    task.reads = an_integer(visible);
    task.high = random_.between(kValueBound / 4, kValueBound);
    return with_body(std::move(task), visible, depth);
  }

  // If, perhaps Elif, and Else, each ending in a step of the same type.
  Task branches(const Channels& visible, int depth) {
    Task task = named(Kind::OneOf);
    const Channels tested = an_integer(visible);
    const Type output = step_type();
    const int count = random_.between(2, 3);
    for (int i = 0; i < count; ++i) {
      Task& branch = task.body.emplace_back(named(Kind::If));
      branch.reads = tested;
      if (i > 0) branch.low = kValueBound * i / count;
      if (i + 1 < count) branch.high = kValueBound * (i + 1) / count;
      Channels inside = visible;
      if (random_.percent(30)) add_task(branch.body, inside, depth + 1);
      append(branch.body, step(inside, output), inside);
    }
    return task;
  }

  Task sub_pipeline(const Channels& visible, int depth) {
    Task task = named(Kind::Pipeline);
    if (random_.percent(50)) task.retries = random_.between(1, 2);
    task.ignores_failure = random_.percent(15);
    return with_body(std::move(task), visible, depth);
  }

  Task with_body(Task group, Channels visible, int depth) {
    for (int count = random_.between(1, 3); count > 0 && (budget_ > 0 || group.body.empty()); --count)
      add_task(group.body, visible, depth + 1);
    return group;
  }

  void add_task(std::vector<Task>& body, Channels& visible, int depth) {
    const int choice = depth < kDeepestBlock && budget_ > 1 ? random_.between(0, 19) : 19;
    if (choice < 4) {
      append(body, loop(visible, depth), visible);
    } else if (choice < 7) {
      append(body, condition(visible, depth), visible);
    } else if (choice == 7) {
      append(body, branches(visible, depth), visible);
    } else if (choice == 8) {
      append(body, sub_pipeline(visible, depth), visible);
    } else if (choice == 9) {
      body.push_back(with_body(named(Kind::ExitHandler), visible, depth));
      Task exit = step(visible, step_type());
      exit.status_of = body.back().name;
      exit.ignores_failure = true;
      append(body, std::move(exit), visible);
    } else {
      append(body, step(visible, step_type()), visible);
    }
  }

  void append(std::vector<Task>& body, Task task, Channels& visible) {
    if (!body.empty() && random_.percent(25)) task.after.push_back(random_.among(body).name);
    visible[task.name] = task.type();
    body.push_back(std::move(task));
  }

  Random& random_;
  int budget_;
  int count_ = 0;
};

const Task* find_task(const Task& task, const std::string& name) {
  if (task.name == name) return &task;
  for (const Task& inner : task.body) {
    if (const Task* found = find_task(inner, name)) return found;
  }
  return nullptr;
}

}  // namespace

const Task& Pipeline::task_named(const std::string& name) const {
  const Task* task = find_task(root, name);
  if (task == nullptr) throw std::out_of_range("there is no task " + name);
  return *task;
}

Pipeline random_pipeline(Random& random, int tasks) {
  return Generator(random, tasks).generate();
}

Behaviour behaviour_of(const Task& step, const Json& inputs) {
  uint64_t digits = short_hash_of(std::to_string(step.program) + dump(inputs));
  const auto below = [&](uint64_t bound) {
    return static_cast<int>(std::exchange(digits, digits / bound) % bound);
  };
  Behaviour behaviour;
  const int luck = below(100);
  behaviour.is_refused = luck == 0;
  if (luck < 12) behaviour.failures = luck < 4 ? kAlways : 1 + below(2);
  if (step.output.is_artifact) {
    plan::Artifact artifact{.uri = std::format("/artifacts/{}", digits), .signature = "kept"};
    artifact.metadata["content"] = below(kValueBound);
    behaviour.output.push_back(artifact);
  } else if (step.output.depth == 0) {
    behaviour.output = below(kValueBound);
  } else {
    behaviour.output = Json::array();
    for (int count = below(4); count > 0; --count) behaviour.output.push_back(below(kValueBound));
  }
  return behaviour;
}

Json inputs_of(const plan::Call& call) {
  Json inputs = plan::to_json(call.inputs);
  if (inputs.contains("status")) {
    const Json status = inputs["status"];
    inputs["status"] = std::format("{} {} {}", text_of(status.at("pipelineTaskName")),
                                   text_of(status.at("state")), status.at("error").value("code", 0));
  }
  return inputs;
}

}  // namespace cogway::tests
