// The lower bound and the planner where pods can move, compared with an
// exhaustive search.

#include <array>
#include <compare>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "gtest/gtest.h"
#include "hostwave/plan.h"
#include "support/builders.h"
#include "support/random.h"
#include "support/shared_fleet.h"

namespace hostwave::test {
namespace {

// How many nodes have 0, 1, ..., 8 GPUs free.
using FreeGpuHistogram = std::array<char, 9>;

// Tries every wave for each node, and for each pod both staying and every
// destination. For half a dozen nodes.
class ExhaustiveSearch {
 public:
  explicit ExhaustiveSearch(const SharedFleet& shared) {
    for (const int allowance : shared.allowances)
      allowances_.push_back(static_cast<char>(allowance));
    std::map<std::string, int> gpus;
    for (const PodId id : shared.fleet.pods()) {
      const Pod& pod = shared.fleet.pod(id);
      gpus[std::string(pod.labels.Get("app"))] = pod.requests.gpus;
    }
    for (const auto& demand : shared.demands) {
      std::vector<Replica>& pods = pods_.emplace_back();
      for (const auto& [pdb, count] : demand) {
        pods.insert(pods.end(), count,
                    {pdb, gpus.at("model-" + std::to_string(pdb))});
      }
    }
  }

  // `outside` is the free capacity of nodes that need no maintenance.
  int FindMinWaveCount(const FreeGpuHistogram& outside) {
    for (int waves = 1;; ++waves) {
      State state = {
          .waves = waves, .remaining = allowances_, .free_capacity = outside};
      if (CanFinish(state)) return waves;
    }
  }

 private:
  struct Replica {
    int pdb;
    int gpus;
  };
  struct State {
    int waves;  // Including this wave.
    size_t node = 0;
    uint32_t taken = 0;
    std::string remaining;           // Of each PDB, in this wave.
    FreeGpuHistogram free_capacity;  // On the nodes that stay in service.
    FreeGpuHistogram freed = {};     // On the nodes of this wave.

    auto operator<=>(const State&) const = default;
  };

  bool CanFinish(State state) {
    if (state.node == pods_.size()) {
      if (state.waves == 1) return true;
      for (int gpus = 1; gpus <= 8; ++gpus)
        state.free_capacity[gpus] += state.freed[gpus];
      return CanFinish(
          {state.waves - 1, 0, state.taken, allowances_, state.free_capacity});
    }
    state.free_capacity[0] = state.freed[0] = 0;
    if (!seen_.insert(state).second) return false;
    const bool done = (state.taken >> state.node & 1) != 0;
    if (!done && CanDrain(state, 0, 8)) return true;
    ++state.node;
    return (done || state.waves > 1) && CanFinish(state);
  }

  // Continues the search at index `pod` of the node's pods, with `free` GPUs
  // not yet counted.
  bool CanDrain(State state, size_t pod, int free) {
    if (pod == pods_[state.node].size()) {
      ++state.freed[free];
      state.taken |= 1U << state.node++;
      return CanFinish(state);
    }
    const auto [pdb, gpus] = pods_[state.node][pod];
    for (int free_gpus = gpus; free_gpus <= 8; ++free_gpus) {
      if (state.free_capacity[free_gpus] == 0) continue;
      State moved = state;
      --moved.free_capacity[free_gpus];
      ++moved.free_capacity[free_gpus - gpus];
      if (CanDrain(moved, pod + 1, free)) return true;
    }
    return state.remaining[pdb]-- > 0 && CanDrain(state, pod + 1, free - gpus);
  }

  std::string allowances_;
  std::vector<std::vector<Replica>> pods_;  // By node.
  std::set<State> seen_;
};

v1::Plan MakeVerifiedPlan(const SharedFleet& shared) {
  v1::Plan plan = MakePlan(shared.fleet, shared.request).value();
  const v1::Verification verification = Verify(shared.fleet, plan).value();
  EXPECT_TRUE(verification.ok()) << verification.summary();
  return plan;
}

TEST(FewestWaves, NoPlanWithMovesBeatsTheLowerBound) {
  constexpr int kCases = 400;
  int moves_help = 0;
  int bound_is_exact = 0;
  int plan_is_best = 0;
  for (uint64_t seed = 1; seed <= kCases; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    Random rng(seed);
    SharedFleet shared = MakeSharedFleet({.seed = seed,
                                          .nodes = rng.Uniform(4, 6),
                                          .free_percent = rng.Uniform(5, 30),
                                          .max_replicas = 8,
                                          .percents = {10, 20, 34}});
    FreeGpuHistogram outside = {};
    if (rng.Bernoulli(30)) {
      Node empty_node = GpuNode("spare");
      empty_node.allocatable.gpus = rng.Uniform(1, 4);
      ++outside[empty_node.allocatable.gpus];
      Add(shared.fleet, empty_node);
      AddDaemonSet(shared.fleet);
    }
    const v1::Plan plan = MakeVerifiedPlan(shared);
    const int fewest = ExhaustiveSearch(shared).FindMinWaveCount(outside);
    ASSERT_LE(plan.lower_bound_waves(), fewest);
    ASSERT_GE(plan.waves_size(), fewest);
    ASSERT_EQ(plan.limiting_budget().empty(), plan.lower_bound_waves() == 1);
    moves_help += fewest < FindMinWaveCount(shared) ? 1 : 0;
    bound_is_exact += plan.lower_bound_waves() == fewest ? 1 : 0;
    plan_is_best += plan.waves_size() == fewest ? 1 : 0;
  }
  EXPECT_GT(moves_help, kCases / 4) << "the cases are too easy";
  EXPECT_GT(bound_is_exact, kCases * 3 / 4);
  EXPECT_GT(plan_is_best, kCases * 9 / 10);
}

TEST(FewestWaves, FleetsWithFreeCapacityMostlyReachTheLowerBound) {
  int reached = 0;
  for (uint64_t seed = 1; seed <= 40; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    const v1::Plan plan = MakeVerifiedPlan(
        MakeSharedFleet({.seed = seed, .nodes = 200, .free_percent = 10}));
    reached += plan.waves_size() == plan.lower_bound_waves() ? 1 : 0;
  }
  EXPECT_GE(reached, 36);
}

}  // namespace
}  // namespace hostwave::test
