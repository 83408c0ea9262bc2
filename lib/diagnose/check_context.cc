#include "diagnose/check_context.h"

#include <algorithm>
#include <map>
#include <optional>
#include <ranges>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "model/gke_labels.h"
#include "workload/hardware_units.h"

namespace hostwave {
namespace {

bool HasAccelerators(const Node& node) {
  return node.hardware.accelerator_kind != AcceleratorKind::kNone;
}

bool IsManagedNamespace(absl::string_view ns) {
  return ns == "kube-system" || ns == "gmp-system" || ns == "gke-gmp-system" ||
         absl::StartsWith(ns, "gke-managed-");
}

// Labels that controllers set per revision or per replica.
bool IsVolatileLabel(absl::string_view label) {
  return absl::EndsWith(label, "-hash") || absl::EndsWith(label, "-index") ||
         absl::EndsWith(label, "/pod-name") ||
         absl::EndsWith(label, "/group-key") ||
         absl::StartsWith(label, "topology.kubernetes.io/");
}

std::string MakeLabelKey(const App& app, const Labels::Entry& label) {
  return absl::StrCat(app.first_pod->ns, " ", label.first, "=", label.second);
}

}  // namespace

bool IsPersistentTaint(const Taint& taint) {
  return taint.effect != TaintEffect::kPreferNoSchedule &&
         taint.key != gke_labels::kImpendingTerminationTaint &&
         taint.key != "ToBeDeletedByClusterAutoscaler" &&
         !absl::StartsWith(taint.key, "node.kubernetes.io/") &&
         !absl::StartsWith(taint.key, "node.cloudprovider.kubernetes.io/");
}

CheckContext::CheckContext(const Fleet& fleet, const Rules& rules,
                           absl::Time now, const v1::Plan& plan)
    : fleet_(fleet),
      rules_(rules),
      now_(now),
      plan_(plan),
      workloads_(fleet, rules) {
  FindPools();
  FindApps();
  FindModels();
}

void CheckContext::FindPools() {
  units_.assign(fleet_.node_id_limit(), kNone);
  std::map<std::string, AcceleratorPool> pools;
  for (const NodeId id : fleet_.SortedByName(fleet_.nodes())) {
    if (!HasAccelerators(fleet_.node(id))) continue;
    hosts_.Insert(id);
    pools[fleet_.node(id).hardware.pool].nodes.push_back(id);
    if (units_[id] != kNone) continue;
    for (const NodeId member : FindHardwareUnit(fleet_, rules_, id)) {
      if (HasAccelerators(fleet_.node(member))) units_[member] = id;
    }
  }
  for (const NodeId id : fleet_.nodes().ids()) {
    // A GKE node that has just joined has no pool or accelerator labels yet.
    const Node& node = fleet_.node(id);
    const bool is_joining =
        node.hardware.pool.empty() && absl::StrContains(node.version, "-gke.");
    const bool in_accelerator_pool =
        !node.hardware.pool.empty() && pools.contains(node.hardware.pool);
    if (!HasAccelerators(node) && !is_joining && !in_accelerator_pool) {
      cpu_nodes_.Insert(id);
    }
  }
  for (auto& [name, pool] : pools) {
    pool.name = name;
    pool.config = fleet_.FindPool(name);
    pools_.push_back(std::move(pool));
  }
}

void CheckContext::FindApps() {
  std::vector<App> by_workload(workloads_.workload_count());
  for (const PodId id : fleet_.pods()) {
    const WorkloadId workload = workloads_.pod(id).workload;
    if (workload == kNone || workloads_.pod(id).terminating) continue;
    by_workload[workload].pods.push_back(id);
  }
  for (WorkloadId id(0); id < workloads_.workload_count(); ++id) {
    App& app = by_workload[id];
    app.workload = &workloads_.workload(id);
    if (app.pods.empty() || IsManagedNamespace(app.workload->ns)) continue;
    app.name = app.workload->name;
    ComputeAttributes(app);
    apps_.push_back(std::move(app));
  }
  std::ranges::sort(apps_, {}, &App::name);
  for (const App& app : apps_) {
    for (const Labels::Entry& label : app.first_pod->labels)
      apps_by_label_[MakeLabelKey(app, label)].push_back(&app);
  }
}

void CheckContext::FindModels() {
  std::map<std::string, App> groups;
  std::vector<App> ungrouped;
  for (const App& app : apps_) {
    if (!app.is_serving()) continue;
    bool is_grouped = false;
    for (int floor = 0; floor < rules_.policy().floors_size(); ++floor) {
      for (const PodId id : app.pods) {
        const std::optional<std::string> group =
            rules_.FindFloorGroup(floor, fleet_.pod(id));
        if (!group) continue;
        is_grouped = true;
        App& model = groups[absl::StrCat(app.workload->ns, "/", *group)];
        const bool has_one_workload =
            model.pods.empty() || model.workload == app.workload;
        model.workload = has_one_workload ? app.workload : nullptr;
        model.pods.push_back(id);
      }
    }
    if (!is_grouped) ungrouped.push_back(app);
  }
  for (auto& [name, model] : groups) {
    model.name = absl::StrCat("Model ", name);
    ComputeAttributes(model);
    models_.push_back(std::move(model));
  }
  models_.append_range(std::views::as_rvalue(ungrouped));
}

void CheckContext::ComputeAttributes(App& app) const {
  std::ranges::sort(app.pods, {}, [this](PodId id) -> const std::string& {
    return fleet_.pod(id).name;
  });
  app.pods.erase(std::ranges::unique(app.pods).begin(), app.pods.end());
  app.first_pod = &fleet_.pod(app.pods.front());
  app.is_service = workloads_.pod(app.pods.front()).replica;
  app.is_job = !app.is_service && !app.first_pod->controller.kind.empty();
  absl::flat_hash_set<GangId> gangs;
  absl::flat_hash_set<NodeId> hosts;
  for (const PodId id : app.pods) {
    const PodClassification& pod = workloads_.pod(id);
    app.requests_accelerator |= pod.requests_accelerator;
    app.grace_period = std::max(app.grace_period, pod.grace_period);
    if (pod.gang == kNone || gangs.insert(pod.gang).second) ++app.replicas;
    const std::optional<NodeId> host = FindHost(id);
    if (host && hosts.insert(*host).second) app.hosts.push_back(*host);
  }
  SortByName(fleet_, app.hosts);
}

std::optional<NodeId> CheckContext::FindHost(PodId pod) const {
  const std::optional<NodeId> node = fleet_.NodeOf(pod);
  return node && hosts_.Contains(*node) ? node : std::nullopt;
}

int CheckContext::GetMaxPodLoss(const App& app) const {
  absl::flat_hash_map<NodeId, int> losses;
  absl::flat_hash_set<std::pair<NodeId, GangId>> counted;
  int max_loss = 1;
  for (const PodId id : app.pods) {
    const std::optional<NodeId> node = FindHost(id);
    if (!node) continue;
    int& loss = losses[units_[*node]];
    const GangId gang = workloads_.pod(id).gang;
    if (gang == kNone) {
      ++loss;
    } else if (counted.emplace(units_[*node], gang).second) {
      loss += static_cast<int>(workloads_.gang(gang).pods.size());
    }
    max_loss = std::max(max_loss, loss);
  }
  return max_loss;
}

Labels CheckContext::GetSharedLabels(const App& app) const {
  std::vector<Labels::Entry> shared;
  for (const Labels::Entry& label : app.first_pod->labels) {
    const auto has_label = [&](PodId id) {
      return fleet_.pod(id).labels.Find(label.first) == label.second;
    };
    if (!IsVolatileLabel(label.first) &&
        std::ranges::all_of(app.pods, has_label)) {
      shared.push_back(label);
    }
  }
  return Labels(std::move(shared));
}

std::string CheckContext::BuildSelector(const App& app) const {
  const Labels shared = GetSharedLabels(app);
  const std::vector<const App*>* candidates = nullptr;
  for (const Labels::Entry& label : shared) {
    const auto found = apps_by_label_.find(MakeLabelKey(app, label));
    if (found == apps_by_label_.end()) continue;
    if (!candidates || found->second.size() < candidates->size()) {
      candidates = &found->second;
    }
  }
  const auto is_also_selected = [&](const App* other) {
    return other->workload != app.workload &&
           std::ranges::includes(other->first_pod->labels, shared);
  };
  if (!candidates || std::ranges::any_of(*candidates, is_also_selected))
    return "";
  return absl::StrJoin(shared, ",", absl::PairFormatter("="));
}

}  // namespace hostwave
