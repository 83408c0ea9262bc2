// Writes objects in the format that the decoder reads.

#include <algorithm>
#include <tuple>

#include "absl/strings/str_format.h"
#include "base/yaml.h"
#include "codec/fields.h"
#include "codec/objects.h"
#include "hostwave/load.h"
#include "model/gke_labels.h"
#include "model/hardware.h"

namespace hostwave {
namespace {

// Writes a List with one object per line.
class SnapshotWriter {
 public:
  SnapshotWriter()
      : json_(absl::StrCat(R"({"apiVersion":"v1","kind":"List",")",
                           kExtensionKey, R"(":{"formatVersion":)",
                           kSnapshotFormat, R"(},"items":[)")) {}

  template <typename... Arguments>
  void Add(const Arguments&... arguments) {
    PutSeparator();
    json_ += "\n{";
    PutMembers(arguments...);
    json_ += '}';
  }

  std::string Finish() && { return std::move(json_ += "\n]}\n"); }

 private:
  void PutSeparator() {
    if (json_.back() != '{' && json_.back() != '[') json_ += ',';
  }

  template <typename T>
  void Put(absl::string_view key, const T& value) {
    PutSeparator();
    AppendJsonString(key, json_);
    json_ += ':';
    PutValue(value);
  }

  template <typename T>
  void PutUnless(const std::type_identity_t<T>& default_value,
                 absl::string_view key, const T& value) {
    if (value != default_value) Put(key, value);
  }

  template <typename T>
  void PutIfSet(absl::string_view key, const T& value) {
    PutUnless(T(), key, value);
  }

  // A callable `value` is written as an object; it must write the members.
  template <typename T>
  void PutValue(const T& value) {
    if constexpr (std::is_convertible_v<T, absl::string_view>) {
      AppendJsonString(value, json_);
    } else if constexpr (std::is_same_v<T, bool>) {
      json_ += value ? "true" : "false";
    } else if constexpr (std::is_integral_v<T>) {
      absl::StrAppend(&json_, value);
    } else if constexpr (std::is_same_v<T, absl::Duration>) {
      absl::StrAppendFormat(
          &json_, "%.15g",
          absl::ToDoubleSeconds(std::min(value, absl::Hours(1e10))));
    } else if constexpr (std::is_same_v<T, absl::Time>) {
      PutValue(absl::FormatTime("%E4Y-%m-%dT%H:%M:%E*SZ", value,
                                absl::UTCTimeZone()));
    } else if constexpr (std::is_enum_v<T>) {
      PutValue(GetEnumName(value));
    } else if constexpr (std::is_same_v<T, Pdb::Amount>) {
      value.percent ? PutValue(absl::StrCat(value.value, "%"))
                    : PutValue(value.value);
    } else if constexpr (requires { value.has_value(); }) {
      PutValue(*value);
    } else if constexpr (requires { value.front(); }) {
      json_ += '[';
      for (const auto& item : value) {
        PutSeparator();
        PutValue(item);
      }
      json_ += ']';
    } else {
      json_ += '{';
      if constexpr (std::is_invocable_v<T>) {
        value();
      } else {
        PutMembers(value);
      }
      json_ += '}';
    }
  }

  template <typename Struct>
  void PutFields(const Struct& value) {
    static const Struct kDefaults{};
    ForEachField<Struct>([&](const char* key, auto member) {
      PutUnless(kDefaults.*member, key, value.*member);
    });
  }

  void PutType(absl::string_view api_version, absl::string_view kind) {
    Put("apiVersion", api_version);
    Put("kind", kind);
  }

  template <typename Struct>
  void PutMembers(const Struct& value) {
    if (!kExtensionKind<Struct>.empty())
      PutType(kExtensionApiVersion, kExtensionKind<Struct>);
    PutFields(value);
  }

  void PutMembers(const Labels& labels) {
    for (const auto& [key, value] : labels) Put(key, value);
  }

  void PutMembers(const Taint& taint) {
    Put("key", taint.key);
    PutIfSet("value", taint.value);
    Put("effect", taint.effect);
  }

  void PutMembers(const Resources& resources) {
    const auto put = [&](const char* name, int64_t amount, const char* unit) {
      if (amount > 0) Put(name, absl::StrCat(amount, unit));
    };
    put("cpu", resources.cpu_millis, "m");
    put("memory", resources.memory_bytes, "");
    put(gke_labels::kGpuResource, resources.gpus, "");
    put(gke_labels::kTpuResource, resources.tpus, "");
    put("pods", resources.pods, "");
  }

  void PutMembers(const Requirement& requirement) {
    Put("key", requirement.key);
    Put("operator", requirement.op);
    PutIfSet("values", requirement.values);
  }

  void PutMembers(const Toleration& toleration) {
    PutIfSet("key", toleration.key);
    Put("operator", toleration.op);
    PutIfSet("value", toleration.value);
    PutIfSet("effect", toleration.effect);
  }

  void PutMembers(const Placement::Term& term) {
    PutIfSet("matchExpressions", term.labels);
    PutIfSet("matchFields", term.fields);
  }

  void PutMembers(const Placement& placement) {
    PutIfSet("nodeSelector", placement.node_selector);
    PutIfSet("tolerations", placement.tolerations);
    if (!placement.affinity) return;
    Put("affinity", [&] {
      Put("nodeAffinity", [&] {
        Put(kRequiredAffinity,
            [&] { Put("nodeSelectorTerms", placement.affinity); });
      });
    });
  }

  template <typename Object>
  void PutMetadata(const Object& object) {
    Put("name", object.name);
    PutIfSet("uid", object.uid);
    PutIfSet("labels", object.labels);
    PutIfSet("annotations", object.annotations);
  }

  template <typename Object>
  void PutOwnedMetadata(const Object& object) {
    PutMetadata(object);
    Put("namespace", object.ns);
    if (object.controller == OwnerRef()) return;
    Put("ownerReferences", std::array{[&] {
          PutFields(object.controller);
          Put("controller", true);
        }});
  }

  void PutReadyCondition(bool ready, absl::Time changed) {
    Put("conditions", std::array{[&] {
          Put("type", "Ready");
          Put("status", ready ? "True" : "False");
          PutUnless(absl::InfinitePast(), "lastTransitionTime", changed);
        }});
  }

  // Writes only the fields that cannot be derived from the node's metadata.
  // `applied` is whether Fleet::Apply has filled `node.hardware`, as it will
  // again on loading.
  void PutExtension(const Node& node, bool applied) {
    Node derived{.provider_id = node.provider_id,
                 .labels = node.labels,
                 .annotations = node.annotations,
                 .taints = node.taints,
                 .allocatable = node.allocatable,
                 .capacity = node.capacity,
                 .extended_resources = node.extended_resources};
    if (applied) FillHardware(derived);
    PutUnless(derived.hardware, "hardware", node.hardware);
    bool same = ReadNodeState(derived).ok();
    ForEachField<Node>([&](const char*, auto member) {
      same &= derived.*member == node.*member;
    });
    if (!same) Put("state", [&] { PutFields(node); });
  }

  void PutMembers(const Node& node, bool applied = false) {
    PutType("v1", "Node");
    Put("metadata", [&] {
      PutMetadata(node);
      PutIfSet("resourceVersion", node.resource_version);
      PutUnless(absl::InfinitePast(), "creationTimestamp", node.created);
    });
    Put("spec", [&] {
      PutIfSet("providerID", node.provider_id);
      PutIfSet("taints", node.taints);
      PutIfSet("unschedulable", node.cordoned);
    });
    Put("status", [&] {
      Put("allocatable", [&] {
        PutMembers(node.allocatable);
        for (const auto& [name, count] : node.extended_resources)
          Put(name, absl::StrCat(count));
      });
      PutIfSet("capacity", node.capacity);
      PutReadyCondition(node.ready, node.ready_changed);
      Put("nodeInfo", [&] {
        PutIfSet("bootID", node.boot_id);
        if (!node.version.empty()) Put("kubeletVersion", "v" + node.version);
      });
    });
    Put(kExtensionKey, [&] { PutExtension(node, applied); });
  }

  void PutMembers(const Pod& pod) {
    PutType("v1", "Pod");
    Put("metadata", [&] {
      PutOwnedMetadata(pod);
      PutUnless(absl::InfinitePast(), "creationTimestamp", pod.created);
      if (pod.terminating) Put("deletionTimestamp", absl::UnixEpoch());
    });
    Put("spec", [&] {
      PutIfSet("nodeName", pod.node);
      if (!pod.gang.empty())
        Put("schedulingGroup", [&] { Put("podGroupName", pod.gang); });
      Resources requests = pod.requests;
      requests.pods = 0;
      Put("containers", std::array{[&] {
            Put("resources", [&] { Put("requests", requests); });
          }});
      if (pod.placement) PutMembers(*pod.placement);
      Put("terminationGracePeriodSeconds", pod.grace_period);
    });
    Put("status", [&] {
      Put("phase", pod.phase);
      PutReadyCondition(pod.ready, absl::InfinitePast());
    });
    Put(kExtensionKey, [&] { PutFields(pod); });
  }

  void PutMembers(const Controller& controller) {
    PutType(controller.api_version, controller.kind);
    Put("metadata", [&] { PutOwnedMetadata(controller); });
    Put("spec", [&] { PutIfSet("replicas", controller.replicas); });
    Put(kExtensionKey, [&] { PutFields(controller); });
  }

  void PutMembers(const Pdb& pdb) {
    PutType("policy/v1", "PodDisruptionBudget");
    Put("metadata", [&] {
      Put("name", pdb.name);
      Put("namespace", pdb.ns);
      Put("generation", 1);
    });
    Put("spec", [&] {
      if (pdb.selector)
        Put("selector", [&] { Put("matchExpressions", pdb.selector); });
      PutIfSet("minAvailable", pdb.min_available);
      PutIfSet("maxUnavailable", pdb.max_unavailable);
      PutIfSet("unhealthyPodEvictionPolicy", pdb.unhealthy_policy);
    });
    if (!pdb.status) return;
    Put("status", [&] {
      Put("observedGeneration", 1);
      ForEachField<Pdb::Status>(
          [&](const char* key, auto member) { Put(key, *pdb.status.*member); });
      if (!pdb.status->sync_failed) return;
      Put("conditions", std::array{[&] {
            Put("type", "DisruptionAllowed");
            Put("reason", "SyncFailed");
          }});
    });
  }

  std::string json_;
};

}  // namespace

std::string WriteSnapshot(const Fleet& fleet) {
  SnapshotWriter writer;
  const auto add_all = [&writer](const auto& objects) {
    for (const auto* object : objects) writer.Add(*object);
  };
  if (fleet.facts() != ClusterFacts()) writer.Add(fleet.facts());
  add_all(fleet.clusters());
  add_all(fleet.pools());
  add_all(fleet.reservations());
  const std::vector<NodeId> nodes = fleet.SortedByName(fleet.nodes());
  for (const NodeId id : nodes) writer.Add(fleet.node(id), /*applied=*/true);
  for (const NodeId id : nodes) {
    if (const Instance* instance = fleet.FindInstance(fleet.node(id).name))
      writer.Add(*instance);
  }
  std::vector<const Pod*> pods;
  for (const PodId id : fleet.pods()) pods.push_back(&fleet.pod(id));
  std::ranges::sort(
      pods, {}, [](const Pod* pod) { return std::tie(pod->ns, pod->name); });
  add_all(pods);
  add_all(fleet.controllers());
  add_all(fleet.pdbs());
  add_all(fleet.volumes());
  add_all(fleet.resource_slices());
  add_all(fleet.events());
  return std::move(writer).Finish();
}

std::string WriteChanges(absl::Span<const Change> changes) {
  SnapshotWriter writer;
  for (const Change& change : changes) {
    std::visit([&writer](const auto& object) { writer.Add(object); }, change);
  }
  return std::move(writer).Finish();
}

}  // namespace hostwave
