#include "workload/host_state.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/times.h"

namespace hostwave::run {

const Node* FindNode(const Fleet& fleet, absl::string_view name) {
  const std::optional<NodeId> id = fleet.FindNode(name);
  return id ? &fleet.node(*id) : nullptr;
}

void RecordBaseline(const Fleet& fleet, const Node& node,
                    v1::NodeProgress& baseline) {
  baseline.set_uid(node.uid);
  baseline.set_boot_id(node.boot_id);
  baseline.set_pool(node.hardware.pool);
  *baseline.mutable_ready_since() = ToProto(node.ready_changed);
  const Instance* vm = fleet.FindInstance(node.name);
  if (vm != nullptr && vm->last_start != absl::InfinitePast()) {
    *baseline.mutable_vm_start() = ToProto(vm->last_start);
  }
  // A node that is not Ready reports no allocatable accelerators.
  const Resources& resources = node.ready ? node.allocatable : node.capacity;
  baseline.set_allocatable_accelerators(
      std::max(baseline.allocatable_accelerators(), resources.accelerators()));
  baseline.set_physical_accelerators(node.hardware.accelerators);
  if (const auto devices = fleet.CountDevices(node);
      node.ready && !devices.empty()) {
    baseline.clear_devices();
    for (const auto& [name, count] : devices) {
      v1::DeviceCount& device = *baseline.add_devices();
      device.set_name(name);
      device.set_count(count);
    }
  }
  if (node.pending()) baseline.set_had_event(true);
}

bool HasRestarted(const Fleet& fleet, const Node& node,
                  const v1::NodeProgress& baseline) {
  if (node.uid != baseline.uid()) return true;
  // A later start of the VM is not enough here: the node's Ready may be stale.
  if (!baseline.boot_id().empty()) {
    return !node.boot_id.empty() && node.boot_id != baseline.boot_id();
  }
  const Instance* vm = fleet.FindInstance(node.name);
  if (vm != nullptr && baseline.has_vm_start() &&
      vm->last_start <= FromProto(baseline.vm_start())) {
    return false;
  }
  // `ready_since` is cleared once the run has observed the node go down.
  return node.ready && (!baseline.has_ready_since() ||
                        node.ready_changed > FromProto(baseline.ready_since()));
}

bool HasMaintenanceBegun(const Fleet& fleet, const Node& node,
                         const v1::NodeProgress& baseline) {
  if (node.maintenance_active) return true;
  if (!node.maintenance) return false;
  if (node.pending()) {
    return node.maintenance_requested && node.maintenance->can_reschedule;
  }
  // The maintenance record can outlast the outage by hours.
  return !node.ready ||
         (baseline.had_event() && !HasRestarted(fleet, node, baseline));
}

std::string DescribeUnusability(const Fleet& fleet, const Node& node,
                                const v1::NodeProgress& baseline) {
  if (!node.ready) return "is not Ready";
  if (node.maintenance_active) return "is still marked as in maintenance";
  if (node.allocatable.accelerators() < baseline.allocatable_accelerators()) {
    return absl::StrCat("offers ", node.allocatable.accelerators(), " of its ",
                        baseline.allocatable_accelerators(), " accelerators");
  }
  if (baseline.devices().empty()) return "";
  const std::vector<DeviceCount> devices = fleet.CountDevices(node);
  for (const v1::DeviceCount& expected : baseline.devices()) {
    const auto found =
        std::ranges::find(devices, expected.name(), &DeviceCount::name);
    const int count = found == devices.end() ? 0 : found->count;
    if (count < expected.count()) {
      return absl::StrCat("offers ", count, " of its ", expected.count(),
                          " devices of ", expected.name());
    }
  }
  return "";
}

void IntersectDevices(const v1::NodeProgress& other,
                      v1::NodeProgress& minimum) {
  minimum.set_allocatable_accelerators(std::min(
      minimum.allocatable_accelerators(), other.allocatable_accelerators()));
  for (v1::DeviceCount& device : *minimum.mutable_devices()) {
    const auto found = std::ranges::find(other.devices(), device.name(),
                                         &v1::DeviceCount::name);
    device.set_count(found == other.devices().end()
                         ? 0
                         : std::min(device.count(), found->count()));
  }
}

}  // namespace hostwave::run
