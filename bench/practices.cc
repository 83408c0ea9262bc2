// Maintains a mixed fleet in the simulator, by hostwave and by the practices
// that docs/comparison.md describes. `practices whole|shared|unguarded SEED`
// prints "name value" lines.

#include <algorithm>
#include <cstdint>
#include <deque>
#include <iostream>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/times.h"
#include "hostwave/plan.h"
#include "hostwave/run.h"
#include "hostwave/simulator.h"
#include "model/gke_labels.h"
#include "support/builders.h"
#include "support/random.h"
#include "support/shared_fleet.h"

namespace hostwave::test {
namespace {

// Every scheduled maintenance event has started within this duration.
constexpr absl::Duration kTimeout = absl::Hours(24 * 23);
constexpr int kServingNodes = 96;

struct Scenario {
  Fleet fleet;
  // Hardware units, in the order of their names.
  std::vector<Names> serving;
  std::vector<Names> training;
};

// Partitions `nodes` at random into groups of `sizes`, as a scheduler does over
// time.
std::vector<Names> PartitionRandomly(Names nodes, const std::vector<int>& sizes,
                                     Random& rng) {
  rng.Shuffle(nodes);
  std::vector<Names> groups;
  for (const int size : sizes) {
    groups.emplace_back(nodes.end() - size, nodes.end());
    nodes.resize(nodes.size() - size);
  }
  return groups;
}

// Without a node selector, a Pending serving replica would take a job's node.
void PinPodsToTheirPools(Fleet& fleet) {
  for (const PodId id : fleet.pods()) {
    Pod pod = fleet.pod(id);
    auto placement = std::make_shared<Placement>(pod.placement ? *pod.placement
                                                               : Placement());
    placement->node_selector = {
        {gke_labels::kPool, fleet.node(*fleet.NodeOf(id)).hardware.pool}};
    pod.placement = std::move(placement);
    Add(fleet, std::move(pod));
  }
}

absl::Time ChooseEventTime(Random& rng) {
  return kNow + absl::Hours(rng.Uniform(7 * 24, 21 * 24));
}

Fleet MakeExclusiveServingFleet(Random& rng) {
  Fleet fleet;
  int count = 0;
  for (const Names& nodes : PartitionRandomly(
           AddNodes(fleet, GpuNode(""), kServingNodes), {48, 32, 16}, rng)) {
    const std::string app = absl::StrCat("model-", count++);
    AddDeployment(fleet, app, nodes);
    Add(fleet, MaxUnavailable(app, 25, /*percent=*/true));
  }
  return fleet;
}

Fleet MakeSharedServingFleet(uint64_t seed, bool omit_some_pdbs) {
  SharedFleet shared = MakeSharedFleet({.seed = seed, .nodes = kServingNodes});
  for (size_t i = 0; omit_some_pdbs && i < shared.allowances.size(); i += 3) {
    Add(shared.fleet,
        Removal{"PodDisruptionBudget", "default", absl::StrCat("model-", i)});
  }
  return std::move(shared.fleet);
}

Scenario MakeScenario(absl::string_view serving, uint64_t seed) {
  Random rng(seed);
  Scenario scenario = {serving == "whole" ? MakeExclusiveServingFleet(rng)
                                          : MakeSharedServingFleet(
                                                seed, serving == "unguarded")};
  Fleet& fleet = scenario.fleet;
  for (const NodeId id : fleet.SortedByName(fleet.nodes())) {
    scenario.serving.push_back({fleet.node(id).name});
    Add(fleet, WithPendingEvent(fleet.node(id), ChooseEventTime(rng)));
  }
  const auto add_unit = [&](const Node& node_template, int hosts) {
    return scenario.training.emplace_back(AddNodes(
        fleet, WithPendingEvent(node_template, ChooseEventTime(rng)), hosts));
  };
  for (const char* pool : {"tpu-a", "tpu-b", "tpu-c", "tpu-d"}) {
    AddJob(fleet, pool, add_unit(TpuNode("", pool), 4), 4);
  }
  Names trainers;
  for (int i = 0; i < 128; ++i) {
    trainers.push_back(add_unit(GpuNode("", "train"), 1).front());
  }
  int count = 0;
  for (const Names& nodes :
       PartitionRandomly(trainers, {64, 32, 16, 8, 8}, rng)) {
    AddJob(fleet, absl::StrCat("job-", count++), nodes);
  }
  PinPodsToTheirPools(fleet);
  AddDaemonSet(fleet);
  return scenario;
}

struct Score {
  double hours = 0;
  int broken = 0;
  int killed = 0;
};

// A simulated cluster that computes the Score of the client that drives it.
// Only accelerators of stopped workloads count as lost: a cordoned node whose
// pods run costs nothing.
class ScoredCluster final : public Executor {
 public:
  ScoredCluster(const Fleet& fleet, const v1::Plan& plan, uint64_t seed)
      : plan_(plan),
        simulator_(Simulator::Create(fleet, plan, {.seed = seed}).value()),
        expected_(CountReadyAccelerators()) {}

  absl::StatusOr<Observation> Observe(absl::Time until) override {
    std::map<std::string, int> ready_counts = CountReadyAccelerators();
    int stopped = 0;
    for (const auto& [owner, expected] : expected_) {
      const int missing = expected - ready_counts[owner];
      stopped += missing > 0 && owner.starts_with("Job") ? expected : missing;
    }
    const absl::Time start = now();
    absl::StatusOr<Observation> observation = simulator_->Observe(until);
    hours_ += stopped * absl::ToDoubleHours(now() - start);
    return observation;
  }
  v1::ActionResult Apply(const v1::Action& action) override {
    return simulator_->Apply(action);
  }

  absl::Time now() const { return simulator_->now(); }
  const Fleet& fleet() const { return simulator_->fleet(); }
  double hours_out_of_service() const {
    return simulator_->Audit().lost_accelerator_hours();
  }

  // Waits an hour for the last pods to become Ready, then returns the score.
  Score ComputeScore() {
    const absl::Time end_time = now() + absl::Hours(1);
    while (now() < end_time) Observe(end_time).value();
    const v1::Audit audit = simulator_->Audit();
    Score score = {.hours = hours_, .killed = audit.pods_killed()};
    for (const v1::WorkloadImpact& workload : plan_.workloads()) {
      score.broken +=
          std::ranges::any_of(audit.availability(), [&](auto& minimum) {
            return minimum.name() == workload.name() &&
                   minimum.lowest_available() < workload.floor();
          });
    }
    return score;
  }

 private:
  // The accelerators of Ready pods, by their owner.
  std::map<std::string, int> CountReadyAccelerators() const {
    std::map<std::string, int> ready_counts;
    for (const PodId id : fleet().pods()) {
      const Pod& pod = fleet().pod(id);
      if (!pod.ready || !pod.wants_accelerator()) continue;
      ready_counts[pod.controller.kind + pod.controller.name] +=
          pod.requests.accelerators();
    }
    return ready_counts;
  }

  const v1::Plan& plan_;
  std::unique_ptr<Simulator> simulator_;
  const std::map<std::string, int> expected_;
  double hours_ = 0;
};

// Groups of nodes that are maintained in order, `slots` groups at a time.
struct Queue {
  std::deque<Names> groups;
  size_t slots = 1;
  // Cordon, and evict within PDBs, before the trigger; or only trigger.
  bool drain = false;
};

// Models a human operator who processes queues and sees each node's return
// immediately.
class Operator {
 public:
  explicit Operator(ScoredCluster& cluster)
      : before_(cluster.fleet()), cluster_(cluster) {}

  // Returns nullopt after kTimeout. With no queue, each event starts at its
  // scheduled time.
  std::optional<Score> ProcessQueues(std::vector<Queue> queues) {
    std::vector<std::vector<ActiveGroup>> active_groups(queues.size());
    const Names all = GetNames(before_, before_.nodes());
    while (!std::ranges::all_of(
        all, [&](const auto& node) { return HasRestarted(node); })) {
      if (cluster_.now() > kNow + kTimeout) return std::nullopt;
      for (size_t i = 0; i < queues.size(); ++i)
        Advance(queues[i], active_groups[i]);
      cluster_.Observe(cluster_.now() + absl::Minutes(5)).value();
    }
    for (size_t i = 0; i < queues.size(); ++i)
      Advance(queues[i], active_groups[i]);
    return cluster_.ComputeScore();
  }

 private:
  struct ActiveGroup {
    Names nodes;
    Names cordoned;
    bool triggered = false;
  };

  void Advance(Queue& queue, std::vector<ActiveGroup>& active_groups) {
    const auto has_restarted = [&](const std::string& node) {
      return HasRestarted(node);
    };
    for (ActiveGroup& group : active_groups) {
      std::erase_if(group.cordoned, [&](const std::string& node) {
        if (!HasRestarted(node)) return false;
        ApplyAction([&](v1::Action& action) {
          action.mutable_release()->set_name(node);
        });
        return true;
      });
    }
    std::erase_if(active_groups, [&](const ActiveGroup& group) {
      return std::ranges::all_of(group.nodes, has_restarted);
    });
    for (; active_groups.size() < queue.slots && !queue.groups.empty();
         queue.groups.pop_front()) {
      const Names& nodes = queue.groups.front();
      active_groups.push_back({nodes, queue.drain ? nodes : Names()});
      for (const std::string& node : active_groups.back().cordoned) {
        ApplyAction([&](v1::Action& action) {
          action.mutable_cordon()->set_name(node);
        });
      }
    }
    for (ActiveGroup& group : active_groups) {
      if (group.triggered || !Drain(group.cordoned)) continue;
      group.triggered = true;
      ApplyAction([&](v1::Action& action) {
        action.mutable_start_maintenance()->mutable_nodes()->Add(
            group.nodes.begin(), group.nodes.end());
      });
    }
  }

  // Requests the eviction of every pod. Returns true if `nodes` were already
  // empty.
  bool Drain(const Names& nodes) {
    std::vector<Pod> pods;
    const Fleet& fleet = cluster_.fleet();
    for (const std::string& node : nodes) {
      for (const PodId id : fleet.PodsOn(*fleet.FindNode(node))) {
        const Pod& pod = fleet.pod(id);
        if (pod.controller.kind != "DaemonSet") pods.push_back(pod);
      }
    }
    for (const Pod& pod : pods) {
      if (pod.terminating) continue;
      ApplyAction([&](v1::Action& action) {
        action.mutable_evict()->set_namespace_(pod.ns);
        action.mutable_evict()->set_name(pod.name);
        action.mutable_evict()->set_uid(pod.uid);
      });
    }
    return pods.empty();
  }

  bool HasRestarted(const std::string& name) const {
    const Fleet& fleet = cluster_.fleet();
    const Node& node = fleet.node(*fleet.FindNode(name));
    return !node.down() &&
           node.boot_id != before_.node(*before_.FindNode(name)).boot_id;
  }

  template <typename Fill>
  void ApplyAction(Fill fill) {
    v1::Action action;
    action.set_id(absl::StrCat(++action_count_));
    action.set_run("operator");
    fill(action);
    cluster_.Apply(action);
  }

  const Fleet before_;
  ScoredCluster& cluster_;
  int action_count_ = 0;
};

// Batches of at least `size` nodes, that split no slice.
Queue MakeBatches(const std::vector<Names>& units, size_t size) {
  Queue queue;
  for (const Names& unit : units) {
    if (queue.groups.empty() || queue.groups.back().size() >= size) {
      queue.groups.emplace_back();
    }
    queue.groups.back().append_range(unit);
  }
  return queue;
}

void Print(absl::string_view name, const Score& score) {
  std::cout << name << "_hours " << score.hours << '\n'
            << name << "_broken " << score.broken << '\n'
            << name << "_killed " << score.killed << '\n';
}

// Runs every setting, and prints the one with the fewest broken budgets and
// then the fewest lost hours.
template <typename RunSetting>
void PrintBest(absl::string_view name, const std::vector<int>& settings,
               RunSetting simulate) {
  std::vector<std::pair<Score, int>> runs;
  for (const int setting : settings) {
    if (auto score = simulate(setting)) runs.emplace_back(*score, setting);
  }
  const auto& [score, setting] =
      *std::ranges::min_element(runs, {}, [](const auto& run) {
        return std::pair(run.first.broken, run.first.hours);
      });
  Print(name, score);
  std::cout << name << "_setting " << setting << '\n';
}

void Compare(absl::string_view serving, uint64_t seed) {
  const Scenario scenario = MakeScenario(serving, seed);
  v1::PlanRequest request;
  *request.mutable_now() = ToProto(kNow);
  const v1::Plan plan = MakePlan(scenario.fleet, request).value();
  ScoredCluster hostwave_cluster(scenario.fleet, plan, seed);
  std::cout
      << "hostwave_ok "
      << Run(plan, hostwave_cluster, {.poll = absl::InfiniteDuration()})->ok()
      << '\n';
  Print("hostwave", hostwave_cluster.ComputeScore());

  const auto simulate = [&](std::vector<Queue> queues) {
    ScoredCluster cluster(scenario.fleet, plan, seed);
    return Operator(cluster).ProcessQueues(std::move(queues));
  };
  std::vector<Names> units = scenario.serving;
  units.append_range(scenario.training);
  PrintBest("batches", {2, 4, 8, 12, 16, 20, 32, 64},
            [&](int size) { return simulate({MakeBatches(units, size)}); });
  PrintBest("split", {1, 2, 4, 8, 12, 16, 24}, [&](int size) {
    return simulate({MakeBatches(scenario.serving, size),
                     MakeBatches(scenario.training, SIZE_MAX)});
  });
  PrintBest("slots", {1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64, 128, 256},
            [&](size_t slots) {
              return simulate(
                  {{{units.begin(), units.end()}, slots, /*drain=*/true}});
            });
  Print("dates", simulate({}).value());
  ScoredCluster all_at_once(scenario.fleet, plan, seed);
  Operator(all_at_once).ProcessQueues({MakeBatches(units, SIZE_MAX)});
  Print("floor", {.hours = all_at_once.hours_out_of_service()});
}

}  // namespace
}  // namespace hostwave::test

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: bench_practices whole|shared|unguarded SEED\n";
    return 2;
  }
  hostwave::test::Compare(argv[1], std::stoi(argv[2]));
}
