#include "runner/node_steps.h"

#include <algorithm>

#include "runner/records.h"
#include "runner/unit_queries.h"

namespace hostwave::run {
namespace {

bool HoldsCordons(const UnitState& unit) {
  return unit.is_held() && !unit.in_service();
}

}  // namespace

bool CordonNodes(const Context& context, UnitState& unit) {
  // After someone else uncordons a node, the next cordon needs a new action id.
  const int64_t phase_start = unit.record().phase_start().seconds();
  const Node* uncordoned = nullptr;
  for (NodeId id : ListNodes(context.fleet(), unit)) {
    const Node& node = context.fleet().node(id);
    if (unit.is_rebalancing() &&
        !IsCordonedForRebalance(unit.record(), node.name))
      continue;
    const v1::ActionResult* result = context.actions.Send(
        unit, MakeAttemptKey(unit, "cordon/", phase_start, "/", node.name),
        [&](auto& action) { action.mutable_cordon()->set_name(node.name); });
    if (result != nullptr && !IsSuccess(*result)) {
      FailUnit(context, unit, "cannot cordon ", node.name, ": ",
               result->message());
      return false;
    }
    // Once the cordon is observed, so are all pods that were bound before it.
    if (result == nullptr || !node.cordoned) uncordoned = &node;
  }
  if (uncordoned == nullptr) return true;
  FailIfTimedOut(context, unit, context.drain_timeout(),
                 uncordoned->name + " is not cordoned");
  return false;
}

void TaintNodes(const Context& context, UnitState& unit,
                absl::Span<const NodeId> nodes) {
  for (NodeId id : nodes) {
    const Node& node = context.fleet().node(id);
    if (node.awaited_by == context.run.name) continue;
    if (!unit.record().marked()) context.units.Mutate(unit).set_marked(true);
    // The taint is only a scheduling hint, so the result is ignored.
    context.actions.Send(unit, MakeAttemptKey(unit, "mark/", node.name),
                         [&](v1::Action& action) {
                           action.mutable_mark_waiting()->set_name(node.name);
                         });
  }
}

void TaintOldNodes(const Context& context, UnitState& unit) {
  const Fleet& fleet = context.fleet();
  const std::vector<NodeId> old_nodes = ListNodesToDisrupt(fleet, unit);
  TaintNodes(context, unit, old_nodes);
  if (unit.is_rebalancing()) return;
  const absl::flat_hash_set<NodeId> old_set(old_nodes.begin(), old_nodes.end());
  for (const auto& [index, baseline, id, node] : ListUnitNodes(fleet, unit)) {
    if (node.awaited_by == context.run.name && !old_set.contains(id))
      SendRelease(context, unit, MakeAttemptKey(unit, "unmark/", node.name),
                  node);
  }
}

const v1::ActionResult* SendRelease(const Context& context,
                                    const UnitState& unit,
                                    const std::string& key, const Node& node) {
  return context.actions.Send(unit, key, [&](v1::Action& action) {
    action.mutable_release()->set_name(node.name);
  });
}

bool AcquireUncordonSlot(const Context& context, const UnitState& unit) {
  if (!HoldsCordons(unit) || context.run.is_aborting ||
      context.actions.HasActions(unit))
    return true;
  const absl::Time earliest =
      context.uncordon_throttle.GetEarliestTime(context.fleet(), unit);
  if (context.now() < earliest) {
    context.queue.EnqueueAt(unit, earliest);
    context.queue.Subscribe(unit, kRecoveryTopic);
    return false;
  }
  context.uncordon_throttle.RecordUncordon(unit, context.now());
  return true;
}

bool ReleaseNodes(const Context& context, UnitState& unit) {
  if (!HoldsCordons(unit) && !unit.record().marked()) return true;
  const auto is_other_holder = [&](const UnitState* other) {
    return other != &unit && HoldsCordons(*other);
  };
  bool are_released = true;
  for (NodeId id : ListNodes(context.fleet(), unit)) {
    const Node& node = context.fleet().node(id);
    if (std::ranges::any_of(context.units.FindByNode(node.name),
                            is_other_holder))
      continue;
    const v1::ActionResult* result = SendRelease(
        context, unit, MakeAttemptKey(unit, "release/", node.name), node);
    if (result != nullptr && !IsSuccess(*result)) {
      FailUnit(context, unit, "cannot release ", node.name, ": ",
               result->message());
      return false;
    }
    are_released &= result != nullptr;
  }
  return are_released;
}

}  // namespace hostwave::run
