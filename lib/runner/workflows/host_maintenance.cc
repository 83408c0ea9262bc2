#include "runner/workflows/host_maintenance.h"

#include <algorithm>
#include <map>
#include <vector>

#include "absl/strings/str_cat.h"
#include "runner/drain.h"
#include "runner/records.h"
#include "runner/unit_queries.h"
#include "workload/hardware_units.h"
#include "workload/host_state.h"

namespace hostwave::run {
namespace {

// A triggered node has been measured to stay Ready for 41 minutes, with no sign
// of maintenance. Only a longer time without a sign means a cancellation.
constexpr absl::Duration kMaxStartDelay = absl::Hours(1);
// GKE has been measured to acknowledge the trigger label up to 83 s after it.
constexpr absl::Duration kMaxAcknowledgeDelay = absl::Minutes(2);

// The nodes that one action triggers: a single node, or a sub-block.
struct TriggerTarget {
  std::vector<UnitNode> nodes;
  const Node* pending_node = nullptr;  // One whose event can be triggered.
  bool has_begun = false;
};

std::map<std::string, TriggerTarget> ListTargets(const Fleet& fleet,
                                                 const UnitState& unit) {
  std::map<std::string, TriggerTarget> targets;
  for (const UnitNode& entry : ListUnitNodes(fleet, unit)) {
    const auto& [index, baseline, id, node] = entry;
    if (!baseline.maintain()) continue;
    TriggerTarget& target =
        targets[IsGrouped(fleet, node) ? "sub-block/" + node.hardware.sub_block
                                       : node.name];
    target.nodes.push_back(entry);
    if (HasMaintenanceBegun(fleet, node, baseline) ||
        (baseline.triggered() && HasRestarted(fleet, node, baseline))) {
      // In a sub-block, someone else may have started only this VM.
      target.has_begun |= baseline.triggered();
    } else if (node.pending() && node.maintenance->can_reschedule) {
      target.pending_node = &node;
    }
  }
  return targets;
}

void FillTrigger(const Fleet& fleet, const TriggerTarget& target,
                 v1::StartMaintenance& start) {
  for (const UnitNode& entry : target.nodes) start.add_nodes(entry.node.name);
  if (!IsGrouped(fleet, *target.pending_node)) return;
  const Reservation::SubBlock& sub_block =
      *FindSubBlock(fleet, *target.pending_node);
  *start.mutable_reservation() =
      MakeReservationRef(*fleet.ReservationOf(*target.pending_node));
  start.set_block(sub_block.block_name);
  start.set_sub_block(sub_block.name);
}

// Records that the trigger of the node at `index` has had no effect.
void VoidTrigger(const Context& context, UnitState& unit, int index) {
  v1::NodeProgress& node = *context.units.Mutate(unit).mutable_nodes(index);
  node.clear_triggered();
  node.clear_restarts();
  node.set_void_triggers(node.void_triggers() + 1);
}

// Stores the intent, and sends the trigger. Absent until the result is known.
std::optional<absl::Status> SendTrigger(const Context& context, UnitState& unit,
                                        const std::string& name,
                                        const TriggerTarget& target) {
  const Fleet& fleet = context.fleet();
  for (const auto& [index, baseline, id, node] : target.nodes) {
    if (baseline.triggered()) continue;
    v1::NodeProgress& stored = *context.units.Mutate(unit).mutable_nodes(index);
    // A restart during the drain must not count as the maintenance.
    if (!HasMaintenanceBegun(fleet, node, baseline))
      RecordBaseline(fleet, node, stored);
    stored.set_triggered(true);
    stored.set_restarts(true);
  }
  const int void_count = target.nodes[0].baseline.void_triggers();
  const v1::ActionResult* result = context.actions.Send(
      unit, MakeAttemptKey(unit, "trigger/", void_count, "/", name),
      [&](v1::Action& action) {
        FillTrigger(fleet, target, *action.mutable_start_maintenance());
      });
  if (result == nullptr) return std::nullopt;
  if (!IsSuccess(*result)) return absl::UnknownError(result->message());
  if (result->operation().empty()) return absl::OkStatus();
  const v1::Operation& operation =
      context.operations.Track(result->operation());
  if (operation.state() == v1::Operation::RUNNING) {
    context.queue.Subscribe(unit, OperationTopic(result->operation()));
    return std::nullopt;
  }
  return operation.state() == v1::Operation::FAILED
             ? absl::UnknownError(operation.error())
             : absl::OkStatus();
}

// Returns true once every trigger has succeeded.
bool SendTriggers(const Context& context, UnitState& unit) {
  bool has_all_results = true;
  std::string failure;
  std::vector<int> refused_indexes;
  for (const auto& [name, target] : ListTargets(context.fleet(), unit)) {
    if (target.has_begun || target.pending_node == nullptr) continue;
    const std::optional<absl::Status> status =
        SendTrigger(context, unit, name, target);
    has_all_results &= status.has_value();
    if (!status || status->ok()) continue;
    failure = absl::StrCat("cannot start the maintenance of ", name, ": ",
                           status->message());
    for (const UnitNode& node : target.nodes)
      refused_indexes.push_back(node.index);
  }
  if (!has_all_results) {
    FailIfTimedOut(context, unit, context.drain_timeout(),
                   "the trigger has not been accepted");
    return false;
  }
  if (refused_indexes.empty()) return true;
  for (int index : refused_indexes) VoidTrigger(context, unit, index);
  FailUnit(context, unit, failure);
  return false;
}

StartTime ComputeTriggerTime(const Context& context, const UnitState& unit,
                             const MaintenanceEvents& events) {
  const Fleet& fleet = context.fleet();
  absl::Duration outage;
  for (NodeId id : ListNodes(fleet, unit))
    outage = std::max(
        outage, context.ledger().rules().GetMaintenanceTime(fleet.node(id)));
  return ComputeStartTime(context, unit, events, context.now(), outage);
}

// Once one node has begun, the others follow regardless of the calendar.
bool MayTriggerNow(const Context& context, const UnitState& unit,
                   const MaintenanceEvents& events) {
  return events.has_begun ||
         ComputeTriggerTime(context, unit, {}).time <= context.now();
}

// Whether the unit should return to service until its start time. The lead time
// of a forced start shrinks as pods leave, so that has a tolerance.
bool IsTooEarly(const Context& context, const UnitState& unit,
                const MaintenanceEvents& events) {
  if (!events.is_pending || events.has_begun) return false;
  const StartTime start = ComputeTriggerTime(context, unit, events);
  return start.time > context.now() + (start.is_forced ? 2 * kMaxStartDelay
                                                       : absl::ZeroDuration());
}

// For nodes with no boot id, and possibly no timestamps, having been observed
// not Ready is the evidence of a restart.
void RecordOutages(const Context& context, UnitState& unit) {
  if (unit.record().nodes().empty() ||
      !unit.record().nodes(0).boot_id().empty())
    return;
  for (const auto& [index, baseline, id, node] :
       ListUnitNodes(context.fleet(), unit)) {
    if (!node.ready && baseline.has_ready_since())
      context.units.Mutate(unit).mutable_nodes(index)->clear_ready_since();
  }
}

// Whether a node that was drained for Google's start time, which may be weeks
// away, can be triggered now: Google has taken another, or a window has opened.
bool CanTriggerRemaining(const Context& context, const UnitState& unit,
                         const MaintenanceEvents& events) {
  const Fleet& fleet = context.fleet();
  const auto is_triggerable = [&](const UnitNode& entry) {
    const auto& [index, baseline, id, node] = entry;
    return baseline.restarts() && baseline.void_triggers() == 0 &&
           node.pending() && node.maintenance->can_reschedule &&
           !HasMaintenanceBegun(fleet, node, baseline) &&
           !HasRestarted(fleet, node, baseline);
  };
  return std::ranges::any_of(ListUnitNodes(fleet, unit), is_triggerable) &&
         !FindSubBlockBlocker(fleet, unit) &&
         MayTriggerNow(context, unit, events);
}

}  // namespace

void HostMaintenance::Trigger(UnitState& unit) {
  const Fleet& fleet = context_.fleet();
  const std::vector<UnitNode> nodes = ListUnitNodes(fleet, unit);
  for (const auto& [index, baseline, id, node] : nodes) {
    if (!IsDrained(context_, id) &&
        !(baseline.restarts() && HasRestarted(fleet, node, baseline)))
      return EnterPhase(context_, unit, v1::Unit::CORDONING);
  }
  const MaintenanceEvents events = SummarizeEvents(fleet, unit);
  if (IsTooEarly(context_, unit, events)) {
    return RequeueUnit(context_, unit,
                       events.is_fixed
                           ? "its event cannot be started now"
                           : "its outage no longer fits the window");
  }
  const std::optional<std::string> blocker = FindSubBlockBlocker(fleet, unit);
  if (blocker && !ComputeTriggerTime(context_, unit, events).is_forced) {
    return events.has_begun ? FailUnit(context_, unit, *blocker)
                            : RequeueUnit(context_, unit, *blocker);
  }
  if (!blocker && MayTriggerNow(context_, unit, events) &&
      !SendTriggers(context_, unit))
    return;

  for (const auto& [index, baseline, id, node] : nodes) {
    if (baseline.maintain() &&
        (node.pending() || HasMaintenanceBegun(fleet, node, baseline)))
      context_.units.Mutate(unit).mutable_nodes(index)->set_restarts(true);
  }
  if (std::ranges::none_of(unit.record().nodes(), &v1::NodeProgress::restarts))
    return EndMaintenance(unit);
  waits_.erase(unit.index);
  EnterPhase(context_, unit, v1::Unit::AWAY);
}

void HostMaintenance::AwaitReturn(UnitState& unit) {
  const auto& nodes = unit.record().nodes();
  RecordOutages(context_, unit);
  const std::optional<std::string> absence = DescribeFirstAbsence(unit);
  if (!absence) return EndMaintenance(unit);
  if (unit.is_failed()) return;
  if (std::ranges::none_of(nodes, &v1::NodeProgress::triggered)) {
    const MaintenanceEvents events = SummarizeEvents(context_.fleet(), unit);
    if (CanTriggerRemaining(context_, unit, events))
      return EnterPhase(context_, unit, v1::Unit::TRIGGERING);
    if ((waits_[unit.index].returned_count == 0 || !events.is_fixed) &&
        IsTooEarly(context_, unit, events))
      return RequeueUnit(context_, unit, "Google has moved its event");
  }
  // A trigger label that was ignored could start a later event.
  if (!HasTimedOut(context_, unit, context_.return_timeout()) ||
      !WithdrawTriggers(unit))
    return;
  FailUnit(context_, unit, *absence, " after ",
           FormatShortDuration(context_.now() - unit.timeout_start()));
  // A resumed run then sends the withdrawn triggers again.
  if (std::ranges::any_of(nodes, [](const v1::NodeProgress& node) {
        return node.void_triggers() > 0 && !node.restarts();
      })) {
    context_.units.Mutate(unit).set_phase(v1::Unit::TRIGGERING);
  }
}

void HostMaintenance::EndMaintenance(UnitState& unit) {
  const bool needs_upgrade = NeedsUpgrade(context_.fleet(), unit);
  v1::Unit& record = context_.units.Mutate(unit);
  record.set_outcome(needs_upgrade ? v1::Unit::NONE : GetOutcome(unit));
  record.clear_message();
  waits_.erase(unit.index);
  EnterPhase(context_, unit,
             needs_upgrade ? v1::Unit::UPGRADING : v1::Unit::CHECKING);
}

// Whether a new node of the same pool replaces the removed node `baseline`.
bool HostMaintenance::ClaimReplacement(const UnitState& unit,
                                       const v1::NodeProgress& baseline) {
  if (replaced_nodes_.contains(baseline.name())) return true;
  const Fleet& fleet = context_.fleet();
  const Node* first = nullptr;
  for (NodeId id : fleet.NodesInPool(baseline.pool())) {
    const Node& node = fleet.node(id);
    if (node.created >= FromProto(unit.record().start()) - absl::Seconds(1) &&
        context_.units.FindByNode(node.name).empty() &&
        !replacement_nodes_.contains(node.name) &&
        DescribeUnusability(fleet, node, baseline).empty() &&
        (first == nullptr || node.name < first->name)) {
      first = &node;
    }
  }
  if (first == nullptr) return false;
  replaced_nodes_.insert(baseline.name());
  replacement_nodes_.insert(first->name);
  return true;
}

// Why the unit still waits for the node; absent if it does not.
std::optional<std::string> HostMaintenance::DescribeAbsence(
    UnitState& unit, const v1::NodeProgress& baseline) {
  if (!baseline.restarts()) return std::nullopt;
  const Fleet& fleet = context_.fleet();
  const Node* node = FindNode(fleet, baseline.name());
  if (node == nullptr) {
    context_.queue.Subscribe(unit, PoolTopic(baseline.pool()));
    if (ClaimReplacement(unit, baseline) ||
        HasTimedOut(context_, unit, context_.return_timeout()))
      return std::nullopt;
    return "is gone";
  }
  if (HasRestarted(fleet, *node, baseline)) {
    const std::string reason = DescribeUnusability(fleet, *node, baseline);
    return reason.empty() ? std::nullopt : std::optional(reason);
  }
  if (node->pending() && !baseline.triggered() &&
      node->maintenance->start != absl::InfiniteFuture())
    unit.RestartTimeout(
        std::max(unit.timeout_start(), node->maintenance->start));
  absl::Time& quiet_since = waits_[unit.index].quiet_since;
  if (node->down() || node->pending() ||
      (node->maintenance && baseline.triggered())) {
    quiet_since = absl::InfiniteFuture();
    return node->ready ? "has not restarted" : "is not Ready";
  }
  quiet_since = std::min(quiet_since, context_.now());
  // After this time the event counts as cancelled.
  const absl::Time deadline =
      std::min(quiet_since + kMaxStartDelay,
               unit.timeout_start() + context_.return_timeout());
  if (context_.now() >= deadline) return std::nullopt;
  context_.queue.EnqueueAt(unit, deadline);
  return "has not restarted";
}

std::optional<std::string> HostMaintenance::DescribeFirstAbsence(
    UnitState& unit) {
  // Continuing from the last index keeps the wait of a large unit linear. The
  // final pass from 0 finds a node that has gone down again.
  int& index = waits_[unit.index].returned_count;
  for (const int first_index : {index, 0}) {
    for (index = first_index; index < unit.record().nodes_size(); ++index) {
      const v1::NodeProgress& baseline = unit.record().nodes(index);
      if (const auto reason = DescribeAbsence(unit, baseline))
        return absl::StrCat(baseline.name(), " ", *reason);
    }
  }
  return std::nullopt;
}

bool HostMaintenance::WithdrawTriggers(UnitState& unit) const {
  const Fleet& fleet = context_.fleet();
  bool are_withdrawn = true;
  for (const auto& [index, baseline, id, node] : ListUnitNodes(fleet, unit)) {
    if (!baseline.triggered()) continue;
    const std::string key = MakeAttemptKey(unit, "withdraw/", node.name);
    const bool is_unaffected =
        !node.down() && (!node.maintenance || node.pending());
    const bool has_restarted = HasRestarted(fleet, node, baseline);
    if (!(node.maintenance_requested && (is_unaffected || has_restarted)) &&
        context_.actions.GetAction(unit, key).try_count == 0) {
      continue;
    }
    const v1::ActionResult* result =
        context_.actions.Send(unit, key, [&](v1::Action& action) {
          action.mutable_withdraw_maintenance()->set_name(node.name);
        });
    are_withdrawn &= result != nullptr;
    if (result == nullptr || !IsSuccess(*result) || !is_unaffected ||
        has_restarted)
      continue;
    // GKE may have read the label just before it was removed.
    const absl::Time deadline =
        FromProto(unit.record().phase_start()) + kMaxAcknowledgeDelay;
    if (context_.run.is_aborting && context_.now() < deadline) {
      context_.queue.EnqueueAt(unit, deadline);
      are_withdrawn = false;
    } else {
      VoidTrigger(context_, unit, index);
    }
  }
  return are_withdrawn;
}

bool HostMaintenance::IsOutageImminent(const UnitState& unit) const {
  if (unit.phase() != v1::Unit::TRIGGERING && unit.phase() != v1::Unit::AWAY)
    return false;
  const Fleet& fleet = context_.fleet();
  const bool is_recent =
      context_.now() < FromProto(unit.record().phase_start()) + kMaxStartDelay;
  for (const auto& [index, baseline, id, node] : ListUnitNodes(fleet, unit)) {
    if (baseline.triggered() && node.ready &&
        (is_recent || node.maintenance_active) &&
        !HasRestarted(fleet, node, baseline))
      return true;
  }
  return false;
}

v1::Unit::Outcome HostMaintenance::GetNodeOutcome(
    const UnitState& unit, const v1::NodeProgress& baseline) const {
  const Node* node = FindNode(context_.fleet(), baseline.name());
  if (node == nullptr) {
    return replaced_nodes_.contains(baseline.name()) ? v1::Unit::NODE_REPLACED
                                                     : v1::Unit::NODE_GONE;
  }
  if (!baseline.had_event() && !baseline.restarts())
    return v1::Unit::NOTHING_PENDING;
  if (node->uid != baseline.uid()) return v1::Unit::NODE_REPLACED;
  if (!HasRestarted(context_.fleet(), *node, baseline))
    return v1::Unit::CANCELLED;
  return baseline.triggered() ||
                 (unit.schedule.awaits_maintenance && baseline.restarts())
             ? v1::Unit::SUCCEEDED
             : v1::Unit::DONE_BY_OTHERS;
}

v1::Unit::Outcome HostMaintenance::GetOutcome(const UnitState& unit) const {
  static constexpr v1::Unit::Outcome kBySignificance[] = {
      v1::Unit::NODE_GONE, v1::Unit::NODE_REPLACED,  v1::Unit::SUCCEEDED,
      v1::Unit::CANCELLED, v1::Unit::DONE_BY_OTHERS, v1::Unit::NOTHING_PENDING};
  const v1::Unit::Outcome* first = std::end(kBySignificance) - 1;
  for (const v1::NodeProgress& node : unit.record().nodes()) {
    if (node.maintain())
      first = std::find(kBySignificance, first, GetNodeOutcome(unit, node));
  }
  return *first;
}

void HostMaintenance::ExtendTimeouts(absl::Duration duration) {
  for (auto& [index, wait] : waits_) wait.quiet_since += duration;
}

}  // namespace hostwave::run
