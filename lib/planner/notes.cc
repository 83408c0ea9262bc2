#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "base/times.h"
#include "disruption/node_rules.h"
#include "disruption/refusals.h"
#include "hostwave/select.h"
#include "planner/planning_input.h"
#include "planner/stages.h"
#include "planner/unit.h"
#include "selector/match.h"
#include "workload/frameworks.h"
#include "workload/gang_grouping.h"
#include "workload/hardware_units.h"

namespace hostwave {
namespace {

constexpr char kFullDumpCommand[] = "kubectl get nodes,pods,pdb,pv -A -o json";

using NameSet = absl::btree_set<std::string>;

// Adds "`text`: `names`." unless `names` is empty.
void AddListNote(v1::Plan& plan, absl::string_view text, const NameSet& names,
                 std::string command = "") {
  if (names.empty()) return;
  AddNote(plan, absl::StrCat(text, ": ", FormatList(names), "."),
          std::move(command));
}

void WriteSeen(const PlanningInput& input, v1::Plan& plan) {
  const Fleet& fleet = input.fleet;
  v1::Seen& seen = *plan.mutable_seen();
  seen.set_nodes(static_cast<int>(fleet.nodes().size()));
  seen.set_pods(static_cast<int>(fleet.pods().size()));
  seen.set_pdbs(input.workloads.pdb_count());
  for (const NodeId node : input.selected.ids()) {
    seen.set_selected_nodes(seen.selected_nodes() + 1);
    if (fleet.node(node).pending())
      seen.set_pending_nodes(seen.pending_nodes() + 1);
    if (!input.budgets.has_pod_data(node))
      seen.set_unknown_nodes(seen.unknown_nodes() + 1);
  }
  v1::ClusterIdentity& identity = *plan.mutable_cluster();
  identity.set_uid(fleet.facts().uid.value_or(""));
  if (const Cluster* cluster = fleet.cluster()) {
    identity.set_name(cluster->name);
    identity.set_project(cluster->project);
    identity.set_location(cluster->location);
  }
}

// The message and the fix for nodes that are left out for `reason`.
std::pair<const char*, const char*> ExplainLeftOut(v1::Reason reason) {
  switch (reason) {
    case v1::NOT_PENDING:
      return {"no maintenance is pending",
              "set assume_pending to plan as if it were"};
    case v1::SKIPPED:
      return {"the policy skips them, so Google's start time applies",
              "stop skipping them"};
    case v1::ALREADY_UNDER_WAY:
      return {"their maintenance has begun", ""};
    case v1::SPOT:
      return {
          "Spot nodes can be preempted at any time, so they are left to Google",
          "set maintain_spot in the policy"};
    default:
      return {"their VMs' life ends before maintenance is due", ""};
  }
}

void WriteLeftOut(const WriterInput& input, v1::Plan& plan) {
  NodeSet unplanned = input.selected - input.diagnostics.blocked_nodes;
  for (const Unit& unit : input.schedule.units) {
    for (const NodeId node : unit.maintained) unplanned.Erase(node);
  }
  absl::btree_map<v1::Reason, std::vector<NodeId>> groups;
  for (const NodeId node : unplanned.ids()) {
    groups[*FindExclusionReason(input.rules, input.fleet.node(node))].push_back(
        node);
  }
  for (const auto& [reason, nodes] : groups) {
    const auto [message, fix] = ExplainLeftOut(reason);
    *plan.add_left_out() =
        CreateRefusal(input.fleet, nodes, reason, message, fix, false);
  }
}

void WriteInputNotes(const PlanningInput& input, v1::Plan& plan) {
  const v1::Seen& seen = plan.seen();
  if (input.policy.assume_pending() &&
      seen.pending_nodes() < seen.selected_nodes()) {
    AddNote(plan,
            absl::StrCat(
                "An event is assumed for each selected node that shows none (",
                seen.selected_nodes() - seen.pending_nodes(), " of ",
                seen.selected_nodes(), "). A run triggers only real events."));
  }
  if (const std::string& selector = input.policy.skip_selector();
      !selector.empty() &&
      NodeQuery::Selector(selector)->Run(input.fleet).empty()) {
    AddNote(plan, absl::StrCat("The policy's skip_selector \"", selector,
                               "\" matches no node, so it skips none."));
  }
  if (plan.tasks().empty() && plan.blocked().empty()) {
    if (seen.selected_nodes() > 0 && seen.pending_nodes() == 0 &&
        !input.policy.assume_pending()) {
      AddNote(
          plan,
          "No selected node has a pending event. To plan as if each had one:",
          "--assume-pending");
    }
    return;
  }
  if (seen.unknown_nodes() > 0) {
    const int limit = input.policy.unknown_batch_size();
    AddNote(plan,
            absl::StrCat(
                input.fleet.IsPartialDump()
                    ? "The input has pods of system namespaces only, for "
                    : "The input has no pod for ",
                FormatCount(seen.unknown_nodes(), "selected node"),
                ", so what runs there is unknown",
                limit > 0
                    ? absl::StrCat(", and at most ", limit, " go down at once.")
                    : "."),
            kFullDumpCommand);
  } else if (seen.pdbs() == 0) {
    AddNote(
        plan,
        "The input has no PodDisruptionBudget, so none is assumed to exist.",
        kFullDumpCommand);
  }
  NameSet defaults, widened;
  for (const v1::Budget& budget : plan.budgets()) {
    if (budget.widened()) {
      widened.insert(absl::StrCat(budget.name(), " (", budget.limit(), " of ",
                                  budget.available(), ")"));
    } else if (budget.kind() == v1::Budget::DEFAULT && budget.available() > 1) {
      defaults.insert(budget.name());
    }
  }
  AddListNote(plan, "A serving workload with no budget may lose 25% at once",
              defaults);
  AddListNote(
      plan,
      "Widened beyond 25%, since one hardware unit holds that many replicas "
      "and they cannot move",
      widened);
  if (!plan.upgrades().empty() && input.fleet.cluster() == nullptr) {
    AddNote(plan,
            "The input does not describe the cluster, so the control plane is "
            "assumed to allow the new version.",
            "gcloud container clusters describe CLUSTER --location LOCATION "
            "--format json");
  }
}

void WriteNodeNotes(const WriterInput& input, v1::Plan& plan) {
  const Fleet& fleet = input.fleet;
  NameSet cordoned, fixed, undescribed, claims, awaited, uncounted;
  const NodeSet disrupted = CollectNodes(input.schedule.units);
  for (const NodeId id : disrupted.ids()) {
    const Node& node = fleet.node(id);
    if (IsExternallyCordoned(node)) cordoned.insert(node.name);
    if (node.hardware.accelerator_kind != AcceleratorKind::kNone &&
        node.hardware.accelerators == 0) {
      uncounted.insert(node.name);
    }
    if (node.pending() && !node.maintenance->can_reschedule)
      fixed.insert(node.name);
    if (IsGrouped(fleet, node) && FindSubBlock(fleet, node) == nullptr) {
      undescribed.insert(node.hardware.sub_block);
    }
  }
  for (const PodId id : fleet.pods()) {
    const bool has_volumes = input.workloads.pod(id).has_volumes;
    if (!has_volumes && !input.schedule.exemptions.IsAwaited(id)) continue;
    const std::optional<NodeId> node = fleet.NodeOf(id);
    if (!node || !disrupted.Contains(*node)) continue;
    const Pod& pod = fleet.pod(id);
    if (input.schedule.exemptions.IsAwaited(id))
      awaited.insert(QualifyName(pod));
    for (const std::string& claim : pod.volume_claims) {
      if (fleet.FindVolume(pod.ns, claim) == nullptr && !pod.finished()) {
        claims.insert(absl::StrCat(pod.ns, "/", claim));
      }
    }
  }
  AddListNote(plan, "Already cordoned, and left so afterwards", cordoned);
  AddListNote(
      plan,
      "The cost leaves these nodes out, since the input does not say how many "
      "accelerators they have",
      uncounted);
  AddListNote(plan, "Drained ahead of an event that cannot be rescheduled",
              fixed);
  AddListNote(
      plan,
      "Waited for and never stopped, so the plan is late unless they end "
      "in time",
      awaited);
  AddListNote(
      plan,
      "The input lacks the volumes of these claims, so they are assumed "
      "not to be local",
      claims, kFullDumpCommand);
  AddListNote(plan,
              "Triggered through Compute Engine, so a run needs Google "
              "credentials for these sub-blocks",
              undescribed, "hostwave snapshot");
}

// The notes on pods that a plan stops on an assumption, or in an unusual way.
void WritePodNotes(const WriterInput& input, v1::Plan& plan) {
  const Fleet& fleet = input.fleet;
  const Workloads& workloads = input.workloads;
  const NodeSet planned = CollectNodes(input.schedule.units);
  NameSet unknown, annotated_jobs, annotated_services, handshakes, tolerating,
      stranded;
  PodClassId last_pod_class = kNone;
  for (const PodId id : fleet.pods()) {
    const PodClassification& classification = workloads.pod(id);
    const std::optional<NodeId> node = fleet.NodeOf(id);
    if (!classification.live() || !node || !planned.Contains(*node)) continue;
    if (input.schedule.stranded_pods.contains(id))
      stranded.insert(QualifyName(fleet.pod(id)));
    const PodClassId pod_class = workloads.GetPodClass(id);
    if (std::exchange(last_pod_class, pod_class) == pod_class) continue;
    const Pod& pod = fleet.pod(id);
    const Workload& workload = workloads.workload(classification.workload);
    if (classification.replica && workload.has_unknown_owner)
      unknown.insert(workload.name);
    if (classification.awaits_handshake) handshakes.insert(workload.name);
    if (classification.replica && classification.tolerates_cordon) {
      tolerating.insert(
          absl::StrCat(workload.name, " ", FormatCordonToleration(pod)));
    }
    if (const auto key = FindDoNotDisruptAnnotation(pod); !key.empty()) {
      (classification.replica ? annotated_services : annotated_jobs)
          .insert(absl::StrCat(workload.name, " (", key, ")"));
    }
  }
  AddListNote(
      plan,
      "Classified as services, since their pods always restart and hostwave "
      "does "
      "not know their owner's kind; if several pods make one replica, say so "
      "under `gangs` in the policy",
      unknown, "hostwave pods");
  AddListNote(plan,
              "Awaited until the last safe time, since they have a "
              "do-not-disrupt annotation",
              annotated_jobs);
  AddListNote(
      plan,
      "Evicted within their budgets despite an annotation, since a service "
      "never ends",
      annotated_services);
  AddListNote(
      plan,
      "Evicted only once their operator releases them after the cordon, so the "
      "plan is late unless their jobs end in time",
      handshakes);
  AddListNote(plan,
              "These tolerate the cordon, and a unit fails if their pods keep "
              "returning to it",
              tolerating);
  AddListNote(
      plan,
      "Left Pending until someone uncordons their nodes, since they fit on no "
      "other",
      stranded);
}

void WriteGangNotes(const WriterInput& input, v1::Plan& plan) {
  const Workloads& workloads = input.workloads;
  if (workloads.gang_count() == 0) return;
  const std::vector<Unit>& units = input.schedule.units;
  NameSet split, evicted, upgraded;
  for (const GangUnits& gang : ListMultiUnitGangs(input, units)) {
    if (std::ranges::any_of(gang.units, [&](int unit) {
          return units[unit].start != units[gang.units[0]].start;
        }))
      split.insert(workloads.gang(gang.gang).name);
  }
  const std::vector<NodeId> disrupted = CollectNodes(units).ids();
  for (const GangId id : ListGangsOn(input.fleet, workloads, disrupted)) {
    const Gang& gang = workloads.gang(id);
    if (!gang.serving && !workloads.workload(gang.workload).suspend)
      evicted.insert(gang.name);
  }
  for (const v1::Task& task : plan.tasks()) {
    if (task.outage().empty())
      upgraded.insert(task.gangs().begin(), task.gangs().end());
  }
  AddListNote(plan, "A budget or a fixed event splits the nodes of", split);
  AddListNote(
      plan,
      "These cannot be suspended, so their eviction may count as a restart",
      evicted);
  AddListNote(plan, "Stopped for a stepped surge of their pool", upgraded);
}

void WriteUpgradeNotes(const WriterInput& input, v1::Plan& plan) {
  NameSet stepped, per_node, recreated, unused;
  for (const PoolUpgrade& upgrade : input.schedule.upgrades) {
    if (upgrade.is_blocked) continue;
    if (upgrade.is_per_node()) per_node.insert(upgrade.settings.pool());
    if (upgrade.is_stepped) stepped.insert(upgrade.settings.pool());
    if (upgrade.settings.method() == v1::Upgrade::RECREATE)
      recreated.insert(upgrade.settings.pool());
    for (const NodeId node : upgrade.nodes) {
      const Reservation* reservation =
          input.fleet.ReservationOf(input.fleet.node(node));
      if (reservation != nullptr && reservation->unused_hosts_pending > 0 &&
          !input.policy.maintain_unused_hosts()) {
        unused.insert(reservation->name);
      }
    }
  }
  AddListNote(
      plan,
      "The run cancels each operation after one round; if it is killed before "
      "it can, GKE goes on through pool",
      stepped);
  AddListNote(
      plan,
      "If GKE refuses or ignores the list of nodes, a stepped surge takes "
      "over, with times that are not planned, in pool",
      per_node);
  AddListNote(plan, "Deleted and created again, which a run must be allowed",
              recreated, "--allow-recreate");
  AddListNote(
      plan,
      "An upgrade may create nodes on unused hosts that are still pending, "
      "unless the policy sets maintain_unused_hosts, in reservation",
      unused);
}

std::string FormatSummary(const PlanningInput& input, const v1::Plan& plan) {
  int64_t nodes = 0;
  for (const v1::Wave& wave : plan.waves()) nodes += wave.nodes_size();
  std::vector<std::string> parts;
  if (nodes > 0)
    parts.push_back(FormatCount(nodes, "node") + " in " +
                    FormatCount(plan.waves_size(), "wave"));
  if (!plan.upgrades().empty())
    parts.push_back(FormatCount(plan.upgrades_size(), "upgrade"));
  const absl::Duration duration =
      FromProto(plan.end()) - FromProto(plan.start());
  std::string activity = absl::StrJoin(parts, " and ");
  if (!activity.empty()) activity += ", over " + FormatShortDuration(duration);
  if (plan.ok() && activity.empty()) {
    return plan.seen().pending_nodes() == 0 && !input.policy.assume_pending()
               ? absl::StrCat(
                     "Nothing is pending on the ",
                     FormatCount(plan.seen().selected_nodes(), "selected node"),
                     ".")
               : "No selected node needs maintenance or an upgrade.";
  }
  if (plan.ok()) {
    return absl::StrCat(activity, ", within every budget",
                        plan.has_sizing() ? " and the deadline." : ".");
  }
  std::vector<std::string> problems;
  if (!plan.blocked().empty())
    problems.push_back(FormatCount(CountNodes(plan.blocked()), "node") +
                       " blocked");
  if (!plan.late().empty())
    problems.push_back(FormatCount(CountNodes(plan.late()), "node") + " late");
  return absl::StrCat(
      absl::StrJoin(problems, " and "), ".",
      activity.empty() ? "" : absl::StrCat(" The plan takes ", activity, "."));
}

}  // namespace

int CountNodes(const Refusals& refusals) {
  absl::flat_hash_set<absl::string_view> names;
  for (const v1::Refusal& refusal : refusals) {
    names.insert(refusal.nodes().begin(), refusal.nodes().end());
  }
  return static_cast<int>(names.size());
}

void AddNote(v1::Plan& plan, std::string text, std::string command) {
  v1::Note& note = *plan.add_notes();
  note.set_text(std::move(text));
  note.set_command(std::move(command));
}

void WriteNotes(const WriterInput& input, v1::Plan& plan) {
  WriteSeen(input, plan);
  WriteLeftOut(input, plan);
  WriteInputNotes(input, plan);
  WriteNodeNotes(input, plan);
  WritePodNotes(input, plan);
  WriteGangNotes(input, plan);
  WriteUpgradeNotes(input, plan);
  plan.set_ok(plan.blocked().empty() && plan.late().empty());
  plan.set_summary(FormatSummary(input, plan));
}

}  // namespace hostwave
