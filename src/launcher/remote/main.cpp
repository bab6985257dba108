// The static launcher that is brought to a cluster's nodes.
//   cog-launcher ORDERS RANKS [INDEX_VARIABLE [LEADER]]
// RANKS is a list such as 1,2,3, from which the scheduler's variable picks this node's.
#include <nss.h>
#include <unistd.h>

#include "base/error.hpp"
#include "launcher/launcher.hpp"
#include "launcher/remote/gang.hpp"
#include "launcher/remote/minder.hpp"
#include "launcher/remote/tools.hpp"
#include "launcher/replica_guard.hpp"

namespace {

using namespace cogway;
using namespace cogway::launcher;

Order order_for(const Strings& arguments) {
  std::vector<Order> orders = unseal(read_file(arguments.at(0), SIZE_MAX), caller_variable(kKeyVariable));
  const Json given =
      arguments.size() > 2 ? Json::parse(caller_variable(arguments[2]), nullptr, false) : Json();
  // Vertex AI's is a CLUSTER_SPEC, which also has the address and the one open port of rank 0.
  const Json& index = given.is_object() ? member(member(given, "task"), "index") : given;
  const Json& first_pool = member(member(given, "cluster"), "workerpool0");
  const std::string rank = split(arguments.at(1), ',').at(index.is_number() ? index.get<size_t>() : 0);
  Order order = std::move(orders.at(static_cast<size_t>(parse_integer(rank).value_or(0))));
  if (arguments.size() > 3) order.leader = arguments[3];
  if (first_pool.is_array() && !first_pool.empty()) {
    order.leader = text_of(first_pool.front());
    order.port =
        static_cast<int>(parse_integer(order.leader.substr(order.leader.rfind(':') + 1)).value_or(0));
  }
  return order;
}

}  // namespace

int main(int argc, char** argv) {
  // A static program must not load the image's name services.
  __nss_configure_lookup("hosts", "files dns");
  const Strings arguments(argv + 1, argv + argc);
  try {
    if (std::string_view(argv[0]) == kProcessName) return serve("");  // On a cluster, steps start cold.
    if (fs::path(argv[0]).filename() == "rclone") return become_rclone(argv);
    if (arguments.at(0) == "--gate") return wait_at_gate({arguments.begin() + 1, arguments.end()});
    if (arguments[0] == kReplicaGuardOption)
      return run_replica_guard({arguments.begin() + 1, arguments.end()});
    if (arguments[0] != "--lend-rclone") return mind(order_for(arguments));
    lend_rclone(arguments.at(1));
    return 0;
  } catch (const std::exception& error) {
    std::ignore = write_all(STDERR_FILENO, std::format("cogway: {}\n", error.what()));
    return 1;
  }
}
