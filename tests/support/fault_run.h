#ifndef HOSTWAVE_TESTS_SUPPORT_FAULT_RUN_H_
#define HOSTWAVE_TESTS_SUPPORT_FAULT_RUN_H_

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "hostwave/run.h"
#include "hostwave/simulator.h"
#include "support/random_fleet.h"

namespace hostwave::test {

// Forwards every call, with optional hooks that inject faults.
class ForwardingExecutor : public Executor {
 public:
  explicit ForwardingExecutor(Executor& inner) : inner_(inner) {}

  absl::StatusOr<Observation> Observe(absl::Time until) override {
    absl::StatusOr<Observation> observation = inner_.Observe(until);
    if (observation.ok() && edit_observation) edit_observation(*observation);
    return observation;
  }
  v1::ActionResult Apply(const v1::Action& action) override {
    return intercept ? intercept(action) : inner_.Apply(action);
  }

  std::function<void(Observation&)> edit_observation;
  std::function<v1::ActionResult(const v1::Action&)> intercept;

 private:
  Executor& inner_;
};

// A store as an embedder might write one.
class MemoryStore : public ProgressStore {
 public:
  absl::StatusOr<v1::Progress> Load() override { return progress; }
  absl::Status Save(const v1::Progress& changes) override {
    progress.MergeFrom(changes);
    progress.set_state(changes.state());
    progress.set_why(changes.why());
    return absl::OkStatus();
  }

  v1::Progress progress;
};

struct FaultRun {
  int crashes = 0;
  // Operations that upgraded a pool in service.
  int round_count = 0;
  // A crash or a faulty cancel lasted until a round had ended, so GKE began the
  // next.
  bool has_long_gap = false;
  // The runner's violations and leaked marks, and without a long gap also the
  // budgets that GKE broke. The flags below give their kinds.
  std::vector<std::string> failures;
  bool runner_broke_rule = false;
  bool gke_broke_budget = false;
  bool has_missed_cancel = false;
  bool is_incomplete = false;
  bool has_leaked_marks = false;
  // A budget held only because the audit credits losses after the request.
  bool used_credit = false;
  // It stalled once the faults had stopped, and was resumed when the cluster's
  // jobs had ended.
  bool awaited_jobs = false;
  // Why it needed a new plan even then; empty if it did not.
  std::string stalled;
  bool revised_plan_widens_budget = false;
  // The runner refused what the new plan allows.
  bool stalled_again = false;
};

enum class Start {
  // All is healthy, hostwave models every pod, and the plan blocks no node.
  kSound,
  // Any random fleet. One in eight has pods, nodes or PDBs that stay broken.
  kAny,
};

// Runs a random fleet's plan under every kind of fault, crashing at random
// writes and actions; then stops the faults, and runs the plan to completion.
// `trace`, if set, gets a line for each event.
FaultRun RunWithFaults(
    uint64_t seed, Start start = Start::kAny,
    const std::function<void(const std::string&)>& trace = {});

struct UpgradeMode {
  bool per_node = false;
  NodeListSupport node_list_support = NodeListSupport::kHonored;
};

// MakeUpgradeCase, with the policy of `mode`.
RandomCase MakeUpgradeCase(uint64_t seed, UpgradeMode mode);

// Like RunWithFaults for that case, with faults that last through its upgrades.
FaultRun RunUpgradeWithFaults(
    uint64_t seed, UpgradeMode mode = {},
    const std::function<void(const std::string&)>& trace = {});

// Returns the objects that still have a run's mark.
std::vector<std::string> FindLeakedMarks(const Fleet& fleet);

}  // namespace hostwave::test

#endif  // HOSTWAVE_TESTS_SUPPORT_FAULT_RUN_H_
