#ifndef HOSTWAVE_FLEET_H_
#define HOSTWAVE_FLEET_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "hostwave/cluster.h"
#include "hostwave/node.h"
#include "hostwave/node_set.h"
#include "hostwave/pod.h"

namespace hostwave {

// Identifies a pod while its name is in the Fleet; it may then be reused.
using PodId = int32_t;

// Removes an object. Removing one that is absent succeeds.
struct Removal {
  // "Node", "Pod", "PodDisruptionBudget", "PersistentVolume", "Event",
  // "NodePool", "Reservation", "Instance", "ResourceSlice", or a controller's
  // kind.
  std::string kind;
  std::string ns;
  std::string name;
};

// An object to add, or to replace the one of the same name.
using Change =
    std::variant<Node, Pod, Controller, Pdb, Volume, Event, Cluster, NodePool,
                 Reservation, Instance, ClusterFacts, Removal, ResourceSlice>;

// The indexed state of one cluster.
//
//   Fleet fleet;
//   absl::Status status = fleet.Apply(Node{.name = "a", .hardware = {...}});
//
// A value: copies are independent. Any number of threads may call the const
// methods while none calls Apply. Apply invalidates references, pointers and
// spans, but not ids. Changes may come in any order: a pod may name a node
// that has not arrived.
class Fleet {
 public:
  Fleet();
  Fleet(const Fleet& other);
  Fleet(Fleet&& other) noexcept;
  Fleet& operator=(Fleet other) noexcept;
  ~Fleet();

  // Fails, changing nothing, if the object has no name. Its cost does not grow
  // with the fleet.
  absl::Status Apply(Change change);

  const NodeSet& nodes() const;
  // One more than the highest id, for tables indexed by NodeId.
  NodeId node_id_limit() const;
  const Node& node(NodeId id) const;
  std::optional<NodeId> FindNode(absl::string_view name) const;
  std::vector<NodeId> SortedByName(const NodeSet& nodes) const;
  // In no particular order, like every span here.
  absl::Span<const NodeId> NodesInPool(absl::string_view pool) const;
  absl::Span<const NodeId> NodesInDomain(absl::string_view domain) const;
  absl::Span<const NodeId> NodesInSubBlock(absl::string_view sub_block) const;

  std::vector<PodId> pods() const;  // Ascending.
  PodId pod_id_limit() const;
  const Pod& pod(PodId id) const;
  std::optional<PodId> FindPod(absl::string_view ns,
                               absl::string_view name) const;
  absl::Span<const PodId> PodsOn(NodeId node) const;
  // Whether PodsOn lists all of the node's pods. False for a node with no pods,
  // since a real node always has system pods, and for every node of a partial
  // dump.
  bool HasPodData(NodeId node) const;
  // The fleet has pods, all of system namespaces, and is not a snapshot of a
  // live cluster.
  bool IsPartialDump() const;
  // Absent if the pod is unscheduled or its node is not in the fleet.
  std::optional<NodeId> NodeOf(PodId pod) const {
    const NodeId node = GetRawNodeId(pod);
    return node < 0 ? std::nullopt : std::optional(node);
  }

  // Each Find returns null for an object that is absent. Each list is sorted
  // by namespace and name.
  const Controller* FindController(absl::string_view kind, absl::string_view ns,
                                   absl::string_view name) const;
  std::vector<const Controller*> controllers() const;
  const Pdb* FindPdb(absl::string_view ns, absl::string_view name) const;
  std::vector<const Pdb*> pdbs() const;
  const Volume* FindVolume(absl::string_view claim_ns,
                           absl::string_view claim_name) const;
  std::vector<const Volume*> volumes() const;
  std::vector<const Event*> events() const;
  const ResourceSlice* FindResourceSlice(absl::string_view name) const;
  std::vector<const ResourceSlice*> resource_slices() const;
  // The node's extended resources and the usable devices of each of its DRA
  // drivers, by name.
  std::vector<DeviceCount> CountDevices(const Node& node) const;

  // The described cluster that the nodes belong to; null if there is none, or
  // if it is ambiguous.
  const Cluster* cluster() const;
  std::vector<const Cluster*> clusters() const;
  const ClusterFacts& facts() const;
  // Only pools that may be this cluster's.
  const NodePool* FindPool(absl::string_view name) const;
  std::vector<const NodePool*> pools() const;
  // The reservation that backs a node, if it is described.
  const Reservation* ReservationOf(const Node& node) const;
  std::vector<const Reservation*> reservations() const;
  const Instance* FindInstance(absl::string_view name) const;

  // The indexes behind NodeQuery; defined inside the library.
  class Index;
  const Index& index() const;

 private:
  struct Impl;

  // Returns a negative id for no node: GCC returns an optional through the
  // stack, which stalls every loop over pods.
  NodeId GetRawNodeId(PodId pod) const;

  std::unique_ptr<Impl> impl_;
};

}  // namespace hostwave

#endif  // HOSTWAVE_FLEET_H_
