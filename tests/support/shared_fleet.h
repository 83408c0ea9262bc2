#ifndef HOSTWAVE_TESTS_SUPPORT_SHARED_FLEET_H_
#define HOSTWAVE_TESTS_SUPPORT_SHARED_FLEET_H_

#include <cstdint>
#include <map>
#include <vector>

#include "hostwave/fleet.h"
#include "hostwave/v1/policy.pb.h"

namespace hostwave::test {

struct SharedOptions {
  uint64_t seed = 1;
  int nodes = 200;
  // The percentage of pods that are omitted, so that their GPUs are free.
  int free_percent = 0;
  // If set, a planted partition of the nodes into this many equal waves
  // exhausts every budget exactly. It must divide `nodes`, and there is no free
  // capacity.
  int planted_waves = 0;
  // The maximum replica count of a workload, in total or in a planted wave.
  int max_replicas = 2000;
  // The PDBs' maxUnavailable is drawn from these, and rounded up.
  std::vector<int> percents = {10, 15, 20, 25};
};

// Serving pods of 1, 2, 4 or 8 GPUs that share 8-GPU nodes, all of them due.
// Each Deployment has a PDB that admits any one node, and their sizes have a
// long tail.
struct SharedFleet {
  Fleet fleet;
  v1::PlanRequest request;
  // The same instance as plain numbers, for solvers that move no pod: each
  // PDB's allowance, and each node's pods by PDB. Nodes are in the order of
  // names.
  std::vector<int> allowances;
  std::vector<std::map<int, int>> demands;
};

SharedFleet MakeSharedFleet(const SharedOptions& options);

// The maximum, over the budgets, of the waves that one budget needs by itself.
int ComputeSimpleBound(const SharedFleet& shared);
// The wave count if each node, in name order, joins the first wave that it
// fits.
int CountFirstFitWaves(const SharedFleet& shared);
// The minimum wave count, by exhaustive search: for about a dozen nodes.
int FindMinWaveCount(const SharedFleet& shared);

}  // namespace hostwave::test

#endif  // HOSTWAVE_TESTS_SUPPORT_SHARED_FLEET_H_
