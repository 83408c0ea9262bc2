#include "support/upgrade_case.h"

#include <optional>
#include <string>
#include <variant>

#include "support/random.h"
#include "support/random_request.h"

namespace hostwave::test {
namespace {

// A pool with a serving pod, other than a slice or a single node.
std::optional<std::string> FindServingPool(const RandomCase& random) {
  for (const Change& object : random.objects) {
    const Pod* pod = std::get_if<Pod>(&object);
    if (pod == nullptr || (pod->controller.kind != "ReplicaSet" &&
                           pod->controller.kind != "StatefulSet"))
      continue;
    const Fleet& fleet = random.fleet;
    const Hardware& hardware = fleet.node(*fleet.FindNode(pod->node)).hardware;
    if (!hardware.multi_host_tpu && fleet.NodesInPool(hardware.pool).size() > 1)
      return hardware.pool;
  }
  return std::nullopt;
}

void RemoveMaintenance(RandomCase& random) {
  for (Change& object : random.objects) {
    if (Node* node = std::get_if<Node>(&object)) node->maintenance.reset();
  }
  random.fleet = MakeFleet(random.objects);
  random.request.mutable_policy()->clear_assume_pending();
}

}  // namespace

RandomCase MakeUpgradeCase(uint64_t seed) {
  Random rng(~seed);
  const RandomOptions options = {.constraints = rng.Bernoulli(25),
                                 .unhealthy_objects = false,
                                 .timing = rng.Bernoulli(33)};
  for (;; seed += uint64_t{1} << 32) {
    RandomCase random = MakeRandomCase(seed, options);
    const std::optional<std::string> pool = FindServingPool(random);
    if (!pool) continue;
    if (rng.Bernoulli(40)) RemoveMaintenance(random);
    random.request.clear_selection();
    if (rng.Bernoulli(40)) random.request.mutable_selection()->add_pools(*pool);
    v1::Policy& policy = *random.request.mutable_policy();
    policy.set_upgrade_to(kRandomUpgradeTarget);
    // These would take the pool out of service, or forbid its upgrade.
    if (policy.strategy() == v1::PARALLEL) policy.set_strategy(v1::AUTO);
    policy.clear_pools();
    policy.clear_skip_nodes();
    policy.clear_skip_selector();
    return random;
  }
}

}  // namespace hostwave::test
