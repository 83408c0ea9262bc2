#ifndef HOSTWAVE_SIMULATOR_H_
#define HOSTWAVE_SIMULATOR_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "hostwave/executor.h"
#include "hostwave/fleet.h"
#include "hostwave/v1/run.pb.h"

namespace hostwave {

// Each field is a probability from 0 to 1.
struct Faults {
  // For each action: it is applied but returns UNKNOWN; it is not applied and
  // returns UNKNOWN or RETRY.
  double lost_reply = 0;
  double lost_request = 0;
  // For each outage: it takes three times as long; it lasts until Heal.
  double slow_host = 0;
  double dead_host = 0;
  // For each creation of a pool.
  double stock_out = 0;
  // For each round of an upgrade: it fails, and ends the operation.
  double failed_upgrade = 0;
  // For each hour: an external actor drains a node for 10 minutes to 3 hours; a
  // workload gains or loses a replica; a maintenance event is cancelled.
  double outside_drain = 0;
  double scaling = 0;
  double cancelled_event = 0;
};

// What GKE does with the list of nodes in a per-node upgrade.
enum class NodeListSupport {
  kHonored,
  kRefused,
  kIgnored,  // It upgrades the whole pool.
};

struct SimulatorOptions {
  uint64_t seed = 1;
  // From a trigger until the node is Ready again, uniformly distributed. The
  // default `longest_outage` is the policy's maintenance time plus its margin,
  // minus 5 minutes.
  absl::Duration shortest_outage = absl::Minutes(35);
  std::optional<absl::Duration> longest_outage;
  // If true, GKE removes the trigger label within a minute, as measured;
  // otherwise at the end of the maintenance.
  bool label_vanishes_early = true;
  NodeListSupport node_list_support = NodeListSupport::kHonored;
  Faults faults;
};

// A cluster on a virtual clock, for simulations and as a test double:
// scheduler, controllers, eviction API, hosts and GKE. docs/runner.md describes
// the model. The same seed and calls give the same results. Not thread-safe.
class Simulator final : public Executor {
 public:
  // Reads the start time and the policy from `plan.request`, and gives each of
  // the tasks' `assumed_nodes` a maintenance event. `plan` may have no tasks.
  static absl::StatusOr<std::unique_ptr<Simulator>> Create(
      Fleet fleet, const v1::Plan& plan, const SimulatorOptions& options = {});
  ~Simulator() override;

  // Advances the clock to the next change, or to `until` if that is earlier.
  // Fails if `until` is infinite and nothing is scheduled.
  absl::StatusOr<Observation> Observe(absl::Time until) override;
  v1::ActionResult Apply(const v1::Action& action) override;

  // Makes the next observation a resync, which a starting driver requires.
  void Resync();
  // Applies an external change. A pod with no node is queued for scheduling.
  absl::Status Inject(Change change);
  // Disables all faults, restarts dead hosts and reverts scaling.
  void Heal();
  // For a run that continues with a revised plan: from now on, the audit allows
  // the default budgets that `plan` widens.
  void RevisePlan(const v1::Plan& plan);

  absl::Time now() const;
  const Fleet& fleet() const;
  // The audit up to now, from accounting that is independent of the driver.
  v1::Audit Audit() const;

 private:
  struct State;
  explicit Simulator(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

struct SimulateOptions {
  SimulatorOptions simulator;
  std::function<void(const v1::RunEvent&)> on_event;
  // Polled; once it returns true, Simulate returns a Cancelled error.
  std::function<bool()> cancelled;
};

// Runs `plan` with the real runner against a Simulator. It has no side effects.
absl::StatusOr<v1::RunReport> Simulate(const Fleet& fleet, const v1::Plan& plan,
                                       const SimulateOptions& options = {});

struct ConformanceOptions {
  // By default the first node in service with a pending event.
  std::string node;
  // The timeout, by the executor's clock, for an action's effect to be
  // observed.
  absl::Duration patience = absl::Minutes(2);
  // The timeout for a host to return from maintenance.
  absl::Duration outage = absl::Hours(12);
};

// Tests `executor` against the contract in executor.h and action.proto, and
// returns a message for each violation. It really drains and maintains one
// node, so use a test cluster.
std::vector<std::string> CheckExecutor(Executor& executor,
                                       const ConformanceOptions& options = {});

}  // namespace hostwave

#endif  // HOSTWAVE_SIMULATOR_H_
