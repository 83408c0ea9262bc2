#include <algorithm>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/times.h"
#include "diagnose/fixes.h"
#include "diagnose/rule.h"
#include "workload/hardware_units.h"

namespace hostwave {
namespace {

bool IsFull(const Reservation& reservation) {
  return reservation.hosts > 0 && reservation.hosts_in_use >= reservation.hosts;
}

// Whether the input shows that `node` has independent maintenance scheduling.
bool IsIndependent(const Fleet& fleet, const Node& node) {
  if (IsGrouped(fleet, node)) return false;
  if (const Reservation* reservation = fleet.ReservationOf(node)) {
    return !reservation->grouped;
  }
  const NodePool* pool = fleet.FindPool(node.hardware.pool);
  return pool != nullptr && pool->reservation.empty();
}

absl::Time GetDueTime(const Node& node) {
  return node.pending() ? node.maintenance->start : absl::InfiniteFuture();
}

}  // namespace

RuleResult CheckIndependentHosts(const CheckContext& context, const App& app) {
  const Fleet& fleet = context.fleet();
  if (!app.is_training() || !app.has_gangs()) return {};
  std::set<NodeId> units;
  std::set<absl::Time> starts;
  std::set<std::string> pools;
  bool has_independent_host = false;
  for (const NodeId id : app.hosts) {
    const Node& node = fleet.node(id);
    units.insert(context.GetUnitId(id));
    pools.insert(node.hardware.pool);
    if (GetDueTime(node) != absl::InfiniteFuture())
      starts.insert(GetDueTime(node));
    has_independent_host |= IsIndependent(fleet, node);
  }
  if (units.size() < 2 || (!has_independent_host && starts.size() < 2))
    return {};
  std::vector<std::string> args = {"hostwave", "plan"};
  for (const std::string& pool : pools) {
    if (!pool.empty()) args.push_back("--pool=" + pool);
  }
  return RuleFinding{
      {app.name},
      absl::StrCat("Its hosts are not maintained together, so one round of "
                   "maintenance can stop it up to ",
                   units.size(), " times."),
      JoinLines(
          {FormatAdvice("Move it to a reservation with grouped scheduling, or "
                        "take its hosts down in one wave:"),
           FormatCommandLine(args)})};
}

RuleFindings CheckFullReservations(const CheckContext& context) {
  std::set<const Reservation*> used_reservations;
  for (const NodeId id : context.hosts().ids()) {
    used_reservations.insert(
        context.fleet().ReservationOf(context.fleet().node(id)));
  }
  RuleFindings findings;
  for (const Reservation* reservation : context.fleet().reservations()) {
    if (!used_reservations.contains(reservation) ||
        !reservation->all_capacity || !IsFull(*reservation)) {
      continue;
    }
    findings.push_back(
        {{"Reservation " + reservation->name},
         absl::StrCat(
             "All ", reservation->hosts,
             " of its hosts are in use. In all-capacity mode Google replaces "
             "no faulty host, and a repair takes 3 to 14 days."),
         FormatAdvice("Leave some of its hosts unused, or run only preemptible "
                      "workloads there.")});
  }
  return findings;
}

RuleResult CheckSurgeCapacity(const CheckContext& context,
                              const AcceleratorPool& accelerator_pool) {
  const Fleet& fleet = context.fleet();
  const NodePool* pool = accelerator_pool.config;
  const Node& node = fleet.node(accelerator_pool.nodes.front());
  const Reservation* reservation = fleet.ReservationOf(node);
  // A TPU slice is re-created at once, regardless of its surge settings.
  if (pool == nullptr || node.hardware.multi_host_tpu ||
      reservation == nullptr || !IsFull(*reservation))
    return {};
  const bool uses_surge =
      pool->upgrade_strategy.empty() || pool->upgrade_strategy == "SURGE";
  const bool needs_extra_nodes =
      uses_surge ? pool->max_surge > 0 && pool->max_unavailable == 0
                 : pool->upgrade_strategy == "BLUE_GREEN";
  if (!needs_extra_nodes) return {};
  return RuleFinding{
      {"NodePool " + pool->name, "Reservation " + reservation->name},
      "It upgrades only by adding nodes first, and its reservation is full, so "
      "an upgrade will fail.",
      FormatGcloud(
          fleet.cluster(),
          {"node-pools", "update", pool->name, "--enable-surge-upgrade",
           "--max-surge-upgrade=0", "--max-unavailable-upgrade=1"})};
}

RuleFindings CheckDueTimes(const CheckContext& context) {
  const Fleet& fleet = context.fleet();
  std::vector<v1::Refusal> refusals(std::from_range, context.plan().late());
  for (const v1::Refusal& blocked : context.plan().blocked()) {
    // NEEDS_GOOGLE_API means incomplete input; a temporary block may clear.
    if (blocked.reason() != v1::NEEDS_GOOGLE_API && blocked.permanent())
      refusals.push_back(blocked);
  }
  RuleFindings findings;
  for (const v1::Refusal& refusal : refusals) {
    std::vector<std::string> objects;
    absl::Time due = absl::InfiniteFuture();
    for (const std::string& name : refusal.nodes()) {
      objects.push_back("Node " + name);
      if (const std::optional<NodeId> id = fleet.FindNode(name))
        due = std::min(due, GetDueTime(fleet.node(*id)));
    }
    if (due == absl::InfiniteFuture()) continue;
    findings.push_back(
        {std::move(objects),
         absl::StrCat("Maintenance is due at ", FormatTimestamp(due),
                      ", and no safe plan is ready by then. ",
                      refusal.message(), "."),
         JoinLines({refusal.fix().empty() ? "" : FormatAdvice(refusal.fix()),
                    "hostwave plan --pending --accelerators"})});
  }
  return findings;
}

}  // namespace hostwave
