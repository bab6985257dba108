#include <algorithm>

#include "formats/skypilot/task.hpp"

namespace cogway::formats::skypilot {
namespace {

constexpr int64_t kMostReplicas = 64;

int port_of(const TaskFile& file) {
  Node node = file.node["service"]["ports"] ? file.node["service"]["ports"] : file.node["resources"]["ports"];
  if (node.json().is_array() && node.json().size() == 1) node = node.elements().front();
  const auto port = node.json().is_primitive() ? parse_integer(file.expanded(node)) : std::nullopt;
  if (!port || *port < 1 || *port > UINT16_MAX)
    node.fail("a service needs one port, in resources.ports or service.ports");
  return static_cast<int>(*port);
}

}  // namespace

plan::Service read_service(const TaskFile& file, plan::Program& program) {
  const Node node = file.node["service"];
  node.only({"readiness_probe", "replicas", "replica_policy", "ports", "load_balancing_policy",
             "load_balancer", "tls"});
  const Node probe = node["readiness_probe"];
  const bool is_map = probe.json().is_object();
  plan::Service service{.health_path = probe ? file.expanded(is_map ? probe["path"] : probe) : "/",
                        .takes_any_port = contains(file.node["run"].spelling(), "COGWAY_PORT")};
  if (!service.health_path.starts_with('/')) probe.fail("the probe's path must start with /");
  if (is_map) {
    if (probe["post_data"]) service.health_body = file.expand(text_of(probe["post_data"].json()));
    if (const Node delay = probe["initial_delay_seconds"])
      service.patience = std::clamp<int64_t>(delay.integer(), 1, INT32_MAX) * 1000;
    for (const auto& entry : probe.entries()) {
      if (entry.first != "path" && entry.first != "post_data" && entry.first != "initial_delay_seconds")
        file.note(std::format("the probe's {} is not applied", excerpt(entry.first)));
    }
  }
  const Node count = node["replicas"] ? node["replicas"] : node["replica_policy"]["min_replicas"];
  service.replicas = count ? std::max<int64_t>(count.integer(), 1) : 1;
  if (service.replicas > kMostReplicas) count.fail("more than the limit of {} replicas", kMostReplicas);
  if (node["replica_policy"]["max_replicas"])
    file.note("a service does not scale: it keeps its least number of replicas");
  for (const auto* field : {"load_balancing_policy", "load_balancer", "tls"}) {
    if (node[field])
      file.note(std::format("a service's {} is not applied: `cogway serve` takes its requests", field));
  }
  program.server_port = port_of(file);
  return service;
}

}  // namespace cogway::formats::skypilot
