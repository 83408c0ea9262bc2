#include "model/hardware.h"

#include <algorithm>
#include <initializer_list>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "model/gke_labels.h"

namespace hostwave {
namespace {

namespace names = gke_labels;

// Sets an empty field to the first candidate that is not empty.
void FillIfEmpty(std::string& field,
                 std::initializer_list<absl::string_view> candidates) {
  for (const absl::string_view candidate : candidates) {
    if (field.empty()) field.assign(candidate.data(), candidate.size());
  }
}

int ParseCount(absl::string_view text) {
  int count = 0;
  return absl::SimpleAtoi(text, &count) && count > 0 ? count : 0;
}

// The 8 of "a3-highgpu-8g" for `unit` "g"; the 4 of "ct5p-hightpu-4t" for "t".
int ParseCountInName(absl::string_view machine_type, absl::string_view unit) {
  for (absl::string_view part : absl::StrSplit(machine_type, '-')) {
    if (absl::ConsumeSuffix(&part, unit) && ParseCount(part) > 0) {
      return ParseCount(part);
    }
  }
  return 0;
}

AcceleratorKind ReadAcceleratorKind(const Node& node) {
  const auto has_taint = [&](absl::string_view resource) {
    return std::ranges::contains(node.taints, resource, &Taint::key);
  };
  const auto is_mig = [](const DeviceCount& devices) {
    return devices.name.starts_with("nvidia.com/mig-");
  };
  const Hardware& hardware = node.hardware;
  if (hardware.accelerator.starts_with("tpu") || node.labels.Has(names::kTpu) ||
      !hardware.tpu_topology.empty() || node.capacity.tpus > 0 ||
      node.allocatable.tpus > 0 || has_taint(names::kTpuResource) ||
      ParseCountInName(hardware.machine_type, "t") > 0) {
    return AcceleratorKind::kTpu;
  }
  if (!hardware.accelerator.empty() || hardware.accelerators > 0 ||
      node.capacity.gpus > 0 || node.allocatable.gpus > 0 ||
      has_taint(names::kGpuResource) ||
      node.labels.Has(names::kNvidiaGpuCount) ||
      std::ranges::any_of(node.extended_resources, is_mig) ||
      CountAccelerators(hardware.machine_type) > 0) {
    return AcceleratorKind::kGpu;
  }
  return AcceleratorKind::kNone;
}

// Time-sharing and MIG advertise several resources for each physical GPU.
int ReadAcceleratorCount(const Node& node) {
  if (node.capacity.tpus > 0) return node.capacity.tpus;
  int physical = ParseCount(node.labels.Get(names::kAcceleratorCount));
  if (physical == 0) physical = CountAccelerators(node.hardware.machine_type);
  if (physical == 0)
    physical = ParseCount(node.labels.Get(names::kNvidiaGpuCount));
  if (physical > 0 || node.labels.Has(names::kGpuPartitionSize))
    return physical;
  return std::max(node.capacity.gpus, node.allocatable.accelerators()) /
         std::max(1, ParseCount(node.labels.Get(names::kClientsPerGpu)));
}

bool IsMultiHost(const Hardware& hardware) {
  double chips = 1;
  for (absl::string_view dimension :
       absl::StrSplit(hardware.tpu_topology, 'x')) {
    chips *= ParseCount(dimension);
  }
  // The machine type takes precedence, since TPU7x has misreported its
  // capacity. The default is 4, the chips per host of every multi-host type.
  int per_host = ParseCountInName(hardware.machine_type, "t");
  if (per_host == 0) per_host = hardware.accelerators;
  return chips > (per_host > 0 ? per_host : 4);
}

void FillDomain(const Labels& labels, Hardware& hardware) {
  const absl::string_view clique = labels.Get(names::kClique);
  if (IsNvlinkMachine(hardware)) {
    FillIfEmpty(hardware.domain, {hardware.sub_block, clique, hardware.pool});
  } else if (IsAlwaysGroupedMachine(hardware)) {
    FillIfEmpty(hardware.domain,
                {hardware.sub_block, labels.Get(names::kTpuPartition)});
  }
  FillIfEmpty(hardware.domain, {clique});
}

Provisioning ReadProvisioning(const Node& node) {
  const absl::string_view model = node.labels.Get(names::kProvisioning);
  if (model == "spot" || model == "preemptible" ||
      node.labels.Get(names::kSpot) == "true" ||
      node.labels.Get(names::kPreemptible) == "true") {
    return Provisioning::kSpot;
  }
  if (model == "flex-start" || node.labels.Get(names::kFlexStart) == "true" ||
      std::ranges::contains(node.taints, names::kQueuedTaint, &Taint::key)) {
    return Provisioning::kFlexStart;
  }
  return Provisioning::kStandard;
}

}  // namespace

void FillHardware(Node& node) {
  const Labels& labels = node.labels;
  Hardware& hardware = node.hardware;
  FillIfEmpty(hardware.pool, {labels.Get(names::kPool)});
  FillIfEmpty(
      hardware.zone,
      {labels.Get(names::kZone), labels.Get(names::kGkeZone),
       labels.Get(names::kBetaZone), ParseProviderId(node.provider_id).zone});
  FillIfEmpty(hardware.machine_type, {labels.Get(names::kMachineType),
                                      labels.Get(names::kBetaMachineType)});
  FillIfEmpty(hardware.accelerator,
              {labels.Get(names::kTpu), labels.Get(names::kGpu)});
  FillIfEmpty(hardware.tpu_topology, {labels.Get(names::kTpuTopology)});
  FillIfEmpty(hardware.block, {labels.Get(names::kBlock)});
  FillIfEmpty(hardware.sub_block, {labels.Get(names::kSubBlock)});
  if (hardware.accelerator_kind == AcceleratorKind::kNone) {
    hardware.accelerator_kind = ReadAcceleratorKind(node);
  }
  if (hardware.accelerators == 0 &&
      hardware.accelerator_kind != AcceleratorKind::kNone) {
    hardware.accelerators = ReadAcceleratorCount(node);
  }
  hardware.multi_host_tpu = hardware.multi_host_tpu || IsMultiHost(hardware);
  FillDomain(labels, hardware);
  if (hardware.provisioning == Provisioning::kStandard) {
    hardware.provisioning = ReadProvisioning(node);
  }
  if (labels.Find(names::kReservationAffinity).value_or("specific") ==
      "specific") {
    FillIfEmpty(hardware.reservation, {labels.Get(names::kReservation)});
    FillIfEmpty(hardware.reservation_project,
                {labels.Get(names::kReservationProject)});
  }
}

bool IsNvlinkMachine(const Hardware& hardware) {
  return hardware.accelerator.starts_with("nvidia-gb200") ||
         hardware.accelerator.starts_with("nvidia-gb300") ||
         hardware.accelerator.starts_with("nvidia-vr200") ||
         hardware.machine_type.starts_with("a4x-") ||
         hardware.machine_type.starts_with("a5x-");
}

bool IsAlwaysGroupedMachine(const Hardware& hardware) {
  return IsNvlinkMachine(hardware) ||
         hardware.accelerator.starts_with("tpu-v6e") ||
         hardware.accelerator.starts_with("tpu7x") ||
         hardware.machine_type.starts_with("ct6e-") ||
         hardware.machine_type.starts_with("tpu7x-");
}

int CountAccelerators(absl::string_view machine_type) {
  // The G series is named for its vCPUs.
  if (absl::ConsumePrefix(&machine_type, "g2-standard-")) {
    const int cpus = ParseCount(machine_type);
    return cpus % 24 == 0 ? cpus / 12 : 1;
  }
  if (absl::ConsumePrefix(&machine_type, "g4-standard-")) {
    return std::max(1, ParseCount(machine_type) / 48);
  }
  return std::max(ParseCountInName(machine_type, "g"),
                  ParseCountInName(machine_type, "t"));
}

bool IsFailure(const MaintenanceEvent& event) {
  return std::ranges::any_of(event.reasons, [](const std::string& reason) {
    return reason.starts_with("FAILURE");
  });
}

ProviderId ParseProviderId(absl::string_view text) {
  if (!absl::ConsumePrefix(&text, "gce://")) return {};
  const std::vector<absl::string_view> parts = absl::StrSplit(text, '/');
  if (parts.size() != 3) return {};
  return {parts[0], parts[1], parts[2]};
}

}  // namespace hostwave
