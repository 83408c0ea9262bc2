#include "runner/workflows/pool_upgrader.h"

#include "runner/records.h"
#include "runner/workflows/recreation.h"
#include "runner/workflows/stepped_surge.h"

namespace hostwave::run {

PoolUpgrader::PoolUpgrader(const Context& context) : context_(context) {
  for (const UnitState& unit : context.units) {
    for (const v1::UpgradeProgress& state : unit.record().upgrades()) {
      if (!IsPerNode(state)) continue;
      PerNodePool& pool = per_node_pools_[state.upgrade().pool()];
      pool.is_accepted |= state.round_count() > 0;
      if (IsChangingPool(state)) pool.owner = unit.index;
    }
  }
}

void PoolUpgrader::Reconcile(UnitState& unit) {
  ReconcilePools(unit);
  for (const v1::UpgradeProgress& state : unit.record().upgrades())
    ReleasePool(unit, state);
}

bool PoolUpgrader::IsProbingPerNode(const std::string& pool) const {
  const auto entry = per_node_pools_.find(pool);
  return entry != per_node_pools_.end() && entry->second.owner &&
         !entry->second.is_accepted;
}

void PoolUpgrader::ReconcilePool(UnitState& unit, int upgrade_index,
                                 UpgradeSession& session) {
  const v1::Upgrade& upgrade = unit.record().upgrades(upgrade_index).upgrade();
  const PoolSteps steps(context_, unit, upgrade_index, session);
  if (upgrade.method() == v1::Upgrade::RECREATE) {
    if (!context_.cluster.is_disconnected()) Recreation(steps).Reconcile();
  } else if (upgrade.method() == v1::Upgrade::PER_NODE) {
    PerNodeUpgrade(steps, per_node_pools_[upgrade.pool()]).Reconcile();
  } else if (unit.in_service()) {
    SteppedSurge(steps, stepped_rounds_[unit.index]).Reconcile();
  } else {
    Surge(steps).Reconcile();
  }
}

void PoolUpgrader::ReconcilePools(UnitState& unit) {
  bool is_in_progress = false;
  absl::Status status;
  for (int index = 0; index < unit.record().upgrades_size(); ++index) {
    const v1::UpgradeProgress& state = unit.record().upgrades(index);
    // A failure is reported only after the other pools have been restored.
    UpgradeSession& session = sessions_[unit.index][state.upgrade().pool()];
    if (session.status.ok()) ReconcilePool(unit, index, session);
    if (unit.phase() != v1::Unit::UPGRADING) return;
    status.Update(session.status);
    is_in_progress |= session.status.ok() && !session.is_abandoned &&
                      state.step() != v1::UpgradeProgress::DONE;
  }
  if (context_.cluster.is_disconnected()) return;
  if (is_in_progress) {
    FailIfTimedOut(context_, unit,
                   context_.return_timeout() + 3 * unit.schedule.duration,
                   "the upgrade has not ended");
  } else if (!status.ok()) {
    FailUnit(context_, unit, status.message());
  } else if (context_.run.is_aborting) {
    FinishUnit(context_, unit, v1::Unit::ABORTED);
  } else {
    EnterPhase(context_, unit, v1::Unit::CHECKING);
  }
}

// Lets another unit own the pool, once this one has no operation on it.
void PoolUpgrader::ReleasePool(const UnitState& unit,
                               const v1::UpgradeProgress& state) {
  const auto pool = per_node_pools_.find(state.upgrade().pool());
  if (pool == per_node_pools_.end() || pool->second.owner != unit.index) return;
  const bool is_reading =
      state.step() == v1::UpgradeProgress::READ && state.has_round() &&
      unit.phase() == v1::Unit::UPGRADING && !unit.is_failed();
  if (!IsChangingPool(state) && !is_reading) pool->second.owner.reset();
  if (!pool->second.owner || unit.is_failed())
    context_.queue.Publish(PoolTopic(pool->first));
}

}  // namespace hostwave::run
