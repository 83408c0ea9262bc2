#ifndef HOSTWAVE_TESTS_SUPPORT_BUILDERS_H_
#define HOSTWAVE_TESTS_SUPPORT_BUILDERS_H_

#include <string>
#include <vector>

#include "hostwave/fleet.h"

// Terse fleets for tests. Objects are plain values to adjust before `Add`:
//
//   Fleet fleet;
//   const Names nodes = AddNodes(fleet, WithPendingEvent(GpuNode("", "serve")),
//   8); AddDaemonSet(fleet); AddDeployment(fleet, "llama", nodes); Add(fleet,
//   MaxUnavailable("llama", 2));
namespace hostwave::test {

using Names = std::vector<std::string>;

inline constexpr absl::Time kNow =
    absl::FromUnixSeconds(1803859200);  // 2027-03-01
inline constexpr char kZone[] = "us-central1-a";
inline constexpr char kVersion[] = "1.33.5-gke.100";

// Aborts if the fleet rejects the change.
void Add(Fleet& fleet, Change change);

// Nodes as GKE labels and taints them: 32 CPUs; 8 H100s; 4 chips of TPU v5p,
// where the default topology is a slice of four hosts.
Node CpuNode(const std::string& name, const std::string& pool = "cpu",
             const std::string& zone = kZone);
Node GpuNode(const std::string& name, const std::string& pool = "gpu",
             const std::string& zone = kZone);
Node TpuNode(const std::string& name, const std::string& pool = "tpu",
             const std::string& topology = "2x2x4",
             const std::string& zone = kZone);
// The node with an event that Google starts at `start`.
Node WithPendingEvent(Node node,
                      absl::Time start = kNow + absl::Hours(24 * 30));
// Adds copies named POOL-000, POOL-001, ..., after those that the pool has.
Names AddNodes(Fleet& fleet, const Node& node_template, int count);

// Ready pods in "default", labelled app=APP. Those that request GPUs tolerate
// the accelerator taints; on a TPU node the Add functions request TPUs instead.
Pod BarePod(const std::string& name, const std::string& node, int gpus = 0);
Pod DeploymentPod(const std::string& app, const std::string& name,
                  const std::string& node, int gpus = 8);
Pod JobPod(const std::string& app, int index, const std::string& node,
           int gpus = 8);

// A pod on every node, outside the system namespaces, so that none is unknown.
void AddDaemonSet(Fleet& fleet);
// The owners, and a pod APP-0, APP-1, ... for each entry of `nodes`.
void AddDeployment(Fleet& fleet, const std::string& app, const Names& nodes,
                   int gpus = 8);
// An indexed Job.
void AddJob(Fleet& fleet, const std::string& app, const Names& nodes,
            int gpus = 8);

// PDBs named APP, over app=APP, with no status.
Pdb MaxUnavailable(const std::string& app, int value, bool percent = false);
Pdb MinAvailable(const std::string& app, int value, bool percent = false);

// Sorted.
Names GetNames(const Fleet& fleet, const NodeSet& nodes);

}  // namespace hostwave::test

#endif  // HOSTWAVE_TESTS_SUPPORT_BUILDERS_H_
