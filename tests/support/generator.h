#ifndef HOSTWAVE_TESTS_SUPPORT_GENERATOR_H_
#define HOSTWAVE_TESTS_SUPPORT_GENERATOR_H_

#include <cstdint>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/strings/string_view.h"
#include "hostwave/fleet.h"

namespace hostwave::test {

// A dump of a GKE cluster. Its pools have 16 nodes each, in three zones, and
// cycle through these types: serve-N (GPUs, a Deployment with a PDB), train-N
// (GPUs, a Job), tpu-N (one slice, a Job) and cpu-N (a Deployment with a PDB).
// Accelerator nodes have maintenance pending 20 to 60 days after kNow.
struct DumpShape {
  enum class Style { kKubectlJson, kCompactJson, kYaml };

  int nodes = 100;
  // One of the pool's workload; the rest are of DaemonSets.
  int pods_per_node = 0;
  // Omits the fields that hostwave does not read. Otherwise, as kubectl prints
  // them, a node takes about 16 kB and a pod 9 kB.
  bool minimal = false;
  // Further labels, whose values differ on every node.
  int unique_labels = 0;
  Style style = Style::kKubectlJson;
  uint64_t seed = 1;
};

// The same shape gives the same bytes.
void GenerateDump(const DumpShape& shape,
                  absl::FunctionRef<void(absl::string_view)> write);
std::string GenerateDump(const DumpShape& shape);
Fleet GenerateFleet(DumpShape shape);

}  // namespace hostwave::test

#endif  // HOSTWAVE_TESTS_SUPPORT_GENERATOR_H_
