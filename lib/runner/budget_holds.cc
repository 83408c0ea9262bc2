#include "runner/budget_holds.h"

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <utility>

#include "budget/budget_tracker.h"
#include "runner/records.h"

namespace hostwave::run {

void BudgetHolds::OnResync() {
  queue_.CancelReservations();
  for (auto& [index, hold] : holds_) hold.nodes.clear();
  for (const UnitState& unit : context_.units) {
    // ComputeUsage adds the pool to the batch size, even with no old node left.
    if (unit.in_service() && !unit.is_done())
      context_.ledger().ComputeUsage(
          context_.fleet().NodesInPool(unit.record().pool()));
    if (unit.is_held()) ApplyHold(unit);
    if (unit.is_waiting()) SetWaiting(unit, true);
  }
}

void BudgetHolds::SetWaiting(const UnitState& unit, bool is_waiting) {
  if (unit.in_service()) return;
  for (NodeId id : ListNodes(context_.fleet(), unit))
    context_.ledger().SetWaiting(id, is_waiting);
}

void BudgetHolds::ApplyHold(const UnitState& unit) {
  LiveLedger& ledger = context_.ledger();
  ledger.SetInFlight(unit.id(), true);
  if (holds_.empty()) ledger.ExpectReplacements();
  Hold& hold = holds_[unit.index];
  hold.record_node_count = unit.record().nodes_size();
  if (!unit.record().upgrades().empty()) upgrading_.insert(unit.index);
  if (unit.is_rebalancing()) {
    rebalancing_unit_ = &unit;
  } else if (unit.in_service()) {
    const int width = unit.record().upgrades(0).round().width();
    // A failed unit stays held, but with its pool restored it takes no node.
    const bool is_inactive =
        unit.is_failed() && !IsChangingPool(unit.record().upgrades(0));
    ledger.Reserve(unit.id(), is_inactive
                                  ? BudgetUsages()
                                  : ComputeRoundUsage(context_, unit, width));
    if (is_inactive) context_.queue.Publish(kRecoveryTopic);
  } else {
    const std::vector<NodeId> nodes = ListNodes(ledger.fleet(), unit);
    ledger.Hold(nodes);
    hold.nodes.append_range(nodes);
  }
}

void BudgetHolds::Sync(const UnitState& unit) {
  if (!unit.is_waiting()) queue_.Deactivate(unit);
  const bool had_hold = holds_.contains(unit.index);
  const bool is_failed_round = unit.in_service() && unit.is_failed();
  if (unit.is_held() &&
      (!had_hold || is_failed_round ||
       holds_[unit.index].record_node_count != unit.record().nodes_size()))
    ApplyHold(unit);
  if (unit.is_held() ? unit.is_failed() : had_hold) {
    if (rebalancing_unit_ == &unit) {
      rebalancing_unit_ = nullptr;
      queue_.AddRejectedCandidates();
    }
    for (const auto& usage : std::exchange(holds_[unit.index].usages, {})) {
      in_flight_demand_[usage.budget] -= usage.demand;
      queue_.OnBudgetRecovered(usage.budget);
    }
  }
  if (!unit.is_held() && had_hold) {
    context_.ledger().Reserve(unit.id(), {});
    if (unit.in_service()) context_.queue.Publish(kRecoveryTopic);
    context_.ledger().SetInFlight(unit.id(), false);
    if (upgrading_.erase(unit.index) > 0) ReserveSizeChange(unit);
    context_.ledger().Release(holds_.extract(unit.index).mapped().nodes);
  }
  if (unit.is_done()) SetWaiting(unit, false);
}

void BudgetHolds::OnAdmitted(const UnitState& unit, BudgetUsages usages) {
  Sync(unit);
  for (const auto& usage : usages)
    in_flight_demand_[usage.budget] += usage.demand;
  holds_[unit.index].usages = std::move(usages);
}

void BudgetHolds::RefreshStaleRounds() {
  for (int index : std::exchange(stale_rounds_, {})) {
    if (context_.units[index].is_held()) ApplyHold(context_.units[index]);
  }
}

void BudgetHolds::RefreshSizeChanges() {
  for (int index : upgrading_) ReserveSizeChange(context_.units[index]);
}

// An upgrade changes its pool's size temporarily. A missing node counts as
// down, also after a restart, and a surge node must not raise a percentage.
void BudgetHolds::ReserveSizeChange(const UnitState& unit) {
  BudgetUsages usages;
  for (const v1::UpgradeProgress& state : unit.record().upgrades()) {
    const auto nodes = context_.fleet().NodesInPool(state.upgrade().pool());
    const int missing_count = state.nodes() - static_cast<int>(nodes.size());
    if (!unit.is_held() || !IsChangingPool(state) || missing_count == 0)
      continue;
    const BudgetTracker& budgets = context_.ledger().budgets();
    for (const std::string& name : state.node_budgets()) {
      const std::optional<BudgetId> id = budgets.Find(name);
      const bool is_percentage =
          id && budgets[*id].kind == v1::Budget::CAP &&
          context_.policy().caps(budgets[*id].source).max_percent() > 0;
      if (missing_count > 0 || is_percentage)
        usages.push_back({name, std::abs(missing_count)});
    }
  }
  context_.ledger().Reserve(unit.id() + "/size", std::move(usages));
}

bool BudgetHolds::IsIdle() const {
  return std::ranges::all_of(holds_, [this](const auto& entry) {
    return context_.units[entry.first].is_failed();
  });
}

}  // namespace hostwave::run
