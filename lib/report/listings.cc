// The lists of nodes and pods.

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/table.h"
#include "base/text.h"
#include "base/times.h"
#include "hostwave/report.h"
#include "hostwave/v1/budget.pb.h"
#include "report/format.h"

namespace hostwave {
namespace {

const char* FormatProvisioning(Provisioning provisioning) {
  if (provisioning == Provisioning::kSpot) return "spot";
  return provisioning == Provisioning::kFlexStart ? "flex-start" : "standard";
}

v1::NodeInfo::Maintenance GetMaintenanceState(const Node& node) {
  if (node.maintenance_active ||
      (node.maintenance && node.maintenance->ongoing))
    return v1::NodeInfo::UNDER_WAY;
  if (!node.maintenance) return v1::NodeInfo::NONE;
  return node.maintenance->can_reschedule ? v1::NodeInfo::PENDING
                                          : v1::NodeInfo::FIXED;
}

std::string FormatAccelerators(const v1::NodeInfo& node) {
  if (node.accelerators() == 0) return node.accelerator();
  if (node.accelerator().empty()) return absl::StrCat(node.accelerators());
  return absl::StrCat(node.accelerators(), " x ", node.accelerator());
}

}  // namespace

v1::NodeList ListNodes(const Fleet& fleet, const NodeSet& nodes) {
  v1::NodeList list;
  for (const NodeId id : fleet.SortedByName(nodes)) {
    v1::NodeInfo& info = *list.add_nodes();
    const Node& node = fleet.node(id);
    const Hardware& hardware = node.hardware;
    info.set_name(node.name);
    info.set_pool(hardware.pool);
    info.set_zone(hardware.zone);
    info.set_machine_type(hardware.machine_type);
    info.set_accelerator(hardware.accelerator);
    info.set_accelerators(hardware.accelerators);
    info.set_tpu_topology(hardware.tpu_topology);
    info.set_provisioning(FormatProvisioning(hardware.provisioning));
    info.set_reservation(hardware.reservation);
    info.set_version(node.version);
    info.set_ready(node.ready);
    info.set_cordoned(node.cordoned);
    info.set_maintenance(GetMaintenanceState(node));
    if (node.pending() && node.maintenance->start != absl::InfiniteFuture()) {
      *info.mutable_due() = ToProto(node.maintenance->start);
    }
    info.set_held_by(node.held_by);
    info.set_pods(static_cast<int32_t>(fleet.PodsOn(id).size()));
  }
  return list;
}

std::string ToTable(const v1::NodeList& nodes) {
  Table table({"NAME", "POOL", "ZONE", "ACCELERATORS", "STATUS", ">PODS",
               "MAINTENANCE", "DUE (UTC)", "HELD BY"});
  for (const v1::NodeInfo& node : nodes.nodes()) {
    table.AddRow({node.name(), node.pool(), node.zone(),
                  FormatAccelerators(node),
                  absl::StrCat(node.ready() ? "Ready" : "NotReady",
                               node.cordoned() ? ",cordoned" : ""),
                  node.pods() == 0 ? "" : absl::StrCat(node.pods()),
                  FormatEnumName(node.maintenance()),
                  node.has_due() ? FormatUtc(node.due()) : "", node.held_by()});
  }
  return table.Format();
}

std::string ToTable(const v1::PodList& pods) {
  Table table({"POD", "NODE", "KIND", "EVICTABLE", "BUDGETS", "GANG"});
  using Key = std::pair<std::string, std::string>;
  std::map<Key, std::vector<std::string>> obstacles;  // By obstacle and fix.
  std::map<Key, std::vector<std::string>> classes;  // By kind and explanation.
  int ignored_count = 0;
  int blocking_count = 0;
  for (const v1::PodInfo& pod : pods.pods()) {
    if (pod.kind() == v1::PodInfo::IGNORED) {
      ++ignored_count;
      continue;
    }
    const std::string name = absl::StrCat(pod.namespace_(), "/", pod.name());
    table.AddRow({name, pod.node(), FormatEnumName(pod.kind()),
                  pod.evictable() ? "yes" : "no", FormatList(pod.budgets()),
                  pod.gang()});
    classes[{FormatEnumName(pod.kind()), pod.why()}].push_back(name);
    if (pod.obstacle().empty()) continue;
    ++blocking_count;
    obstacles[{pod.obstacle(), pod.fix()}].push_back(name);
  }
  ReportEntries entries;
  for (const auto& [key, names] : classes) {
    entries.push_back({"Class", absl::StrCat(key.first, ": ", key.second, "."),
                       FormatList(names)});
  }
  for (const auto& [key, names] : obstacles) {
    entries.push_back({"Obstacle", FormatSentence(key.first), FormatList(names),
                       FormatSentence(key.second)});
  }
  std::string summary =
      absl::StrCat(blocking_count, " of ",
                   FormatCount(pods.pods_size() - ignored_count, "pod"),
                   " would stop a drain now.");
  if (ignored_count > 0) {
    absl::StrAppend(&summary, " Not shown: ", ignored_count,
                    " that a drain leaves (DaemonSet, mirror or finished).");
  }
  return JoinSections(
      {table.Format(), FormatEntries(entries), WrapParagraph("", summary)});
}

}  // namespace hostwave
