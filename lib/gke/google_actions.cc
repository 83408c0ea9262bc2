#include "gke/google_actions.h"

#include <openssl/sha.h>

#include <string>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/text.h"

namespace hostwave {
namespace {

using Result = absl::StatusOr<v1::ActionResult>;
using enum GoogleService;

// A UUID that is the same for every attempt at `action`.
std::string MakeRequestId(const v1::Action& action, absl::string_view path) {
  const std::string seed =
      absl::StrCat(action.run(), "\n", action.id(), "\n", path);
  unsigned char digest[SHA256_DIGEST_LENGTH];
  SHA256(reinterpret_cast<const unsigned char*>(seed.data()), seed.size(),
         digest);
  const std::string hex =
      absl::BytesToHexString({reinterpret_cast<const char*>(digest), 16});
  return absl::StrCat(hex.substr(0, 8), "-", hex.substr(8, 4), "-4",
                      hex.substr(13, 3), "-8", hex.substr(17, 3), "-",
                      hex.substr(20));
}

// Starts maintenance of `reservation`, or of the sub-block that `action` names.
Result PerformMaintenance(const v1::Action& action,
                          const v1::ReservationRef& reservation,
                          const GkeContext& gke) {
  const std::string& project = reservation.project().empty()
                                   ? gke.cluster.project
                                   : reservation.project();
  std::string path =
      GetReservationPath(project, reservation.zone(), reservation.name());
  std::string body;
  if (action.has_start_maintenance()) {
    const v1::StartMaintenance& start = action.start_maintenance();
    path = GetSubBlocksPath(path, start.block()) + "/" +
           UrlEscape(start.sub_block());
    HOSTWAVE_ASSIGN_OR_RETURN(const json reply, gke.api.Read(kCompute, path));
    const json& sub_block = GetField(reply, "resource");
    if (!sub_block.is_object())
      return Invalid("the response contains no sub-block");
    // The call stops every VM of the sub-block, so check the current count.
    if (const int in_use = GetInt(sub_block, "inUseCount");
        in_use > start.nodes_size()) {
      return Invalid("it runs ", FormatCount(in_use, "VM"), ", of which only ",
                     start.nodes_size(), " are nodes that were drained");
    }
  } else {
    body = R"({"maintenanceScope":"UNUSED_CAPACITY"})";
  }
  path += "/performMaintenance?requestId=" + MakeRequestId(action, path);
  return ParseWriteReply(
      gke.api.Write(kCompute, "POST", path, body),
      GetZonePath(project, reservation.zone()).substr(1) + "/operations/");
}

// Empty unless the operation failed. The status DONE does not imply success.
std::string GetOperationError(const json& operation) {
  std::vector<std::string> messages;
  for (const json& error : GetField(operation, "error", "errors")) {
    messages.push_back(absl::StrCat(GetString(error, "code"), ": ",
                                    GetString(error, "message")));
  }
  for (const std::string& message :
       {absl::StrJoin(messages, "; "), GetString(operation, "error", "message"),
        GetString(operation, "httpErrorMessage")}) {
    if (!message.empty()) return message;
  }
  // Compute Engine's statusMessage is about progress, and GKE's about failure.
  const std::string message =
      operation.contains("kind") ? "" : GetString(operation, "statusMessage");
  if (!message.empty()) return message;
  const json& error = GetField(operation, "error");
  return error.empty() ? "" : Serialize(error);
}

// Cancels one of GKE's operations. OK also if it is ABORTING or has ended.
absl::Status CancelOperation(const std::string& name, const GkeContext& gke) {
  const std::string path = kGkeStable + gke.cluster.GetOperationPath(name);
  const absl::Status status =
      gke.api.Write(kContainer, "POST", path + ":cancel", "{}").status();
  if (status.ok()) return status;
  // GKE does not document its error for a late or repeated cancellation, so the
  // operation's status decides.
  const absl::StatusOr<json> operation = gke.api.Read(kContainer, path);
  if (absl::IsNotFound(operation.status())) return absl::OkStatus();
  if (!operation.ok() && absl::IsInvalidArgument(status))
    return operation.status();
  const std::string state = GetString(operation.value_or(json()), "status");
  return state == "DONE" || state == "ABORTING" ? absl::OkStatus() : status;
}

}  // namespace

v1::ActionResult MakeAccepted(const std::string& operation) {
  v1::ActionResult result;
  result.set_outcome(v1::ActionResult::ACCEPTED);
  result.set_operation(operation);
  return result;
}

Result ParseWriteReply(const absl::StatusOr<std::string>& reply,
                       absl::string_view scope) {
  HOSTWAVE_RETURN_IF_ERROR(reply.status());
  const std::string name =
      GetString(ParseObject(*reply).value_or(json()), "name");
  if (name.empty()) return absl::UnknownError("the reply names no operation");
  return MakeAccepted(absl::StrCat(scope, name));
}

absl::StatusOr<v1::Operation> ReadOperation(const std::string& name,
                                            const GkeContext& gke) {
  const absl::StatusOr<json> reply =
      name.starts_with("projects/")
          ? gke.api.Read(kCompute, "/" + name)
          : gke.api.Read(kContainer,
                         kGkeStable + gke.cluster.GetOperationPath(name));
  HOSTWAVE_RETURN_IF_ERROR(AddContext("operation " + name, reply.status()));
  v1::Operation operation;
  operation.set_name(name);
  if (GetString(*reply, "status") == "DONE") {
    operation.set_error(GetOperationError(*reply));
    operation.set_state(operation.error().empty() ? v1::Operation::SUCCEEDED
                                                  : v1::Operation::FAILED);
  }
  return operation;
}

Result ApplyGoogleAction(const v1::Action& action, const GkeContext& gke) {
  switch (action.kind_case()) {
    case v1::Action::kStartMaintenance: {
      const v1::StartMaintenance& start = action.start_maintenance();
      return AddContext("sub-block " + start.sub_block(),
                        PerformMaintenance(action, start.reservation(), gke));
    }
    case v1::Action::kMaintainUnusedHosts: {
      const v1::ReservationRef& reservation = action.maintain_unused_hosts();
      return AddContext("reservation " + reservation.name(),
                        PerformMaintenance(action, reservation, gke));
    }
    case v1::Action::kFollowOperation: {
      const std::string& name = action.follow_operation().name();
      HOSTWAVE_RETURN_IF_ERROR(ReadOperation(name, gke).status());
      return MakeAccepted(name);
    }
    case v1::Action::kCancelOperation:
      HOSTWAVE_RETURN_IF_ERROR(
          CancelOperation(action.cancel_operation().name(), gke));
      return MakeDone();
    default:
      return ApplyPoolAction(action, gke);
  }
}

}  // namespace hostwave
