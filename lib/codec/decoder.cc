#include "codec/decoder.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "codec/fields.h"
#include "model/gke_labels.h"

namespace hostwave {
namespace {

// A placeholder API version for GKE's descriptions, which have none.
constexpr char kGkeApiVersion[] = "container.googleapis.com";

template <typename... Structs>
void ReadHostwaveObject(const Json& object, absl::string_view kind,
                        DecodeResult& out) {
  ((kind == kExtensionKind<Structs>
        ? out.changes.push_back(Read<Structs>(object))
        : void()),
   ...);
}

void ReadGoogleObject(const Json& object, absl::string_view kind,
                      DecodeResult& out) {
  if (kind == "Cluster") {
    out.changes.emplace_back(ReadCluster(object));
    for (const Json& described : object["nodePools"].GetItems()) {
      NodePool pool = ReadNodePool(described);
      pool.cluster = object["name"].GetString();
      out.changes.emplace_back(std::move(pool));
    }
  } else if (kind == "NodePool") {
    out.changes.emplace_back(ReadNodePool(object));
  } else if (kind == "compute#instance") {
    out.changes.emplace_back(ReadInstance(object));
  } else if (kind == "compute#reservation") {
    out.reservation_parts.push_back(ReadReservation(object));
  } else if (kind == "compute#reservationSubBlock") {
    out.reservation_parts.push_back(ReadSubBlock(object));
  }
}

// Infers a missing `kind` from the fields of `object`; empty if unknown.
ObjectType InferType(const Json& object) {
  if (object["metadata"]["name"]) {
    if (object["spec"]["containers"]) return {"v1", "Pod"};
    if (object["spec"]["providerID"] || object["status"]["nodeInfo"])
      return {"v1", "Node"};
  } else if (object["name"]) {
    if (object["currentMasterVersion"] || object["nodePools"])
      return {kGkeApiVersion, "Cluster"};
    if (object["config"] || object["upgradeSettings"])
      return {kGkeApiVersion, "NodePool"};
    if (object["specificReservation"]) return {"", "compute#reservation"};
    if (object["lastStartTimestamp"] || object["resourceStatus"])
      return {"", "compute#instance"};
  }
  return {};
}

bool HasName(const Change& change) {
  return std::visit(
      [](const auto& object) {
        if constexpr (requires { object.name; }) return !object.name.empty();
        return true;
      },
      change);
}

// Rejects a mistyped kind, since skipping it as unknown could ignore a PDB.
void CheckKindSpelling(const Json& object, absl::string_view kind) {
  const auto is_kind_char = [](char c) {
    return absl::ascii_isalnum(c) || c == '-' || c == '#';
  };
  if (!std::ranges::all_of(kind, is_kind_char))
    object["kind"].SetTypeError("one word, such as Node");
  for (const absl::string_view known : {"Node", "Pod", "PodDisruptionBudget"}) {
    if (kind != known && absl::EqualsIgnoreCase(kind, known)) {
      object.SetError(absl::StrCat("the kind must be spelt ", known));
    }
  }
}

// "Pod serving/llama-0"
std::string DescribeObject(const Json& object, absl::string_view kind) {
  const Json metadata = object["metadata"];
  const absl::string_view ns = metadata["namespace"].GetText();
  const absl::string_view name = metadata["name"].Or(object["name"]).GetText();
  if (name.empty()) return std::string(kind);
  return absl::StrCat(kind, " ", ns, ns.empty() ? "" : "/", name);
}

// Maps an object to the change for its DELETED watch event.
struct DeletionVisitor {
  Change operator()(const Node& node) { return Removal{"Node", "", node.name}; }
  Change operator()(const Pod& pod) { return Removal{"Pod", pod.ns, pod.name}; }
  Change operator()(const Controller& owner) {
    return Removal{owner.kind, owner.ns, owner.name};
  }
  Change operator()(const Pdb& pdb) {
    return Removal{"PodDisruptionBudget", pdb.ns, pdb.name};
  }
  Change operator()(const Volume& volume) {
    return Removal{"PersistentVolume", "", volume.name};
  }
  Change operator()(const ResourceSlice& slice) {
    return Removal{"ResourceSlice", "", slice.name};
  }
  Change operator()(const Event& event) {
    return Removal{"Event", event.ns, event.name};
  }
  Change operator()(const ClusterFacts& metadata) {
    return metadata.graceful_termination
               ? ClusterFacts{.graceful_termination = false}
               : metadata;
  }
  Change operator()(const auto& other) { return other; }
};

}  // namespace

absl::Status Decoder::Decode(const Json& value, const ObjectType& type,
                             DecodeResult& out) {
  if (value.is_array()) return DecodeAll(value, type, out);
  if (!value.is_object()) {
    return Invalid(
        "expected an object, as `kubectl get -o json` or `-o yaml` prints it");
  }
  const absl::string_view kind = value["kind"].GetText(type.kind);
  if (absl::EndsWith(kind, "List") || value["items"].is_array())
    return DecodeList(value, out);
  if (kind.empty()) return DecodeWithoutKind(value, out);
  if (kind == "Status" && value["status"].GetText() == "Failure") {
    return Invalid("it is an error from Kubernetes: ",
                   value["message"].GetText());
  }
  if (kind == "Table" && value["rows"]) {
    return Invalid(
        "it is a table; request complete objects with `kubectl get -o json`");
  }
  return DecodeObject(value, value["apiVersion"].GetText(type.api_version),
                      kind, out);
}

absl::StatusOr<ObjectType> Decoder::ReadItemType(const Json& list) {
  const int format =
      list[kExtensionKey]["formatVersion"].GetInt(kSnapshotFormat);
  absl::string_view kind = list["kind"].GetText();
  const std::string api_version = list["apiVersion"].GetString();
  HOSTWAVE_RETURN_IF_ERROR(parser_.TakeError(list));
  if (format > kSnapshotFormat) {
    return Invalid("it is a snapshot of format version ", format,
                   ", and this hostwave reads up to ", kSnapshotFormat,
                   ": upgrade hostwave");
  }
  // Compute Engine has an instanceList, but a reservationSubBlock with items.
  if (!absl::ConsumeSuffix(&kind, "AggregatedList"))
    absl::ConsumeSuffix(&kind, "List");
  return kind.empty() ? ObjectType()
                      : ObjectType{api_version, std::string(kind)};
}

absl::Status Decoder::DecodeAll(const Json& items, const ObjectType& type,
                                DecodeResult& out) {
  for (const Json& item : items.GetItems())
    HOSTWAVE_RETURN_IF_ERROR(Decode(item, type, out));
  return absl::OkStatus();
}

absl::Status Decoder::DecodeList(const Json& list, DecodeResult& out) {
  HOSTWAVE_ASSIGN_OR_RETURN(const ObjectType type, ReadItemType(list));
  // kubectl prints `kind` after `items`, and truncated YAML is still valid.
  if (list["apiVersion"] && !list["kind"]) {
    return Invalid("the list has no kind, so the file may be truncated");
  }
  if (list["kind"] && list["apiVersion"] &&
      type.kind == list["kind"].GetText()) {
    return Invalid("\"", type.kind,
                   "\" is not a kind of list, so the file may be truncated");
  }
  out.partial |=
      !list["metadata"]["continue"].Or(list["nextPageToken"]).GetText().empty();
  const Json items = list["items"];
  if (items.is_object() && absl::StartsWith(type.kind, "compute#")) {
    // An aggregated list: {"zones/ZONE": {"instances": [...]}, ...}
    for (const Json& zone : items.GetMembers()) {
      HOSTWAVE_RETURN_IF_ERROR(
          DecodeAll(zone["instances"].Or(zone["reservations"]), type, out));
    }
  } else {
    HOSTWAVE_RETURN_IF_ERROR(DecodeAll(items, type, out));
  }
  return parser_.TakeError(list);
}

absl::Status Decoder::DecodeWatchEvent(const Json& event, DecodeResult& out) {
  const absl::string_view type = event["type"].GetText();
  if (type == "BOOKMARK") return absl::OkStatus();
  const size_t first = out.changes.size();
  HOSTWAVE_RETURN_IF_ERROR(Decode(event["object"], {}, out));
  for (size_t i = first; type == "DELETED" && i < out.changes.size(); ++i) {
    out.changes[i] = std::visit(DeletionVisitor(), out.changes[i]);
  }
  return absl::OkStatus();
}

absl::Status Decoder::DecodeWithoutKind(const Json& object, DecodeResult& out) {
  if (object["type"] && object["object"]) return DecodeWatchEvent(object, out);
  if (object["formatVersion"] || object["waves"]) {
    return Invalid("it is a plan, where a dump of the cluster is expected");
  }
  if (const Json error = object["error"]; error.is_object()) {
    return Invalid("it is an error from Google: ", error["message"].GetText());
  }
  const ObjectType type = InferType(object);
  HOSTWAVE_RETURN_IF_ERROR(parser_.TakeError(object));
  if (!type.kind.empty())
    return DecodeObject(object, type.api_version, type.kind, out);

  // Google's response envelopes, which are {} for an empty result.
  const Json clusters = object["clusters"];
  const Json pools = object["nodePools"];
  if (clusters.is_array())
    return DecodeAll(clusters, {kGkeApiVersion, "Cluster"}, out);
  if (pools.is_array())
    return DecodeAll(pools, {kGkeApiVersion, "NodePool"}, out);
  if (const Json resource = object["resource"]; resource.is_object())
    return Decode(resource, {}, out);
  if (object.GetMembers().empty()) return absl::OkStatus();
  return Invalid(
      DescribeObject(object, "the object"),
      " has no kind; expected what `kubectl get -o json` or `-o yaml` prints");
}

absl::Status Decoder::DecodeObject(const Json& object,
                                   absl::string_view api_version,
                                   absl::string_view kind, DecodeResult& out) {
  const size_t first = out.changes.size();
  if (api_version == kExtensionApiVersion) {
    ReadHostwaveObject<Volume, Event, Cluster, NodePool, Reservation, Instance,
                       ResourceSlice, ClusterFacts, Removal>(object, kind, out);
  } else if (api_version == kGkeApiVersion ||
             absl::StartsWith(kind, "compute#")) {
    ReadGoogleObject(object, kind, out);
  } else {
    ReadKubernetes(object, api_version, kind, out);
  }
  if (!std::all_of(out.changes.begin() + first, out.changes.end(), HasName)) {
    object.SetError("it has no name");
  }
  if (out.changes.size() > first && object["metadata"]["resource_version"]) {
    object.SetError(
        "its keys are in snake_case, as a Python client's to_dict() leaves "
        "them; use `kubectl get -o json`");
  }
  const absl::Status status = parser_.TakeError(object);
  if (status.ok()) return status;
  out.changes.resize(first);
  pods_ = {};  // A cached invalid part would hide the next pod's error.
  return AddContext(DescribeObject(object, kind), status);
}

void Decoder::ReadKubernetes(const Json& object, absl::string_view api_version,
                             absl::string_view kind, DecodeResult& out) {
  // Other API groups have kinds named Node and Event too.
  const bool core = api_version == "v1" || api_version.empty();
  const auto metadata_is = [&](const char* key, absl::string_view text) {
    return object["metadata"][key].GetText() == text;
  };
  if (core && kind == "Pod") {
    out.changes.emplace_back(pods_.Read(object));
  } else if (core && kind == "Node") {
    out.changes.emplace_back(ReadNode(object));
  } else if (kind == "PodDisruptionBudget") {
    out.changes.emplace_back(ReadPdb(object, api_version));
  } else if (core && kind == "PersistentVolume") {
    out.changes.push_back(ReadVolume(object));
  } else if (kind == "ResourceSlice") {
    out.changes.emplace_back(ReadResourceSlice(object));
  } else if (kind == "Event" &&
             (core || absl::StartsWith(api_version, "events.k8s.io/"))) {
    out.changes.emplace_back(ReadEvent(object));
  } else if (core && kind == "Namespace" &&
             metadata_is("name", "kube-system")) {
    out.changes.emplace_back(ClusterFacts{
        .uid = Read<std::optional<std::string>>(object["metadata"]["uid"])});
  } else if (core && kind == "ConfigMap" &&
             metadata_is("namespace", "kube-system") &&
             metadata_is("name", gke_labels::kDisruptionConfigMap)) {
    out.changes.emplace_back(ReadDisruptionConfig(object));
  } else if (IsControllerKind(kind) || object[kExtensionKey]) {
    out.changes.emplace_back(ReadController(object, api_version, kind));
  } else {
    CheckKindSpelling(object, kind);
  }
}

}  // namespace hostwave
