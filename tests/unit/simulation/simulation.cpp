#include "simulation/simulation.hpp"

#include <sqlite3.h>

#include <set>

#include "runner/driver.hpp"
#include "store/leases.hpp"
#include "store/schema.hpp"

namespace cogway::tests {
namespace {

// So that a run with many boundaries between two commits gets somewhere in the end.
constexpr size_t kMostCrashes = 12;

// One connection in memory serves every process and seed, since opening one costs more than a run.
// That is sound because no transaction is open when the turn passes, which Process::wait checks.
class Store {
 public:
  static Store& emptied() {
    static Store store;
    store.database.script(store.wipe_.c_str());
    return store;
  }

  // A refused commit is rolled back, as if its process had died.
  void ask_before_commit(std::function<bool()> may_commit) { may_commit_ = std::move(may_commit); }
  bool is_in_transaction() const { return sqlite3_get_autocommit(connection_) == 0; }

  store::Database database{memory_with_hook()};

 private:
  Store() {
    sqlite3_reset_auto_extension();
    store::migrate(database);
    database.each("SELECT name FROM sqlite_master WHERE type = 'table'", {},
                  [&](store::Row& row) { wipe_ += "DELETE FROM " + row.text() + ";"; });
    const auto is_refused = [](void* self) {
      const auto& may_commit = static_cast<Store*>(self)->may_commit_;
      return may_commit && !may_commit() ? 1 : 0;
    };
    sqlite3_commit_hook(connection_, is_refused, this);
  }

  // Database keeps its connection to itself, but SQLite shows each new one to an extension.
  static std::string memory_with_hook() {
    sqlite3_auto_extension(reinterpret_cast<void (*)()>(&note_connection));
    return ":memory:";
  }
  static int note_connection(sqlite3* connection, char** /*error*/, const sqlite3_api_routines* /*api*/) {
    connection_ = connection;
    return SQLITE_OK;
  }

  static inline sqlite3* connection_ = nullptr;
  std::function<bool()> may_commit_;
  std::string wipe_;
};

struct World {
  bool crashes_at(const char* boundary) {
    const bool is_due =
        boundaries++ == faults.crash_at_boundary ||
        (crashes < kMostCrashes && random.between(0, 999) < faults.crashes_per_thousand_boundaries);
    if (!is_due) return false;
    ++crashes;
    ++coverage[std::string("crash ") + boundary];
    return true;
  }

  bool is_canceled(const Submission& submission) const {
    return submission.cancel_at && timeline.now() >= *submission.cancel_at;
  }

  const Faults& faults;
  Random& random;
  Coverage& coverage;
  Store& store = Store::emptied();
  Timeline timeline;
  Machine machine{timeline, random, faults.machine_percent, coverage};
  std::set<std::string> driven;
  size_t boundaries = 0;
  size_t crashes = 0;
};

// One life of a `cogway run` or `cogway resume`, and all that its driver sees of the world.
class Process : targets::Target, runner::Observer {
 public:
  Process(World& world, const Submission& submission, store::Run run)
      : world_(world),
        submission_(submission),
        run_(std::move(run)),
        // Only the store can tell a later process of a cancel.
        can_be_signaled_(!world.is_canceled(submission)) {}

  // Returns whether it lived to the run's end.
  bool drive(runner::Start start) {
    store::Database& database = world_.store.database;
    const plan::RunFacts facts{.id = run_.id, .resource_name = run_.id};
    const targets::Settings settings{.jobs = submission_.jobs};
    runner::Digests digests(database, "");
    runner::Context context{.plan = submission_.workload->plan,
                            .facts = facts,
                            .settings = settings,
                            .run = run_,
                            .database = database,
                            .digests = digests,
                            .target = *this,
                            .observer = *this,
                            .world = {[&] { return world_.timeline.now(); }, [&] { return interrupts(); },
                                      [&](const std::string& id) { return world_.driven.contains(id); }},
                            .start = start,
                            .default_jobs = 3};
    world_.driven.insert(run_.id);
    take_store();
    try {
      runner::drive(context);
    } catch (const std::exception& error) {
      EXPECT_TRUE(is_dead_) << "the driver of " << run_.id << " gave up: " << error.what();
    }
    world_.store.ask_before_commit(nullptr);
    database.roll_back();
    world_.driven.erase(run_.id);
    return !is_dead_;
  }

 private:
  struct Killed : std::exception {};

  // A crash between two writes leaves what one at the next boundary would, so commits stand for them all.
  void take_store() {
    world_.store.ask_before_commit([this] { return survives("before a commit"); });
  }
  bool survives(const char* boundary) {
    is_dead_ = is_dead_ || world_.crashes_at(boundary);
    return !is_dead_;
  }
  void pass(const char* boundary) {
    if (!survives(boundary)) throw Killed();
  }

  int interrupts() const { return can_be_signaled_ && world_.is_canceled(submission_) ? 1 : 0; }

  void step_changed(const store::Step& step, bool /*is_old*/) override {
    if (step.detail.starts_with("waiting for")) ++world_.coverage["step that waits for its request"];
    pass("at a notice");
  }

  void submit(const plan::Job& job, const targets::Attempt& attempt) override {
    pass("before a submit");
    Json inputs = inputs_of(job);
    Behaviour behaviour = behaviour_of(submission_.workload->pipeline.task_named(job.task->name), inputs);
    if (behaviour.is_refused) {
      ++world_.coverage["refused submit"];
      bad_environment("the machine will not take it");
    }
    world_.machine.submit(job, attempt, std::move(inputs), std::move(behaviour));
    followed_.push_back(attempt.token);
    pass("after a submit, whose reply is lost");
  }

  void adopt(const std::string& token) override {
    pass("before an adoption");
    ++world_.coverage[world_.machine.settle(token) == nullptr ? "adoption of a running attempt"
                                                              : "adoption of an ended attempt"];
    followed_.push_back(token);
    pass("after an adoption");
  }

  void cancel(const std::string& token, bool /*at_once*/) override {
    ++world_.coverage["canceled attempt"];
    world_.machine.cancel(token);
  }

  std::vector<targets::Ended> wait(std::optional<Millis> timeout) override {
    pass("before a wait");
    if (world_.store.is_in_transaction()) throw std::runtime_error("it waits with the store locked");
    Timeline& timeline = world_.timeline;
    const auto has_ended = [&](const std::string& token) { return world_.machine.exit_of(token) != nullptr; };
    const Millis latest = timeout ? timeline.now() + *timeout : INT64_MAX;
    const int interrupts_before = interrupts();
    if (timeout) timeline.after(*timeout, [] {});
    world_.store.ask_before_commit(nullptr);
    timeline.block_until([&] {
      return timeline.now() >= latest || interrupts() > interrupts_before ||
             std::ranges::any_of(followed_, has_ended);
    });
    take_store();

    std::vector<targets::Ended> ended;
    std::erase_if(followed_, [&](const std::string& token) {
      if (has_ended(token)) ended.push_back({token, *world_.machine.exit_of(token)});
      return has_ended(token);
    });
    pass(ended.empty() ? "after a wait" : "after a wait, whose reply is lost");
    return ended;
  }

  bool is_over(const std::string& /*run_id*/, const std::string& token) override {
    const bool has_ended = world_.machine.settle(token) != nullptr;
    ++world_
          .coverage[has_ended ? "lease of a dead run that is over" : "lease of a dead run that still holds"];
    pass("after asking about another run");
    return has_ended;
  }

  const engine::Capacity& capacity() override { return Machine::capacity(); }
  std::optional<targets::Identity> identify(const plan::Job& /*job*/, bool /*may_build*/) override {
    return targets::Identity();
  }
  bool has_checkpoint(const plan::Job& /*job*/) override { return false; }

  // The simulated pipelines have no use for these.
  std::string inspect(const plan::Job& /*job*/, Findings& /*findings*/) override { return ""; }
  void place(plan::Job& job) override { job.target = "local"; }
  void prepare(Findings& /*findings*/) override {}
  void promise_volume(const std::string& /*name*/) override {}
  void create_volume(const std::string& /*name*/, const Json& /*claim*/) override {}
  bool delete_volume(const std::string& /*name*/) override { return false; }

  World& world_;
  const Submission& submission_;
  store::Run run_;
  bool can_be_signaled_;
  Strings followed_;
  bool is_dead_ = false;
};

// A user who starts a run and resumes it after each crash.
void see_through(World& world, EndedRun& own, const EndedRun& first) {
  store::Database& database = world.store.database;
  const Submission& submission = own.submission;
  world.timeline.sleep(submission.start);
  save(database, own.run);
  database.commit();
  if (submission.cancel_at) {
    world.timeline.after(*submission.cancel_at - world.timeline.now(), [&] {
      store::set_canceling(database, own.run, true);
      database.commit();
    });
  }
  for (auto start = runner::Start::Fresh; !Process(world, submission, own.run).drive(start);
       start = runner::Start::Resume) {
    if (submission.is_abandoned) world.timeline.block_until([&] { return plan::is_final(first.run.state); });
    world.timeline.sleep(world.random.percent(30) ? 0 : world.random.between(1, 1500));
    own.run = store::run_numbered(database, own.run.number);
  }
  own.run = store::run_numbered(database, own.run.number);
  store::visit_steps(database, own.run.number, [&](const store::Step& step) { own.steps.push_back(step); });
}

}  // namespace

Workload::Workload(Random& random)
    : pipeline(random_pipeline(random, random.between(2, 10))), plan(plan_of(kfp_spec_of(pipeline))) {
  Coverage unused;
  expected = evaluate_sequentially(pipeline, unused);
}

History simulate(const std::vector<Submission>& submissions, const Faults& faults, Random random,
                 Coverage& coverage) {
  World world{faults, random, coverage};
  History history;
  std::vector<Timeline::Action> users;
  for (const Submission& submission : submissions) {
    const size_t index = history.runs.size();
    history.runs.push_back(
        {submission,
         {.id = std::format("run-{}", index), .parameters = submission.workload->pipeline.parameters}});
    users.emplace_back(
        [&, index] { EXPECT_NO_THROW(see_through(world, history.runs[index], history.runs[0])); });
  }
  world.timeline.run(users);
  history.ledger = world.machine.ledger();
  history.leases_left = store::all_leases(world.store.database).size();
  history.boundaries = world.boundaries;
  history.crashes = world.crashes;
  return history;
}

}  // namespace cogway::tests
