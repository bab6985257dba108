#include "targets/cluster/cluster.hpp"

#include <poll.h>

#include <algorithm>

#include "base/hash.hpp"
#include "targets/tickets.hpp"

namespace cogway::targets {

Json whereabouts(Elsewhere& target, const Settings& settings) {
  return {{"options", target.address()},
          {"root", settings.root},
          {"root_uri", settings.root_uri},
          {"far_root", settings.far_root}};
}

Cluster::Cluster(const Surroundings& around, const Settings& settings)
    : around_(around),
      settings_(settings),
      desk_(around.home, around.facts.id, [this] { return make_scheduler_(); }) {}

Desk& Cluster::desk() {
  if (!make_scheduler_) make_scheduler_ = scheduler_maker();
  is_used_ = true;
  return desk_;
}

void Cluster::send(const plan::Job& job, const Attempt& attempt, Json launch, Json extra) {
  extra.update(ticket_for(job, attempt, settings_));
  extra["where"] = whereabouts(*this, settings_);
  desk().submit(attempt.token, std::move(extra), std::move(launch));
  ++followed_;
}

void Cluster::adopt(const std::string& token) {
  desk().adopt(token, read_ticket(around_, token));
  ++followed_;
}

std::vector<Ended> Cluster::wait(std::optional<Millis> /*timeout*/) {
  desk_.flush();
  Desk::News news = desk_.take_news();
  for (const auto& message : news.messages) around_.say(std::format("{}: {}", settings_.name, message));
  if (!news.trouble.empty())
    bad_environment("the steps on {} cannot be stopped: {}", settings_.name, news.trouble);
  std::ranges::move(news.waiting, std::back_inserter(waiting_));
  for (Ended& ended : news.ended) {
    on_exit(ended);
    ended_.push_back(std::move(ended));
    --followed_;
  }
  return std::exchange(ended_, {});
}

std::map<std::string, launcher::Exit> Cluster::run_errands(std::vector<Errand> errands) {
  std::set<std::string> tokens;
  for (auto& [token, ticket, launch] : errands) {
    desk().submit(token, std::move(ticket), std::move(launch));
    tokens.insert(token);
    ++followed_;
  }
  std::map<std::string, launcher::Exit> exits;
  std::vector<Ended> others;
  const int interrupts = interrupt_count();
  for (bool is_canceled = false; exits.size() < tokens.size();) {
    if (interrupt_count() != interrupts && !std::exchange(is_canceled, true)) {
      for (const auto& token : tokens) desk_.cancel(token, true);
    }
    for (Ended& ended : wait(0)) {
      if (tokens.contains(ended.token)) {
        exits[ended.token] = std::move(ended.exit);
      } else {
        others.push_back(std::move(ended));
      }
    }
    pollfd source{descriptor(), POLLIN, 0};
    if (exits.size() < tokens.size()) poll(&source, 1, 1000);
  }
  ended_ = std::move(others);
  std::erase_if(waiting_, [&](const Waiting& news) { return tokens.contains(news.token); });
  if (followed_ == 0) desk_.rest();
  if (interrupt_count() != interrupts) throw Interrupted();
  return exits;
}

void Cluster::finish() {
  if (!std::exchange(is_used_, false)) return;
  desk_.rest();
  try {
    make_scheduler_()->sweep();
  } catch (const Error& error) {
    around_.say(
        std::format("{}: not all of the run's objects could be removed: {}", settings_.name, error.what()));
  }
}

void Cluster::join_up(std::vector<launcher::Order>& orders, const plan::Job& job) {
  if (orders.size() == 1) return;
  std::vector<plan::Role> roles;
  std::set<std::string> port_names;
  for (size_t rank = 0; rank < orders.size(); ++rank) {
    roles.push_back(job.members[rank].member.role);
    for (auto& name : port_names_in(orders[rank].request)) port_names.insert(std::move(name));
  }
  const std::string password = random_hex(32);
  for (size_t rank = 0; rank < orders.size(); ++rank) {
    launcher::Order& order = orders[rank];
    order.rank = rank;
    order.roles = roles;
    order.password = password;
    if (rank == 0) continue;
    order.request.outputs.clear();
    order.request.publication = {};
    order.request.output_folder.clear();
  }
  orders.front().port_names.assign(port_names.begin(), port_names.end());
}

void shrink_processes(plan::Job& job, const engine::Capacity& largest, Findings* findings) {
  for (plan::Job& process : job.members.empty() ? std::span(&job, 1) : std::span(job.members)) {
    const std::string asked = process.resources.describe();
    process.resources = engine::shrink_to(largest, process.resources);
    const std::string given = process.resources.describe();
    if (findings != nullptr && given != asked)
      findings->note(Blame::Environment, job.path,
                     std::format("{}: --fit shrinks its request from {} to {}", job.task->name, asked,
                                 given.empty() ? "no GPU" : given));
  }
}

void refuse_local_features(const plan::Job& job, const Settings& settings) {
  if (job.group_size > 1)
    bad_environment(
        "a job group's tasks find each other by name on one machine only, not on {}. Run it with --target "
        "local",
        settings.name);
  if (settings.redirects_vertex)
    bad_environment(
        "steps on {} cannot reach this machine's Vertex AI server. Pass --vertex google, or send this step "
        "to local",
        settings.name);
}

}  // namespace cogway::targets
