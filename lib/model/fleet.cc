#include "hostwave/fleet.h"

#include <algorithm>
#include <deque>
#include <map>
#include <numeric>
#include <tuple>
#include <type_traits>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "absl/strings/match.h"
#include "base/status.h"
#include "model/clusters.h"
#include "model/containers.h"
#include "model/gke_labels.h"
#include "model/hardware.h"
#include "model/index.h"

namespace hostwave {
namespace {

constexpr NodeId kUnscheduled = -1;
constexpr NodeId kFreeSlot = -2;
constexpr int kDefaultMaxPods = 110;

bool IsEqualOrEmpty(absl::string_view a, absl::string_view b) {
  return a.empty() || b.empty() || a == b;
}

bool IsSystemNamespace(absl::string_view ns) {
  return absl::StartsWith(ns, "kube-") || absl::StartsWith(ns, "gke-") ||
         absl::StartsWith(ns, "gmp-") || absl::EndsWith(ns, "-system") ||
         ns == "gpu-operator" || ns == "monitoring";
}

}  // namespace

struct Fleet::Impl {
  // The node's values of the fields that a NodePool or Instance may override.
  struct BaseValues {
    std::string reservation;
    std::string reservation_project;
    std::optional<MaintenanceEvent> maintenance;
    bool faulty = false;
  };

  // Allocates the id when a node or a pod first refers to `name`.
  NodeId GetOrAddNodeId(const std::string& name) {
    const auto [found, added] =
        node_ids.try_emplace(name, static_cast<NodeId>(nodes.size()));
    if (added) {
      nodes.emplace_back().name = name;
      base_values.emplace_back();
      pods_on.emplace_back();
    }
    return found->second;
  }

  std::optional<NodeId> FindNode(absl::string_view name) const {
    const auto found = node_ids.find(name);
    if (found == node_ids.end() || !present.Contains(found->second)) return {};
    return found->second;
  }

  void UpdateGroups(NodeId id, const Hardware& from, const Hardware& to) {
    by_pool.Move(id, from.pool, to.pool);
    by_domain.Move(id, from.domain, to.domain);
    by_sub_block.Move(id, from.sub_block, to.sub_block);
  }

  void ApplyOverrides(NodeId id) {
    Node& node = nodes[id];
    const BaseValues& base = base_values[id];
    const NodePool* pool = clusters.FindPool(node.hardware.pool);
    // A pool with no reservation overrides one from a node label, but not one
    // that the caller set in Node::hardware.
    const bool use_pool =
        pool != nullptr &&
        (!pool->reservation.empty() ||
         base.reservation == node.labels.Get(gke_labels::kReservation));
    node.hardware.reservation = use_pool ? pool->reservation : base.reservation;
    node.hardware.reservation_project =
        use_pool ? pool->reservation_project : base.reservation_project;

    const Instance* instance = FindOrNull(instances, node.name);
    const bool use_instance = instance != nullptr && instance->maintenance;
    node.maintenance = use_instance ? instance->maintenance : base.maintenance;
    node.faulty =
        base.faulty || (node.maintenance && IsFailure(*node.maintenance));
  }

  void RefreshNode(NodeId id) {
    index.Erase(id, nodes[id]);
    ApplyOverrides(id);
    index.Insert(id, nodes[id]);
  }

  void RefreshAllNodes() {
    for (const NodeId id : present.ids()) RefreshNode(id);
  }

  void Put(Node&& node) {
    FillHardware(node);
    if (node.allocatable.pods == 0) node.allocatable.pods = kDefaultMaxPods;
    if (clusters.ObserveNode(node)) RefreshAllNodes();
    const NodeId id = GetOrAddNodeId(node.name);
    if (present.Contains(id)) {
      index.Erase(id, nodes[id]);
      UpdateGroups(id, nodes[id].hardware, node.hardware);
    } else {
      present.Insert(id);
      UpdateGroups(id, {}, node.hardware);
    }
    base_values[id] = {node.hardware.reservation,
                       node.hardware.reservation_project, node.maintenance,
                       node.faulty};
    nodes[id] = std::move(node);
    ApplyOverrides(id);
    index.Insert(id, nodes[id]);
  }

  void RemoveNode(absl::string_view name) {
    const std::optional<NodeId> id = FindNode(name);
    if (!id) return;
    index.Erase(*id, nodes[*id]);
    UpdateGroups(*id, nodes[*id].hardware, {});
    present.Erase(*id);
  }

  void MovePod(PodId id, NodeId to) {
    const NodeId from = std::exchange(pod_nodes[id], to);
    if (from == to) return;
    if (from >= 0) pod_list_indexes.Remove(pods_on[from], id);
    if (to >= 0) pod_list_indexes.Add(pods_on[to], id);
  }

  PodId AllocatePodId() {
    if (free_pod_ids.empty()) {
      pods.emplace_back();
      pod_nodes.push_back(kFreeSlot);
      return static_cast<PodId>(pods.size()) - 1;
    }
    const PodId id = free_pod_ids.back();
    free_pod_ids.pop_back();
    return id;
  }

  void Put(Pod&& pod) {
    std::optional<PodId>& id = pod_ids.GetOrInsert(pod.ns, pod.name);
    if (!id) id = AllocatePodId();
    has_seen_user_pod = has_seen_user_pod || !IsSystemNamespace(pod.ns);
    MovePod(*id, pod.node.empty() ? kUnscheduled : GetOrAddNodeId(pod.node));
    pods[*id] = std::move(pod);
  }

  void RemovePod(absl::string_view ns, absl::string_view name) {
    const std::optional<PodId>* found = pod_ids.Find(ns, name);
    if (found == nullptr) return;
    const PodId id = **found;
    pod_ids.Erase(ns, name);
    MovePod(id, kFreeSlot);
    pods[id] = {};
    free_pod_ids.push_back(id);
  }

  // Moves `object` into `table`, under `row` and its name.
  template <typename Object>
  static void Store(TwoLevelMap<Object>& table, absl::string_view row,
                    Object& object) {
    Object& stored = table.GetOrInsert(row, object.name);
    stored = std::move(object);
  }
  void Put(Controller&& owner) {
    Store(controllers[owner.kind], owner.ns, owner);
  }
  void Put(Pdb&& pdb) { Store(pdbs, pdb.ns, pdb); }
  void Put(Event&& event) { Store(events, event.ns, event); }

  void Put(Volume&& volume) {
    RemoveVolume(volume.name);
    volume_names.GetOrInsert(volume.claim_ns, volume.claim_name) = volume.name;
    Store(volumes, "", volume);
  }

  void RemoveVolume(absl::string_view name) {
    const Volume* volume = volumes.Find("", name);
    if (volume == nullptr) return;
    if (volume_names.GetOrInsert(volume->claim_ns, volume->claim_name) ==
        name) {
      volume_names.Erase(volume->claim_ns, volume->claim_name);
    }
    volumes.Erase("", name);
  }

  void Put(ResourceSlice&& slice) {
    RemoveResourceSlice(slice.name);
    slice_nodes[slice.name] = slice.node;
    Store(slices, slice.node, slice);
  }

  void RemoveResourceSlice(absl::string_view name) {
    if (const auto entry = slice_nodes.extract(name))
      slices.Erase(entry.mapped(), name);
  }

  void Put(Cluster&& cluster) {
    if (clusters.Put(std::move(cluster))) RefreshAllNodes();
  }

  void Put(NodePool&& pool) {
    const std::string name = pool.name;
    if (clusters.Put(std::move(pool))) RefreshAllNodes();
    for (const NodeId id : by_pool.Find(name)) ApplyOverrides(id);
  }

  void Put(Reservation&& reservation) {
    Reservation& stored = reservations.GetOrInsert(
        reservation.name,
        absl::StrCat(reservation.project, "/", reservation.zone));
    stored = std::move(reservation);
  }

  void Put(Instance&& instance) {
    instances[instance.name] = instance;
    if (const auto id = FindNode(instance.name)) RefreshNode(*id);
  }

  void Put(ClusterFacts&& update) {
    if (update.uid) metadata.uid = std::move(update.uid);
    if (update.graceful_termination)
      metadata.graceful_termination = update.graceful_termination;
    if (update.captured) metadata.captured = update.captured;
  }

  void Put(Removal&& removal) {
    const auto& [kind, ns, name] = removal;
    if (kind == "Node") {
      RemoveNode(name);
    } else if (kind == "Pod") {
      RemovePod(ns, name);
    } else if (kind == "PodDisruptionBudget") {
      pdbs.Erase(ns, name);
    } else if (kind == "PersistentVolume") {
      RemoveVolume(name);
    } else if (kind == "ResourceSlice") {
      RemoveResourceSlice(name);
    } else if (kind == "Event") {
      events.Erase(ns, name);
    } else if (kind == "NodePool") {
      clusters.ErasePool(name);
      for (const NodeId id : by_pool.Find(name)) ApplyOverrides(id);
    } else if (kind == "Reservation") {
      reservations.EraseRow(name);
    } else if (kind == "Instance") {
      instances.erase(name);
      if (const auto id = FindNode(name)) RefreshNode(*id);
    } else {
      controllers[kind].Erase(ns, name);
    }
  }

  // By NodeId. A deque grows without holding two copies of a large fleet.
  std::deque<Node> nodes;
  std::vector<BaseValues> base_values;
  // Inline storage saves one cache miss per node in a scan.
  std::vector<absl::InlinedVector<PodId, 14>> pods_on;
  absl::flat_hash_map<std::string, NodeId> node_ids;
  NodeSet present;
  GroupIndex by_pool;
  GroupIndex by_domain;
  GroupIndex by_sub_block;
  Index index;

  // By PodId.
  std::deque<Pod> pods;
  std::vector<NodeId> pod_nodes;
  ListIndexes pod_list_indexes;
  TwoLevelMap<std::optional<PodId>> pod_ids;
  std::vector<PodId> free_pod_ids;
  bool has_seen_user_pod = false;  // One outside the system namespaces.

  // By kind.
  absl::flat_hash_map<std::string, TwoLevelMap<Controller>> controllers;
  TwoLevelMap<Pdb> pdbs;
  TwoLevelMap<Event> events;
  TwoLevelMap<Volume> volumes;            // All in the row "".
  TwoLevelMap<std::string> volume_names;  // By claim.
  TwoLevelMap<Reservation> reservations;  // By name, then project and zone.
  absl::flat_hash_map<std::string, Instance> instances;
  TwoLevelMap<ResourceSlice> slices;  // By node, then name.
  absl::flat_hash_map<std::string, std::string> slice_nodes;  // By name.
  Clusters clusters;
  ClusterFacts metadata;
};

Fleet::Fleet() : impl_(std::make_unique<Impl>()) {}
Fleet::Fleet(const Fleet& other)
    : impl_(std::make_unique<Impl>(*other.impl_)) {}
Fleet::Fleet(Fleet&& other) noexcept = default;
Fleet::~Fleet() = default;

Fleet& Fleet::operator=(Fleet other) noexcept {
  impl_.swap(other.impl_);
  return *this;
}

absl::Status Fleet::Apply(Change change) {
  return std::visit(
      [this]<typename Object>(Object& object) {
        if constexpr (!std::is_same_v<Object, ClusterFacts>) {
          if (object.name.empty()) return Invalid("the object has no name");
        }
        impl_->Put(std::move(object));
        return absl::OkStatus();
      },
      change);
}

const NodeSet& Fleet::nodes() const { return impl_->present; }

NodeId Fleet::node_id_limit() const {
  return static_cast<NodeId>(impl_->base_values.size());
}

const Node& Fleet::node(NodeId id) const { return impl_->nodes[id]; }

std::optional<NodeId> Fleet::FindNode(absl::string_view name) const {
  return impl_->FindNode(name);
}

std::vector<NodeId> Fleet::SortedByName(const NodeSet& nodes) const {
  std::vector<NodeId> ids = nodes.ids();
  std::vector<std::pair<absl::string_view, NodeId>> by_name;
  by_name.reserve(ids.size());
  for (const NodeId id : ids) by_name.emplace_back(node(id).name, id);
  // The API server lists nodes by name.
  if (std::ranges::is_sorted(by_name)) return ids;
  std::ranges::sort(by_name);
  for (size_t i = 0; i < ids.size(); ++i) ids[i] = by_name[i].second;
  return ids;
}

absl::Span<const NodeId> Fleet::NodesInPool(absl::string_view pool) const {
  return impl_->by_pool.Find(pool);
}

absl::Span<const NodeId> Fleet::NodesInDomain(absl::string_view domain) const {
  return impl_->by_domain.Find(domain);
}

absl::Span<const NodeId> Fleet::NodesInSubBlock(
    absl::string_view sub_block) const {
  return impl_->by_sub_block.Find(sub_block);
}

std::vector<PodId> Fleet::pods() const {
  std::vector<PodId> ids(impl_->pod_nodes.size());
  std::ranges::iota(ids, 0);
  if (!impl_->free_pod_ids.empty())
    std::erase_if(
        ids, [this](PodId id) { return impl_->pod_nodes[id] == kFreeSlot; });
  return ids;
}

PodId Fleet::pod_id_limit() const {
  return static_cast<PodId>(impl_->pod_nodes.size());
}

const Pod& Fleet::pod(PodId id) const { return impl_->pods[id]; }

std::optional<PodId> Fleet::FindPod(absl::string_view ns,
                                    absl::string_view name) const {
  const std::optional<PodId>* id = impl_->pod_ids.Find(ns, name);
  return id == nullptr ? std::nullopt : *id;
}

absl::Span<const PodId> Fleet::PodsOn(NodeId node) const {
  return impl_->pods_on[node];
}

bool Fleet::HasPodData(NodeId node) const {
  return !PodsOn(node).empty() && !IsPartialDump();
}

bool Fleet::IsPartialDump() const {
  return !impl_->has_seen_user_pod && !impl_->metadata.captured &&
         pod_id_limit() > 0;
}

NodeId Fleet::GetRawNodeId(PodId pod) const {
  const NodeId node = impl_->pod_nodes[pod];
  return node >= 0 && impl_->present.Contains(node) ? node : kUnscheduled;
}

const Controller* Fleet::FindController(absl::string_view kind,
                                        absl::string_view ns,
                                        absl::string_view name) const {
  const auto* table = FindOrNull(impl_->controllers, kind);
  return table == nullptr ? nullptr : table->Find(ns, name);
}

std::vector<const Controller*> Fleet::controllers() const {
  std::vector<const Controller*> all;
  for (const auto& [kind, table] : impl_->controllers)
    all.append_range(table.ListSorted());
  std::ranges::sort(all, {}, [](const Controller* controller) {
    return std::tie(controller->ns, controller->name, controller->kind);
  });
  return all;
}

const Pdb* Fleet::FindPdb(absl::string_view ns, absl::string_view name) const {
  return impl_->pdbs.Find(ns, name);
}

std::vector<const Pdb*> Fleet::pdbs() const { return impl_->pdbs.ListSorted(); }

const Volume* Fleet::FindVolume(absl::string_view claim_ns,
                                absl::string_view claim_name) const {
  const std::string* name = impl_->volume_names.Find(claim_ns, claim_name);
  return name == nullptr ? nullptr : impl_->volumes.Find("", *name);
}

std::vector<const Volume*> Fleet::volumes() const {
  return impl_->volumes.ListSorted();
}

std::vector<const Event*> Fleet::events() const {
  return impl_->events.ListSorted();
}

const ResourceSlice* Fleet::FindResourceSlice(absl::string_view name) const {
  const std::string* node = FindOrNull(impl_->slice_nodes, name);
  return node == nullptr ? nullptr : impl_->slices.Find(*node, name);
}

std::vector<const ResourceSlice*> Fleet::resource_slices() const {
  return impl_->slices.ListSorted();
}

std::vector<DeviceCount> Fleet::CountDevices(const Node& node) const {
  std::map<absl::string_view, int32_t> counts;
  for (const auto& [name, count] : node.extended_resources)
    counts[name] += count;
  if (const auto* slices = impl_->slices.FindRow(node.name)) {
    for (const auto& [name, slice] : *slices)
      counts[slice.driver] += slice.usable_devices;
  }
  std::vector<DeviceCount> devices;
  for (const auto& [name, count] : counts)
    devices.push_back({std::string(name), count});
  return devices;
}

const Cluster* Fleet::cluster() const { return impl_->clusters.current(); }

std::vector<const Cluster*> Fleet::clusters() const {
  return impl_->clusters.all();
}

const ClusterFacts& Fleet::facts() const { return impl_->metadata; }

const NodePool* Fleet::FindPool(absl::string_view name) const {
  return impl_->clusters.FindPool(name);
}

std::vector<const NodePool*> Fleet::pools() const {
  return impl_->clusters.pools();
}

const Reservation* Fleet::ReservationOf(const Node& node) const {
  const Hardware& hardware = node.hardware;
  const auto* candidates = impl_->reservations.FindRow(hardware.reservation);
  if (candidates == nullptr) return nullptr;
  // Among matches, the greatest "PROJECT/ZONE" key, so that a set field is
  // preferred to an empty one.
  const Reservation* best = nullptr;
  absl::string_view best_key;
  for (const auto& [key, reservation] : *candidates) {
    if (key > best_key && IsEqualOrEmpty(reservation.zone, hardware.zone) &&
        IsEqualOrEmpty(reservation.project, hardware.reservation_project)) {
      best = &reservation;
      best_key = key;
    }
  }
  return best;
}

std::vector<const Reservation*> Fleet::reservations() const {
  return impl_->reservations.ListSorted();
}

const Instance* Fleet::FindInstance(absl::string_view name) const {
  return FindOrNull(impl_->instances, name);
}

const Fleet::Index& Fleet::index() const { return impl_->index; }

}  // namespace hostwave
