#include "diagnose/exports.h"

#include <algorithm>
#include <optional>
#include <sstream>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/file.h"
#include "base/json_scanner.h"
#include "base/status.h"
#include "base/times.h"
#include "base/yaml.h"
#include "diagnose/clues.h"
#include "diagnose/queries.h"
#include "hostwave/diagnose.h"
#include "model/gke_labels.h"
#include "nlohmann/json.hpp"

namespace hostwave {
namespace {

using Json = nlohmann::json;
using v1::Clue;
using Source = v1::EvidenceSource;

constexpr size_t kMaxExportBytes = size_t{256} << 20;

// The suffix of `text` after the last `separator`.
absl::string_view GetSuffix(absl::string_view text, char separator) {
  return text.substr(text.rfind(separator) + 1);
}

// Returns nullopt if the notice does not identify the maintenance stage.
std::optional<Clue> ParseNotice(const Json& payload, absl::Time time) {
  const absl::string_view message = GetTextAt(payload, {"status", "message"});
  const auto first_sentence = message.substr(0, message.find('.'));
  const auto mentions = [&](absl::string_view word) {
    return absl::StrContains(first_sentence, word);
  };
  const absl::string_view stage =
      GetTextAt(payload, {"metadata", "maintenanceStatus"});
  const auto make_clue = [time](Clue::Cause cause, absl::string_view text) {
    return MakeEventClue(Source::AUDIT_LOG, cause, text, time);
  };
  if (mentions("completed") || mentions("cancel") || stage == "CLEAR")
    return make_clue(Clue::NONE, "maintenance window closed");
  if (mentions("started") || stage == "ONGOING")
    return make_clue(Clue::HOST_MAINTENANCE, "maintenance window opened");
  if (!mentions("scheduled") && stage != "PENDING") return std::nullopt;
  const std::string start(GetTextAt(payload, {"metadata", "windowStartTime"}));
  return make_clue(Clue::NONE, "maintenance announced" +
                                   (start.empty() ? "" : " for " + start));
}

bool IsNotice(const Json& payload) {
  return absl::EndsWith(GetTextAt(payload, {"methodName"}),
                        ".upcomingMaintenance");
}

// Ignores the method's prefix, on which Google's documentation is inconsistent.
std::optional<Clue> ParseSystemEvent(const Json& payload, absl::Time time) {
  struct Method {
    absl::string_view name;
    Clue::Cause cause;
    absl::string_view text;
  };
  static constexpr Method kMethods[] = {
      {"terminateOnHostMaintenance", Clue::HOST_MAINTENANCE,
       "stopped for host maintenance"},
      {"hostError", Clue::HOST_ERROR, "host error"},
      {"preempted", Clue::PREEMPTION, "preempted"},
      {"recreateInstance", Clue::AUTO_REPAIR, "VM re-created as a repair"},
      {"guestTerminate", Clue::OTHER, "shut down from inside the VM"},
      {"migrateOnHostMaintenance", Clue::NONE, "migrated live, with no stop"},
      {"automaticRestart", Clue::NONE, "restarted by Compute Engine"},
  };
  const absl::string_view name =
      GetSuffix(GetTextAt(payload, {"methodName"}), '.');
  if (IsNotice(payload)) return ParseNotice(payload, time);
  for (const Method& method : kMethods) {
    if (absl::EqualsIgnoreCase(method.name, name))
      return MakeEventClue(Source::AUDIT_LOG, method.cause, method.text, time);
  }
  return std::nullopt;
}

// Parses a node Event, or a log line of GKE's maintenance handler.
std::optional<Clue> ParseNodeLogEntry(const Json& entry, absl::Time time) {
  std::optional<Clue> clue = ParseNodeEvent(
      Source::GKE_LOG, GetTextAt(entry, {"jsonPayload", "reason"}), time);
  const std::string message =
      absl::StrCat(GetTextAt(entry, {"textPayload"}),
                   GetTextAt(entry, {"jsonPayload", "message"}));
  const bool is_handler_line =
      absl::StrContains(message, "Handling maintenance event with state") &&
      absl::StrContains(message, "TERMINATE");
  const bool is_label_line =
      absl::StrContains(message, gke_labels::kActiveMaintenance) &&
      absl::StrContains(message, "ONGOING");
  if (!clue && (is_handler_line || is_label_line)) {
    clue = MakeEventClue(Source::GKE_LOG, Clue::HOST_MAINTENANCE,
                         "GKE began to handle a maintenance", time);
  }
  if (!clue) return std::nullopt;
  for (const absl::string_view node :
       {GetTextAt(entry, {"labels", "compute.googleapis.com/resource_name"}),
        GetTextAt(entry, {"resource", "labels", "node_name"})}) {
    if (!node.empty()) clue->set_node(std::string(node));
  }
  clue->set_cluster(
      std::string(GetTextAt(entry, {"resource", "labels", "cluster_name"})));
  return clue;
}

Clue::Cause GetInterruptionCause(absl::string_view type,
                                 absl::string_view reason) {
  if (reason == "HW/SW Maintenance") return Clue::HOST_MAINTENANCE;
  if (reason == "Migrate on HW/SW Maintenance") return Clue::NONE;
  if (reason == "HostError") return Clue::HOST_ERROR;
  if (reason == "AutoRepair") return Clue::AUTO_REPAIR;
  return type == "PreemptionEvent" ? Clue::PREEMPTION : Clue::OTHER;
}

// Extends the interval that `source` covers to include `time`.
void ExtendInterval(Source& source, absl::Time time) {
  if (!source.has_from() || time < FromProto(source.from()))
    *source.mutable_from() = ToProto(time);
  if (!source.has_to() || time > FromProto(source.to()))
    *source.mutable_to() = ToProto(time);
}

absl::Status AddSample(const Json& labels, const Json& sample,
                       v1::Evidence& evidence) {
  double count = 0;
  if (!sample.is_array() || sample.size() != 2 || !sample[0].is_number() ||
      !absl::SimpleAtod(GetTextAt(sample[1], {}), &count)) {
    return Invalid("a sample is not [time, \"count\"]");
  }
  const absl::Time time =
      absl::UnixEpoch() + absl::Seconds(sample[0].get<double>());
  ExtendInterval(*evidence.mutable_sources(0), time);
  if (!(count > 0)) return absl::OkStatus();

  const absl::string_view type = GetTextAt(labels, {"interruption_type"});
  const absl::string_view reason = GetTextAt(labels, {"interruption_reason"});
  Clue& clue = *evidence.add_clues() = MakeClue(
      Source::METRICS, GetInterruptionCause(type, reason),
      absl::StrCat("interrupted: ", type, type.empty() ? "" : ", ", reason),
      time);
  clue.set_cluster(std::string(GetTextAt(labels, {"cluster_name"})));
  clue.set_pool(std::string(GetTextAt(labels, {"node_pool_name"})));
  clue.set_node(std::string(GetTextAt(labels, {"node_name"})));
  return absl::OkStatus();
}

// Concatenated JSON values, as a log sink writes them, are not valid YAML.
absl::StatusOr<std::vector<Json>> ParseDocuments(absl::string_view text) {
  std::string json(absl::StripLeadingAsciiWhitespace(
      absl::StripPrefix(text, "\xEF\xBB\xBF")));
  if (!StartsAsJson(json)) {
    HOSTWAVE_ASSIGN_OR_RETURN(const std::vector<std::string> documents,
                              YamlDocumentsToJson(text));
    json = absl::StrJoin(documents, "\n");
  }
  // The parser needs far more memory per nesting level than the input's 1 byte.
  for (JsonScanner scanner; scanner.Next(json);) {
    if (scanner.depth > kMaxNestingDepth)
      return Invalid("it nests deeper than ", kMaxNestingDepth, " levels");
  }
  std::vector<Json> documents;
  std::istringstream stream(std::move(json));
  try {
    while (!(stream >> std::ws).eof()) stream >> documents.emplace_back();
  } catch (const Json::exception& error) {
    const absl::string_view what = error.what();
    return Invalid("document ", documents.size(), ": ",
                   absl::CHexEscape(what.substr(what.find(' ') + 1, 200)));
  }
  if (documents.empty()) {
    return Invalid(
        "it is empty; an export with no entries is [], as gcloud's "
        "--format=json prints it");
  }
  return documents;
}

absl::StatusOr<v1::Evidence> ReadDocuments(const std::vector<Json>& documents) {
  v1::Evidence evidence;
  std::optional<LogReader> logs;
  bool has_next_page = false;
  int entry_count = 0;
  const auto add_entry = [&](const Json& entry) {
    return AddContext(absl::StrCat("entry ", ++entry_count), logs->Add(entry));
  };
  for (const Json& document : documents) {
    if (GetValueAt(document, {"status"}).is_string()) {
      HOSTWAVE_ASSIGN_OR_RETURN(const v1::Evidence metrics,
                                ParseQueryResult(document));
      evidence.MergeFrom(metrics);
      continue;
    }
    if (GetValueAt(document, {"error"}).is_object()) {
      evidence.add_sources()->set_error(
          absl::StrCat("it is an error response: ",
                       GetTextAt(document, {"error", "message"})));
      continue;
    }
    if (!logs) logs.emplace();
    has_next_page = !GetTextAt(document, {"nextPageToken"}).empty();
    const Json& entries =
        document.is_array() ? document : GetValueAt(document, {"entries"});
    if (entries.is_array()) {
      for (const Json& entry : entries)
        HOSTWAVE_RETURN_IF_ERROR(add_entry(entry));
    } else if (!has_next_page && document != Json::object()) {
      HOSTWAVE_RETURN_IF_ERROR(add_entry(document));
    }
  }
  if (!logs) return evidence;
  v1::Evidence parsed = logs->Finish();
  for (Source& source : *parsed.mutable_sources()) {
    if (has_next_page) source.set_error("it lacks its later pages");
  }
  evidence.MergeFrom(parsed);
  return evidence;
}

}  // namespace

const Json& GetValueAt(const Json& value,
                       std::initializer_list<const char*> path) {
  static const Json* const kNull = new Json;
  const Json* current = &value;
  for (const char* key : path) {
    const auto found = current->find(key);
    if (found == current->end()) return *kNull;
    current = &*found;
  }
  return *current;
}

absl::string_view GetTextAt(const Json& value,
                            std::initializer_list<const char*> path) {
  const auto* text = GetValueAt(value, path).get_ptr<const std::string*>();
  return text ? absl::string_view(*text) : absl::string_view();
}

absl::Status LogReader::Add(const Json& entry) {
  const absl::string_view timestamp = GetTextAt(entry, {"timestamp"});
  if (timestamp.empty()) {
    return Invalid(
        "it has no timestamp, so it is neither a log entry nor the reply to a "
        "PromQL query");
  }
  HOSTWAVE_ASSIGN_OR_RETURN(const absl::Time time,
                            AddContext("timestamp", ParseTimestamp(timestamp)));
  const Json& payload = GetValueAt(entry, {"protoPayload"});
  const absl::string_view type = GetTextAt(entry, {"resource", "type"});
  const absl::string_view resource = GetTextAt(payload, {"resourceName"});
  const bool is_system_event =
      absl::EndsWith(GetTextAt(entry, {"logName"}), "system_event");
  // Skipping a malformed audit entry could rule out the event that it records.
  const bool is_audit_entry =
      is_system_event ||
      (type == "gce_instance" && !entry.contains("textPayload") &&
       !entry.contains("jsonPayload"));
  if (is_audit_entry &&
      (resource.empty() || GetTextAt(payload, {"methodName"}).empty())) {
    return Invalid(
        "it is of the audit log, and lacks protoPayload.methodName or "
        "protoPayload.resourceName; export complete entries, with gcloud "
        "logging "
        "read");
  }
  std::optional<Clue> clue;
  if (absl::StrContains(resource, "/instances/")) {
    clue = ParseSystemEvent(payload, time);
    if (!clue && IsNotice(payload))
      audit_log_.set_error("a maintenance notice does not identify its stage");
    if (clue) clue->set_node(std::string(GetSuffix(resource, '/')));
    if (clue || is_system_event) ExtendInterval(audit_log_, time);
  } else if (type == "gke_nodepool" || type == "gke_cluster") {
    AddOperation(entry, time);
    ExtendInterval(gke_log_, time);
  } else {
    clue = ParseNodeLogEntry(entry, time);
    if (clue || type == "k8s_node") ExtendInterval(gke_log_, time);
  }
  if (clue) *evidence_.add_clues() = *std::move(clue);
  return absl::OkStatus();
}

// An operation has a start and an end entry; the latter may lack operationType.
void LogReader::AddOperation(const Json& entry, absl::Time time) {
  const absl::string_view id = GetTextAt(entry, {"operation", "id"});
  Operation& operation =
      operations_[id.empty() ? absl::StrCat(operations_.size())
                             : std::string(id)];
  if (GetValueAt(entry, {"operation", "last"}) == true) {
    operation.end = time;
  } else {
    operation.start = std::min(operation.start, time);
  }
  for (const char* part : {"metadata", "response"}) {
    const absl::string_view type =
        GetTextAt(entry, {"protoPayload", part, "operationType"});
    const bool is_repair = type == "AUTO_REPAIR_NODES";
    if (!is_repair && !absl::EndsWith(type, "UPGRADE_NODES")) continue;
    Clue& clue = operation.clue = MakeClue(
        Source::GKE_LOG, is_repair ? Clue::AUTO_REPAIR : Clue::UPGRADE,
        is_repair ? "GKE repaired a node" : "GKE upgraded nodes", time);
    const Json& labels = GetValueAt(entry, {"resource", "labels"});
    clue.set_cluster(std::string(GetTextAt(labels, {"cluster_name"})));
    clue.set_pool(std::string(GetTextAt(labels, {"nodepool_name"})));
  }
}

v1::Evidence LogReader::Finish() {
  for (auto& [id, operation] : operations_) {
    Clue& clue = operation.clue;
    if (clue.cause() == Clue::NONE) continue;
    const absl::Duration max_duration =
        clue.cause() == Clue::UPGRADE ? kMaxUpgradeDuration : kTimeToStop;
    if (operation.start == absl::InfiniteFuture())
      operation.start = operation.end - max_duration;
    if (operation.end == absl::InfinitePast())
      operation.end = operation.start + max_duration;
    *clue.mutable_time() = ToProto(operation.start);
    *clue.mutable_until() = ToProto(operation.end);
    *evidence_.add_clues() = std::move(clue);
  }
  audit_log_.set_kind(Source::AUDIT_LOG);
  gke_log_.set_kind(Source::GKE_LOG);
  *evidence_.add_sources() = audit_log_;
  *evidence_.add_sources() = gke_log_;
  return std::move(evidence_);
}

absl::StatusOr<v1::Evidence> ParseQueryResult(const Json& reply) {
  v1::Evidence evidence;
  Source& source = *evidence.add_sources();
  source.set_kind(Source::METRICS);
  if (GetTextAt(reply, {"status"}) != "success") {
    source.set_error(
        absl::StrCat("the query failed: ", GetTextAt(reply, {"error"})));
    return evidence;
  }
  const Json& results = GetValueAt(reply, {"data", "result"});
  if (!results.is_array()) return Invalid("data.result is not a list");
  for (const Json& series : results) {
    const Json& labels = GetValueAt(series, {"metric"});
    if (GetTextAt(labels, {"interruption_reason"}).empty()) {
      return Invalid(
          "a series has no label interruption_reason: query an interruption "
          "count, and keep that label");
    }
    if (const Json& samples = GetValueAt(series, {"values"});
        samples.is_array()) {
      for (const Json& sample : samples) {
        HOSTWAVE_RETURN_IF_ERROR(AddSample(labels, sample, evidence));
      }
      continue;
    }
    HOSTWAVE_RETURN_IF_ERROR(
        AddSample(labels, GetValueAt(series, {"value"}), evidence));
    if (evidence.clues().empty()) continue;
    source.set_error(
        "an instant query does not say when each interruption was");
  }
  if (const Json& warnings = GetValueAt(reply, {"warnings"});
      warnings.is_array() && !warnings.empty()) {
    source.set_error(
        absl::StrCat("it may be partial: ", GetTextAt(warnings[0], {})));
  }
  return evidence;
}

absl::StatusOr<v1::Evidence> ParseEvidence(absl::string_view text,
                                           absl::string_view source) {
  if (text.size() > kMaxExportBytes) {
    return Invalid(source, ": it is over 256 MiB; export a shorter time");
  }
  HOSTWAVE_ASSIGN_OR_RETURN(const std::vector<Json> documents,
                            AddContext(source, ParseDocuments(text)));
  HOSTWAVE_ASSIGN_OR_RETURN(v1::Evidence evidence,
                            AddContext(source, ReadDocuments(documents)));
  for (Source& parsed : *evidence.mutable_sources()) {
    parsed.set_name(std::string(source));
    parsed.set_exported(true);
  }
  return evidence;
}

absl::StatusOr<v1::Evidence> LoadEvidence(absl::Span<const std::string> paths) {
  v1::Evidence merged;
  for (const std::string& path : paths) {
    HOSTWAVE_ASSIGN_OR_RETURN(const std::string text,
                              ReadFile(path, kMaxExportBytes));
    HOSTWAVE_ASSIGN_OR_RETURN(const v1::Evidence evidence,
                              ParseEvidence(text, GetSourceName(path)));
    merged.MergeFrom(evidence);
  }
  return merged;
}

}  // namespace hostwave
