#include "runner/workflows/per_node_upgrade.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "budget/budget_tracker.h"
#include "disruption/node_rules.h"
#include "runner/drain.h"
#include "runner/node_steps.h"
#include "runner/records.h"
#include "runner/unit_queries.h"

namespace hostwave::run {

// Whether another unit's operation may be replacing a node of this one.
bool PerNodeUpgrade::IsNamedByOwner() const {
  for (const Step& state : context_.units[*shared_.owner].record().upgrades()) {
    for (const v1::NodeProgress& node : unit_.record().nodes()) {
      if (std::ranges::binary_search(state.round().nodes(), node.name()))
        return true;
    }
  }
  return false;
}

// Google can take more nodes than a limit allows. Those are not kept down any
// longer, but left to the stepped surge.
bool PerNodeUpgrade::IsOverNodeLimit(absl::Span<const NodeId> nodes) const {
  const BudgetTracker& budgets = context_.ledger().budgets();
  return std::ranges::any_of(nodes, [&](NodeId node) {
    return std::ranges::any_of(budgets.GetNodeBudgets(node), [&](BudgetId id) {
      return budgets.IsExceeded(id);
    });
  });
}

std::vector<std::string> PerNodeUpgrade::SelectNodes() const {
  std::vector<std::string> names;
  const auto add_nodes = [&](const UnitState& unit) {
    if (unit.phase() != v1::Unit::UPGRADING || unit.is_failed()) return;
    for (const NodeId id :
         FilterOldNodes(fleet_, ListNodes(fleet_, unit), upgrade_)) {
      if (IsDrained(context_, id)) names.push_back(fleet_.node(id).name);
    }
  };
  add_nodes(unit_);
  for (const int index : shared_.waiting_units)
    add_nodes(context_.units[index]);
  if (!shared_.is_accepted) names.resize(1);
  std::ranges::sort(names);
  return names;
}

bool PerNodeUpgrade::BeginRound() {
  const std::vector<NodeId> old_nodes =
      FilterOldNodes(fleet_, ListNodes(fleet_, unit_), upgrade_);
  const bool needs_upgrade = !old_nodes.empty() && !context_.run.is_aborting &&
                             !state_.per_node_rejected() &&
                             !IsOverNodeLimit(old_nodes);
  shared_.waiting_units.erase(unit_.index);
  if (shared_.owner && shared_.owner != unit_.index &&
      (needs_upgrade || IsNamedByOwner())) {
    const UnitState& owner = context_.units[*shared_.owner];
    if (owner.is_failed()) {
      Halt(absl::AbortedError(owner.record().message()));
      return false;
    }
    shared_.waiting_units.insert(unit_.index);
    // The owner has a timeout of its own.
    unit_.RestartTimeout(context_.now());
    context_.queue.Subscribe(unit_, PoolTopic(pool_));
    return false;
  }
  if (!needs_upgrade) {
    EnterStep(Step::DONE);
    return false;
  }
  if (!EnsureDrained(old_nodes)) return false;
  shared_.owner = unit_.index;
  const std::vector<std::string> names = SelectNodes();
  Step::Round& round = *MutateState(Persist::kWithNextWrite).mutable_round();
  round.mutable_nodes()->Assign(names.begin(), names.end());
  round.set_width(std::min(round.nodes_size(), GetSurgeWidth(upgrade_)));
  return true;
}

std::vector<NodeId> PerNodeUpgrade::ListNamedOldNodes() const {
  std::vector<NodeId> nodes;
  for (const std::string& name : state_.round().nodes()) {
    const std::optional<NodeId> id = fleet_.FindNode(name);
    if (id && IsOld(*id)) nodes.push_back(*id);
  }
  return nodes;
}

Surge::Decision PerNodeUpgrade::CheckRequest() {
  const std::vector<NodeId> nodes = ListNamedOldNodes();
  return std::ssize(nodes) == state_.round().nodes_size() && AreDrained(nodes)
             ? Decision::kSend
             : Decision::kSkip;
}

void PerNodeUpgrade::FillRequest(v1::Action& action) const {
  v1::UpgradeNodes& request = *action.mutable_upgrade_nodes();
  request.set_pool(pool_);
  request.set_version(upgrade_.to_version());
  *request.mutable_nodes() = state_.round().nodes();
}

bool PerNodeUpgrade::HasTouchedOtherNode() const {
  const Step::Round current = CountOldNodes();
  return current.old_node_count() < state_.round().old_node_count() ||
         current.cordoned_node_count() > state_.round().cordoned_node_count();
}

void PerNodeUpgrade::MonitorOperation() {
  const bool has_touched = HasTouchedOtherNode();
  if (!state_.round().cancelled() && !has_touched &&
      AreDrained(ListNamedOldNodes()))
    return;
  // Once GKE has honored a list, it is more likely someone else's cordon.
  if (!shared_.is_accepted && has_touched)
    Reject("GKE touched a node that was not named");
  if (!CancelOperation() || !state_.per_node_rejected()) return;
  // GKE's drain of that node may be waiting for the budget that this unit
  // holds.
  for (const auto& [index, baseline, id, node] : ListUnitNodes(fleet_, unit_))
    SendRelease(context_, unit_, MakeKey("release/" + node.name), node);
}

void PerNodeUpgrade::EndOperation(const absl::Status& status) {
  if (shared_.is_accepted ||
      !(absl::IsInvalidArgument(status) || absl::IsUnimplemented(status))) {
    return Surge::EndOperation(status);
  }
  Reject(status.message());
  EnterStep(Step::RESTORE);
}

void PerNodeUpgrade::Reject(absl::string_view cause) {
  if (state_.per_node_rejected()) return;
  context_.events.Emit(unit_, v1::RunEvent::NOTE,
                       absl::StrCat("a stepped surge upgrades pool ", pool_,
                                    " instead of per_node_upgrade: ", cause));
  for (UnitState& unit : context_.units) {
    if (unit.is_done() || unit.in_service()) continue;
    for (int index = 0; index < unit.record().upgrades_size(); ++index) {
      if (unit.record().upgrades(index).upgrade().pool() != pool_) continue;
      context_.units.Mutate(unit)
          .mutable_upgrades(index)
          ->set_per_node_rejected(true);
      context_.queue.Enqueue(unit.index);
    }
  }
}

void PerNodeUpgrade::EndRound() {
  const bool was_sent = state_.has_request_time();
  if (was_sent && !shared_.is_accepted && HasTouchedOtherNode())
    Reject("GKE touched a node that was not named");
  if (state_.per_node_rejected()) return;
  // An operation that ignores the list may have been cut short after taking the
  // named node by chance.
  const bool is_conclusive =
      shared_.is_accepted ||
      !(state_.has_failure() || state_.round().cancelled());
  const bool has_progress =
      was_sent && is_conclusive &&
      std::ssize(ListNamedOldNodes()) < state_.round().nodes_size();
  shared_.is_accepted |= has_progress;
  CountRound(has_progress);
}

}  // namespace hostwave::run
