#ifndef HOSTWAVE_LIB_MODEL_HARDWARE_H_
#define HOSTWAVE_LIB_MODEL_HARDWARE_H_

#include "absl/strings/string_view.h"
#include "hostwave/node.h"

namespace hostwave {

// Fills each field of `node.hardware` that is at its default from GKE's labels,
// taints and resources.
void FillHardware(Node& node);

// GB200, GB300 and VR200, whose hosts share an NVLink domain.
bool IsNvlinkMachine(const Hardware& hardware);
// NVLink machines, TPU v6e and TPU 7x, which Google maintains by sub-block.
bool IsAlwaysGroupedMachine(const Hardware& hardware);

// The GPU or TPU chip count in the name of `machine_type`; 0 if it has none.
int CountAccelerators(absl::string_view machine_type);

// Whether a failure of the host is among the event's reasons.
bool IsFailure(const MaintenanceEvent& event);

// The parts of gce://PROJECT/ZONE/INSTANCE; all empty for any other text.
struct ProviderId {
  absl::string_view project;
  absl::string_view zone;
  absl::string_view instance;
};
ProviderId ParseProviderId(absl::string_view text);

}  // namespace hostwave

#endif  // HOSTWAVE_LIB_MODEL_HARDWARE_H_
