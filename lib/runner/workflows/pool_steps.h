#ifndef HOSTWAVE_LIB_RUNNER_WORKFLOWS_POOL_STEPS_H_
#define HOSTWAVE_LIB_RUNNER_WORKFLOWS_POOL_STEPS_H_

#include <optional>
#include <string>

#include "absl/status/status.h"
#include "runner/context.h"

namespace hostwave::run {

// The in-memory state of one unit's upgrade of one pool.
struct UpgradeSession {
  absl::Status status;     // An error halts the workflow until a resume.
  bool is_resumed = true;  // An earlier process sent the request.
  // A try of the request may have taken effect without a response.
  bool has_unknown_request = false;
  absl::Status last_operation_status;
  // An abort leaves it in its step, having seen that the pool still exists.
  bool is_abandoned = false;
};

// The steps that the workflows which upgrade a pool share. A step is stored
// before its action is sent. An object lives for one reconciliation; the state
// is in `state_`, which is stored, and in `session_`, which is not.
class PoolSteps {
 public:
  PoolSteps(const Context& context, UnitState& unit, int upgrade_index,
            UpgradeSession& session);

 protected:
  using Step = v1::UpgradeProgress;
  // Absent while the step is under way.
  using Result = std::optional<absl::Status>;

  // How long a deleted VM's Node object may remain.
  static constexpr absl::Duration kNodeRemovalDelay = absl::Minutes(1);

  Step& MutateState(Persist persist = Persist::kInThisStep);
  bool IsOld(NodeId id) const;
  // The key of an action in the upgrade's current attempt.
  std::string MakeKey(absl::string_view action) const;
  std::string MakeStepKey() const;
  void EnterStep(Step::Step step);

  // Sends the step's action, and waits for its operation.
  Result RunOperation(ActionDispatcher::Fill fill);
  // Names the pool and step in `cause`, and gives the next try a new action id.
  absl::Status FailStep(const absl::Status& cause);
  // Stores a failure, to be reported once the pool has been cleaned up.
  void DeferFailure(const absl::Status& failure);
  // Stops the workflow until the run is resumed.
  void Halt(const absl::Status& failure) { session_.status = failure; }

  const v1::ActionResult* ReadPool(const std::string& key);
  // Returns true once the pool's definition, settings and size are saved.
  bool SavePool();
  // Enters the step that follows SavePool: `change`, or MAINTAIN_UNUSED_HOSTS.
  void EnterFirstChange(Step::Step change);
  void MaintainUnusedHosts(Step::Step next);
  bool AreDrained(absl::Span<const NodeId> nodes) const;
  // Returns true if `nodes` are drained. Otherwise drains the unit again.
  bool EnsureDrained(absl::Span<const NodeId> nodes);
  // Waits until the pool has its size, and its upgraded nodes are usable.
  Result ConfirmPool(bool allow_old_nodes);

  const Context& context_;
  UnitState& unit_;
  const Fleet& fleet_;
  const int upgrade_index_;
  const Step& state_;
  const v1::Upgrade& upgrade_;
  const std::string& pool_;
  UpgradeSession& session_;

 private:
  void FollowOperation();
  const Reservation* FindReservationToMaintain() const;
  std::optional<std::string> DescribeUnconfirmed(bool allow_old_nodes) const;
};

}  // namespace hostwave::run

#endif  // HOSTWAVE_LIB_RUNNER_WORKFLOWS_POOL_STEPS_H_
