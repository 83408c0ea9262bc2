#ifndef HOSTWAVE_TESTS_SUPPORT_RANDOM_FLEET_H_
#define HOSTWAVE_TESTS_SUPPORT_RANDOM_FLEET_H_

#include <cstdint>
#include <vector>

#include "hostwave/fleet.h"
#include "hostwave/v1/policy.pb.h"

namespace hostwave::test {

// Each feature that is on appears in some of the cases.
struct RandomOptions {
  int max_pools = 4;
  int max_nodes_per_pool = 8;
  // TPU slices, NVLink domains, and units that the policy declares.
  bool hardware_units = true;
  // JobSets, indexed Jobs, LeaderWorkerSets, and gangs that the policy
  // declares.
  bool gangs = true;
  // Pods with placement rules that hostwave does not model.
  bool constraints = true;
  // Pools with no pod data.
  bool unknown_nodes = true;
  // Nodes that are down, cordoned, faulty, Spot or short-lived; pods that are
  // unhealthy, missing or fragile; PDBs that overlap or allow nothing.
  bool unhealthy_objects = true;
  // Floors, caps, batch size, canary, strategies, skips and overrides.
  bool limits = true;
  // Near and fixed events, start, deadline, windows, blackouts and when_idle.
  bool timing = true;
  bool upgrades = true;
};

struct RandomCase {
  std::vector<Change> objects;  // All that `fleet` holds.
  Fleet fleet;
  v1::PlanRequest request;
};

// Aborts on an object that a Fleet rejects.
Fleet MakeFleet(const std::vector<Change>& objects);

// A small fleet and a valid request for it: the same for the same arguments, on
// every platform. Controllers are in the fleet, and PDBs have no status.
RandomCase MakeRandomCase(uint64_t seed, const RandomOptions& options = {});

}  // namespace hostwave::test

#endif  // HOSTWAVE_TESTS_SUPPORT_RANDOM_FLEET_H_
