#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "base/times.h"
#include "base/version.h"
#include "gke/google_actions.h"
#include "gke/pool_definition.h"
#include "model/hardware.h"

namespace hostwave {
namespace {

using Result = absl::StatusOr<v1::ActionResult>;
using enum GoogleService;

constexpr char kActAs[] = "iam.serviceAccounts.actAs";

// GKE omits the fields of upgradeSettings that have their default value.
json AddUpgradeDefaults(const json& configured) {
  json settings = {{"maxSurge", configured.empty() ? 1 : 0},
                   {"maxUnavailable", 0},
                   {"strategy", "SURGE"}};
  if (configured.is_object()) settings.update(configured);
  return settings;
}

absl::StatusOr<json> ParseDefinition(const std::string& definition,
                                     const std::string& pool) {
  absl::StatusOr<json> saved = ParseObject(definition);
  if (saved.ok() && GetString(*saved, "name") == pool) return saved;
  return Invalid("the action does not contain the definition of ", pool);
}

// Empty if it cannot be determined.
std::string FindServiceAccount(const json& pool, const GkeContext& gke) {
  std::string email = GetString(pool, "config", "serviceAccount");
  if (absl::StrContains(email, '@')) return email;
  // The pool has only "default", but its VMs have the email address.
  const auto pool_nodes = gke.nodes.NodesInPool(GetString(pool, "name"));
  if (pool_nodes.empty()) return "";
  const ProviderId vm =
      ParseProviderId(gke.nodes.node(pool_nodes[0]).provider_id);
  const std::string path = GetInstancePath(vm.project, vm.zone, vm.instance) +
                           "?fields=serviceAccounts";
  const json instance = gke.api.Read(kCompute, path).value_or(json());
  const json& accounts = GetField(instance, "serviceAccounts");
  return accounts.empty() ? "" : GetString(accounts.front(), "email");
}

// Fails if IAM denies the client kActAs on the pool's service account: the one
// permission that creating a pool needs and deleting it does not. Passes if the
// IAM call fails, since a project need not enable that API.
absl::Status CheckMayCreate(const json& pool, const GkeContext& gke) {
  const std::string service_account = FindServiceAccount(pool, gke);
  if (service_account.empty()) return absl::OkStatus();
  const absl::StatusOr<json> granted = gke.api.Read(
      kIam,
      absl::StrCat("/v1/projects/-/serviceAccounts/",
                   UrlEscape(service_account), ":testIamPermissions"),
      Serialize({{"permissions", json::array({kActAs})}}));
  if (!granted.ok() || !GetField(*granted, "permissions").empty()) {
    return absl::OkStatus();
  }
  return absl::PermissionDeniedError(
      absl::StrCat("creating it again needs the permission ", kActAs, " on ",
                   service_account, ", so it is not deleted"));
}

// The actions on one node pool.
class PoolActions {
 public:
  PoolActions(const GkeContext& gke, const std::string& name)
      : gke_(gke), name_(name), path_(gke.cluster.GetPoolPath(name)) {}

  Result Read() {
    HOSTWAVE_RETURN_IF_ERROR(LoadState());
    if (IsRunning("UPGRADE_NODES")) {
      v1::ActionResult busy =
          ToActionResult(absl::UnavailableError("GKE is still upgrading it"));
      busy.set_operation(GetString(*operation_, "name"));
      if (const auto start =
              ParseTimestamp(GetString(*operation_, "startTime"));
          start.ok()) {
        *busy.mutable_operation_start() = ToProto(*start);
      }
      return busy;
    }
    if (IsChanging()) return MakeBusyError();
    if (!pool_) return MakeAbsentError();
    const json settings =
        AddUpgradeDefaults(GetField(*pool_, "upgradeSettings"));
    v1::ActionResult result = MakeDone();
    result.set_definition(Serialize(*pool_));
    v1::SurgeSettings& surge = *result.mutable_surge();
    surge.set_max_surge(GetInt(settings, "maxSurge"));
    surge.set_max_unavailable(GetInt(settings, "maxUnavailable"));
    surge.set_original(Serialize(settings));
    return result;
  }

  Result SetSurge(const v1::SurgeSettings& surge) {
    json desired = {{"maxSurge", surge.max_surge()},
                    {"maxUnavailable", surge.max_unavailable()}};
    if (!surge.original().empty()) {
      HOSTWAVE_ASSIGN_OR_RETURN(
          desired,
          AddContext("the saved settings", ParseObject(surge.original())));
    }
    desired = AddUpgradeDefaults(desired);
    HOSTWAVE_RETURN_IF_ERROR(LoadIdlePool());
    if (AddUpgradeDefaults(GetField(*pool_, "upgradeSettings")) == desired)
      return MakeDone();
    return Update({{"upgradeSettings", desired}});
  }

  Result Upgrade(const std::string& version) {
    HOSTWAVE_RETURN_IF_ERROR(LoadIdlePool());
    // After a failure the pool can have the version while its nodes do not.
    if (HasVersion(GetString(*pool_, "version"), version) &&
        CountNodesAtVersion(version) ==
            std::ssize(gke_.nodes.NodesInPool(name_))) {
      return MakeDone();
    }
    return Update({{"nodeVersion", version}});
  }

  Result UpgradeNodes(const v1::UpgradeNodes& upgrade) {
    if (upgrade.nodes().empty()) return Invalid("the action names no nodes");
    HOSTWAVE_RETURN_IF_ERROR(LoadIdlePool());
    // An earlier request may have upgraded or replaced some of them.
    std::vector<std::string> old_nodes;
    for (const std::string& name : upgrade.nodes()) {
      const std::optional<NodeId> id = gke_.nodes.FindNode(name);
      if (id && !HasVersion(gke_.nodes.node(*id).version, upgrade.version())) {
        old_nodes.push_back(name);
      }
    }
    // With an empty list, GKE would upgrade the whole pool.
    if (old_nodes.empty()) return MakeDone();
    return Update({{"nodeVersion", upgrade.version()}, {"nodes", old_nodes}});
  }

  Result Delete(const std::string& definition) {
    HOSTWAVE_ASSIGN_OR_RETURN(const json saved,
                              ParseDefinition(definition, name_));
    HOSTWAVE_RETURN_IF_ERROR(LoadState());
    if (!pool_)
      return IsRunning("DELETE_NODE_POOL") ? AdoptOperation() : MakeDone();
    if (!IsSamePool(saved, *pool_)) {
      if (was_deleted_) return MakeDone();
      return Invalid("it is not the pool that was saved, so it is not deleted");
    }
    if (IsRunning("DELETE_NODE_POOL")) return AdoptOperation();
    if (IsChanging()) return MakeBusyError();
    const json diff =
        json::diff(GetPoolSettings(saved), GetPoolSettings(*pool_));
    if (!diff.empty()) {
      return Invalid("its ", GetString(diff[0], "path").substr(1),
                     " changed after it was saved, so it is not deleted");
    }
    HOSTWAVE_RETURN_IF_ERROR(CheckMayCreate(saved, gke_));
    return StartOperation("DELETE", kGkeStable + path_);
  }

  Result Create(const v1::CreatePool& create) {
    HOSTWAVE_ASSIGN_OR_RETURN(const json saved,
                              ParseDefinition(create.definition(), name_));
    HOSTWAVE_RETURN_IF_ERROR(LoadState());
    if (!pool_)
      return CreateCopy(saved, create.version(), create.nodes_per_zone());
    const std::string version = GetString(*pool_, "version");
    const bool has_version = HasVersion(version, create.version());
    if (has_version &&
        (IsRunning("CREATE_NODE_POOL") || IsRunning("SET_NODE_POOL_SIZE"))) {
      return AdoptOperation();
    }
    if (IsChanging()) return MakeBusyError();
    if (!has_version) {
      return Invalid("a pool of that name exists, at version ", version);
    }
    // A stock-out leaves a partial pool, whose status stays an error even after
    // it reaches its size. Deleting it would release the capacity that it has.
    const int64_t size =
        create.nodes_per_zone() *
        std::max<int64_t>(GetField(*pool_, "locations").size(), 1);
    if (!HasError() || CountNodesAtVersion(version) >= size) return MakeDone();
    return StartOperation("POST", kGkeStable + path_ + ":setSize",
                          Serialize({{"nodeCount", create.nodes_per_zone()}}));
  }

  Result CreateTrial(const v1::TrialPool& trial) {
    HOSTWAVE_ASSIGN_OR_RETURN(
        const json saved, ParseDefinition(trial.definition(), trial.pool()));
    HOSTWAVE_RETURN_IF_ERROR(LoadState());
    if (!pool_)
      return CreateCopy(MakeTrialPool(saved, name_), trial.version(), 0);
    if (!IsTrialOf(*pool_, trial.pool())) {
      return Invalid("it exists, and is not a trial copy of ", trial.pool());
    }
    if (IsRunning("CREATE_NODE_POOL")) return AdoptOperation();
    if (IsChanging()) return MakeBusyError();
    const std::string version = GetString(*pool_, "version");
    if (!HasError() && HasVersion(version, trial.version())) return MakeDone();
    return Invalid("an earlier request left it with status ",
                   GetString(*pool_, "status"), " at version ", version);
  }

  Result DeleteTrial(const v1::TrialPool& trial) {
    HOSTWAVE_RETURN_IF_ERROR(LoadState());
    if (pool_ && !IsTrialOf(*pool_, trial.pool())) return MakeDone();
    if (IsRunning("DELETE_NODE_POOL")) return AdoptOperation();
    if (IsChanging()) return MakeBusyError();
    if (!pool_) return MakeDone();
    if (!gke_.nodes.NodesInPool(name_).empty()) {
      return Invalid("it has nodes, so it is not deleted");
    }
    return StartOperation("DELETE", kGkeStable + path_);
  }

 private:
  // Reads operations first: if none is running, the pool read next is stable.
  absl::Status LoadState() {
    HOSTWAVE_ASSIGN_OR_RETURN(
        const json list,
        gke_.api.Read(kContainer, kGkeStable + gke_.cluster.GetLocationPath() +
                                      "/operations"));
    const std::string target =
        absl::StrCat("/clusters/", gke_.cluster.name, "/nodePools/", name_);
    for (const json& operation : GetField(list, "operations")) {
      if (!absl::EndsWith(GetString(operation, "targetLink"), target)) continue;
      if (GetString(operation, "status") != "DONE") {
        operation_ = operation;
      } else if (GetString(operation, "operationType") == "DELETE_NODE_POOL") {
        was_deleted_ = true;
      }
    }
    absl::StatusOr<json> pool = gke_.api.Read(kContainer, kGkeBeta + path_);
    if (absl::IsNotFound(pool.status())) return absl::OkStatus();
    HOSTWAVE_ASSIGN_OR_RETURN(pool_, std::move(pool));
    return absl::OkStatus();
  }

  // Fails unless the pool exists and no operation is running on it.
  absl::Status LoadIdlePool() {
    HOSTWAVE_RETURN_IF_ERROR(LoadState());
    if (operation_) return MakeBusyError();
    return pool_ ? absl::OkStatus() : MakeAbsentError();
  }

  bool IsChanging() const {
    const std::string status = pool_ ? GetString(*pool_, "status") : "";
    return operation_ || status == "STOPPING" || status == "PROVISIONING";
  }
  bool HasError() const {
    return absl::StrContains(GetString(*pool_, "status"), "ERROR");
  }
  bool IsRunning(absl::string_view type) const {
    return operation_ && GetString(*operation_, "operationType") == type;
  }
  // Only for an operation that has the action's effect whoever started it. That
  // excludes UPGRADE_NODES, which is the type of most updates to a pool.
  v1::ActionResult AdoptOperation() const {
    return MakeAccepted(GetString(*operation_, "name"));
  }
  static absl::Status MakeBusyError() {
    return absl::UnavailableError("a GKE operation on it is in progress");
  }
  static absl::Status MakeAbsentError() {
    return absl::NotFoundError("GKE has no such pool");
  }

  int64_t CountNodesAtVersion(const std::string& version) const {
    return std::ranges::count_if(gke_.nodes.NodesInPool(name_), [&](NodeId id) {
      return HasVersion(gke_.nodes.node(id).version, version);
    });
  }

  Result StartOperation(const std::string& method, const std::string& path,
                        const std::string& body = "") {
    return ParseWriteReply(gke_.api.Write(kContainer, method, path, body));
  }

  Result Update(const json& body) {
    return StartOperation("PUT", kGkeBeta + path_, Serialize(body));
  }

  Result CreateCopy(const json& saved, const std::string& version,
                    int nodes_per_zone) {
    if (operation_) return MakeBusyError();
    absl::Status first_error;
    for (const json& copy : MakePoolCopies(saved, version, nodes_per_zone)) {
      Result result = StartOperation(
          "POST", kGkeBeta + gke_.cluster.GetPath() + "/nodePools",
          Serialize({{"nodePool", copy}}));
      if (!absl::IsInvalidArgument(result.status())) return result;
      first_error.Update(result.status());
    }
    return first_error;
  }

  const GkeContext& gke_;
  const std::string& name_;
  const std::string path_;

  // Set by LoadState.
  std::optional<json> pool_;
  std::optional<json> operation_;  // An unfinished operation on the pool.
  bool was_deleted_ = false;
};

}  // namespace

Result ApplyPoolAction(const v1::Action& action, const GkeContext& gke) {
  const auto dispatch = [&](const std::string& name, auto method,
                            const auto&... arguments) -> Result {
    if (name.empty()) return Invalid("the action names no pool");
    PoolActions pool(gke, name);
    return AddContext("pool " + name, (pool.*method)(arguments...));
  };
  switch (action.kind_case()) {
    case v1::Action::kReadPool:
      return dispatch(action.read_pool().name(), &PoolActions::Read);
    case v1::Action::kSetSurge:
      return dispatch(action.set_surge().pool(), &PoolActions::SetSurge,
                      action.set_surge().settings());
    case v1::Action::kUpgradePool:
      return dispatch(action.upgrade_pool().pool(), &PoolActions::Upgrade,
                      action.upgrade_pool().version());
    case v1::Action::kDeletePool:
      return dispatch(action.delete_pool().pool(), &PoolActions::Delete,
                      action.delete_pool().definition());
    case v1::Action::kCreatePool:
      return dispatch(action.create_pool().pool(), &PoolActions::Create,
                      action.create_pool());
    case v1::Action::kUpgradeNodes:
      return dispatch(action.upgrade_nodes().pool(), &PoolActions::UpgradeNodes,
                      action.upgrade_nodes());
    case v1::Action::kCreateTrialPool:
      return dispatch(action.create_trial_pool().name(),
                      &PoolActions::CreateTrial, action.create_trial_pool());
    case v1::Action::kDeleteTrialPool:
      return dispatch(action.delete_trial_pool().name(),
                      &PoolActions::DeleteTrial, action.delete_trial_pool());
    default:
      return absl::UnimplementedError("not an action for Google's APIs");
  }
}

}  // namespace hostwave
