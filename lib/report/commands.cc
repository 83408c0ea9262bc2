#include <set>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/shell.h"
#include "base/table.h"
#include "base/times.h"
#include "base/yaml.h"
#include "hostwave/report.h"
#include "hostwave/v1/plan.pb.h"
#include "hostwave/v1/run.pb.h"
#include "model/gke_labels.h"

namespace hostwave {
namespace {

using Arguments = std::vector<std::string>;

constexpr char kPreface[] =
    "A simulation, as commands. It is a record to read: do not run it, for it\n"
    "neither waits nor checks. hostwave's own annotations are left out.";
constexpr char kKueueJobUid[] = "kueue.x-k8s.io/job-uid";
constexpr char kKueueQueueName[] = "kueue.x-k8s.io/queue-name";

// The job and its owners, as far as they are in the input.
struct OwnerChain {
  std::vector<std::string> uids;  // The job's first.
  bool has_queue = false;         // One of them names a Kueue queue.
  bool is_complete = false;       // The input has the top owner.
};

OwnerChain ReadOwnerChain(const Fleet& fleet, const v1::WorkloadRef& job) {
  constexpr int kMaxDepth = 6;  // A dump can make owner references cyclic.
  OwnerChain chain;
  OwnerRef owner = {job.api_version(), job.kind(), job.name(), job.uid()};
  for (int depth = 0; depth < kMaxDepth && !chain.is_complete; ++depth) {
    const Controller* found =
        fleet.FindController(owner.kind, job.namespace_(), owner.name);
    if (owner.uid.empty() && found != nullptr) owner.uid = found->uid;
    if (!owner.uid.empty()) chain.uids.push_back(owner.uid);
    if (found == nullptr) break;
    chain.has_queue |= found->labels.Has(kKueueQueueName);
    owner = found->controller;
    chain.is_complete = owner.kind.empty();
  }
  return chain;
}

std::string FormatPatch(const std::string& object, const std::string& ns,
                        const std::string& spec) {
  return FormatCommandLine({"kubectl", "patch", object, "--namespace=" + ns,
                            "--type=merge",
                            absl::StrCat(R"(--patch={"spec":)", spec, "}")});
}

// The command that sets the job's own suspend flag to `suspend`.
std::string FormatFlagPatch(const v1::WorkloadRef& job, bool suspend) {
  const std::pair<std::string, std::string> api =
      absl::StrSplit(job.api_version(), '/');
  std::string spec = suspend ? R"({"suspend":true})" : R"({"suspend":false})";
  if (api.first == "kubeflow.org")
    spec = absl::StrCat(R"({"runPolicy":)", spec, "}");
  return FormatPatch(
      absl::StrCat(absl::AsciiStrToLower(job.kind()),
                   api.second.empty() ? "" : "." + api.first, "/", job.name()),
      job.namespace_(), spec);
}

class Script {
 public:
  Script(const Fleet& fleet, const v1::ClusterIdentity& cluster)
      : fleet_(fleet), cluster_(cluster) {
    for (const Controller* controller : fleet.controllers()) {
      const absl::string_view job = controller->labels.Get(kKueueJobUid);
      if (controller->kind == "Workload" && !job.empty()) {
        kueue_workloads_[job] = controller;
      }
    }
    AddComment(kPreface);
  }

  // Adds the commands for the action of `event`, if it succeeded.
  void Add(const v1::RunEvent& event) {
    const v1::ActionResult::Outcome outcome = event.result().outcome();
    if (outcome != v1::ActionResult::DONE &&
        outcome != v1::ActionResult::ACCEPTED)
      return;
    const std::string heading = EscapeControls(absl::StrCat(
        FormatTimestamp(FromProto(event.time())), "  ", event.action().unit()));
    if (heading != heading_) pending_heading_ = heading_ = heading;
    AddAction(event.action());
  }

  std::string text() && { return std::move(text_); }

 private:
  void AddAction(const v1::Action& action) {
    switch (action.kind_case()) {
      case v1::Action::kCordon:
        return AddCordon(action.cordon().name());
      case v1::Action::kRelease:
        return AddRelease(action.release().name());
      case v1::Action::kMarkWaiting:
        tainted_.insert(action.mark_waiting().name());
        return EditNode("taint", action.mark_waiting().name(),
                        gke_labels::kWaitingTaint,
                        "=" + action.run() + ":PreferNoSchedule");
      case v1::Action::kEvict:
        return AddEviction(action.evict());
      case v1::Action::kDeletePod:
        return AddCommand({"kubectl", "delete",
                           "pod/" + action.delete_pod().name(),
                           "--namespace=" + action.delete_pod().namespace_(),
                           "--wait=false"});
      case v1::Action::kSuspend:
        return AddSuspension(action.suspend(), true);
      case v1::Action::kResume:
        return AddSuspension(action.resume(), false);
      case v1::Action::kStartMaintenance:
        return AddMaintenance(action.start_maintenance());
      case v1::Action::kWithdrawMaintenance:
        return EditNode("label", action.withdraw_maintenance().name(),
                        gke_labels::kPerformMaintenance, "-");
      case v1::Action::kReadPool:
        return AddPoolCommand("describe", action.read_pool().name(),
                              {"--format=json"});
      case v1::Action::kSetSurge:
        return AddSurgeUpdate(action.set_surge());
      case v1::Action::kUpgradePool:
        return AddGcloud(
            {"clusters", "upgrade", GetClusterName(),
             "--node-pool=" + action.upgrade_pool().pool(),
             "--cluster-version=" + action.upgrade_pool().version()});
      case v1::Action::kDeletePool:
        return AddPoolCommand("delete", action.delete_pool().pool(), {});
      case v1::Action::kCreatePool:
        return AddPoolCreation(action.create_pool());
      case v1::Action::kCancelOperation:
        return AddGcloud(
            {"operations", "cancel", action.cancel_operation().name()});
      case v1::Action::kUpgradeNodes:
        return AddNodeUpgrade(action.upgrade_nodes());
      case v1::Action::kCreateTrialPool:
        return AddTrialPool(action.create_trial_pool());
      case v1::Action::kDeleteTrialPool:
        return AddPoolCommand("delete", action.delete_trial_pool().name(), {});
      case v1::Action::kMaintainUnusedHosts:
        return AddReservationCommand({"perform-maintenance"},
                                     action.maintain_unused_hosts(),
                                     {"--scope=unused"});
      case v1::Action::kFollowOperation:
      case v1::Action::KIND_NOT_SET:
        return;
    }
  }

  void AddCordon(const std::string& node) {
    cordoned_.insert(node);
    AddCommand({"kubectl", "cordon", "node/" + node});
    EditNode("annotate", node, gke_labels::kScaleDownDisabled, "=true");
  }

  void AddRelease(const std::string& node) {
    if (tainted_.erase(node) > 0)
      EditNode("taint", node, gke_labels::kWaitingTaint, "-");
    if (cordoned_.erase(node) == 0) return;
    const std::optional<NodeId> id = fleet_.FindNode(node);
    const Node original = id.has_value() ? fleet_.node(*id) : Node();
    const auto original_value =
        original.annotations.Find(gke_labels::kScaleDownDisabled);
    EditNode("annotate", node, gke_labels::kScaleDownDisabled,
             original_value ? absl::StrCat("=", *original_value) : "-");
    if (!original.cordoned) AddCommand({"kubectl", "uncordon", "node/" + node});
  }

  // kubectl has no command that evicts one pod, so this calls the API.
  void AddEviction(const v1::PodRef& pod) {
    std::string eviction =
        R"({"apiVersion":"policy/v1","kind":"Eviction","metadata":{"name":)";
    AppendJsonString(pod.name(), eviction);
    eviction += "}}";
    const std::string flag = "--raw=/api/v1/namespaces/" + pod.namespace_() +
                             "/pods/" + pod.name() + "/eviction";
    AddLine(FormatCommandLine({"printf", "%s", eviction}) + " | " +
            FormatCommandLine({"kubectl", "create", "--filename=-", flag}));
  }

  // Kueue would undo a suspension of the job itself, so a job that it runs is
  // stopped through its Workload, which may be that of an owner.
  void AddSuspension(const v1::WorkloadRef& job, bool suspend) {
    const std::string& ns = job.namespace_();
    const std::string active =
        suspend ? R"({"active":false})" : R"({"active":true})";
    const OwnerChain chain = ReadOwnerChain(fleet_, job);
    for (const std::string& uid : chain.uids) {
      if (const auto workload = kueue_workloads_.find(uid);
          workload != kueue_workloads_.end()) {
        return AddLine(FormatPatch(
            "workload.kueue.x-k8s.io/" + workload->second->name, ns, active));
      }
    }
    const std::string by_flag = FormatFlagPatch(job, suspend);
    const bool is_absent_wrapper =
        !chain.is_complete && job.kind() == "AppWrapper";
    if (chain.uids.empty()) {
      if (chain.has_queue || is_absent_wrapper)
        AddComment(
            "If Kueue runs it, patch spec.active of its Workload instead.");
      return AddLine(by_flag);
    }
    const std::string by_workload = absl::StrCat(
        FormatCommandLine({"kubectl", "get", "workloads.kueue.x-k8s.io",
                           "--namespace=" + ns,
                           absl::StrCat("--selector=", kKueueJobUid, " in (",
                                        absl::StrJoin(chain.uids, ","), ")"),
                           "--output=json"}),
        " | ", FormatPatch("--filename=-", ns, active));
    if (chain.has_queue) return AddLine(by_workload);
    if (is_absent_wrapper) {
      AddLine(by_workload);
      return AddComment("Without Kueue, instead: " + by_flag);
    }
    AddLine(by_flag);
    if (!chain.is_complete && chain.uids.size() > 1)
      AddComment("If Kueue runs its owner, instead: " + by_workload);
  }

  void AddMaintenance(const v1::StartMaintenance& start) {
    if (!start.sub_block().empty()) {
      return AddReservationCommand({"sub-blocks", "perform-maintenance"},
                                   start.reservation(),
                                   {"--block-name=" + start.block(),
                                    "--sub-block-name=" + start.sub_block()});
    }
    for (const std::string& node : start.nodes())
      EditNode("label", node, gke_labels::kPerformMaintenance, "=true");
  }

  void AddSurgeUpdate(const v1::SetSurge& set) {
    const v1::SurgeSettings& settings = set.settings();
    const NodePool* original = fleet_.FindPool(set.pool());
    if (!settings.original().empty() && original != nullptr &&
        original->upgrade_strategy == "BLUE_GREEN") {
      return AddPoolCommand("update", set.pool(),
                            {"--enable-blue-green-upgrade"});
    }
    AddPoolCommand("update", set.pool(),
                   {"--enable-surge-upgrade",
                    absl::StrCat("--max-surge-upgrade=", settings.max_surge()),
                    absl::StrCat("--max-unavailable-upgrade=",
                                 settings.max_unavailable())});
  }

  // Without the flags file, gcloud fails rather than create a default pool.
  void AddPoolCreation(const v1::CreatePool& create) {
    AddComment(
        "hostwave sends the complete saved definition, which gcloud cannot. "
        "The\n"
        "flags file stands for the pool's other settings.");
    AddPoolCommand(
        "create", create.pool(),
        {"--node-version=" + create.version(),
         absl::StrCat("--num-nodes=", create.nodes_per_zone()),
         absl::StrCat("--flags-file=", create.pool(), "-flags.yaml")});
  }

  void AddTrialPool(const v1::TrialPool& trial) {
    AddComment(
        "An empty copy, to check that GKE accepts the pool's definition.");
    AddPoolCommand("create", trial.name(),
                   {"--node-version=" + trial.version(), "--num-nodes=0",
                    absl::StrCat("--flags-file=", trial.pool(), "-flags.yaml"),
                    "--no-enable-autoscaling"});
  }

  // gcloud has no flag for `nodes`, so this calls the API.
  void AddNodeUpgrade(const v1::UpgradeNodes& upgrade) {
    std::string body = R"({"nodeVersion":)";
    AppendJsonString(upgrade.version(), body);
    const auto append_name = [](std::string* out, const std::string& node) {
      AppendJsonString(node, *out);
    };
    absl::StrAppend(&body, R"(,"nodes":[)",
                    absl::StrJoin(upgrade.nodes(), ",", append_name), "]}");
    const std::string url = absl::StrCat(
        "https://container.googleapis.com/v1beta1/projects/",
        cluster_.project().empty() ? "PROJECT" : cluster_.project(),
        "/locations/",
        cluster_.location().empty() ? "LOCATION" : cluster_.location(),
        "/clusters/", GetClusterName(), "/nodePools/", upgrade.pool());
    AddLine(absl::StrCat(
        FormatCommandLine({"curl", "--request", "PUT", url, "--json", body}),
        R"sh( --oauth2-bearer "$(gcloud auth print-access-token)")sh"));
  }

  // `suffix` is "=VALUE" to set `key`, or "-" to remove it.
  void EditNode(const char* verb, const std::string& node, const char* key,
                const std::string& suffix) {
    Arguments args = {"kubectl", verb};
    if (!suffix.ends_with('-')) args.push_back("--overwrite");
    // `taint` rejects node/NAME, so "--" marks the name as positional.
    if (node.starts_with('-')) args.push_back("--");
    args.insert(args.end(), {"node", node, key + suffix});
    AddCommand(args);
  }

  std::string GetClusterName() const {
    return cluster_.name().empty() ? "CLUSTER" : cluster_.name();
  }

  void AddPoolCommand(const char* verb, const std::string& pool,
                      Arguments flags) {
    flags.insert(flags.begin(),
                 {"node-pools", verb, pool, "--cluster=" + GetClusterName()});
    AddGcloud(std::move(flags));
  }

  void AddGcloud(Arguments args) {
    args.insert(args.begin(), {"gcloud", "container"});
    AddFlag(args, "--location=", cluster_.location());
    AddFlag(args, "--project=", cluster_.project());
    AddCommand(args);
  }

  void AddReservationCommand(Arguments args,
                             const v1::ReservationRef& reservation,
                             const Arguments& flags) {
    args.insert(args.begin(), {"gcloud", "compute", "reservations"});
    args.push_back(reservation.name());
    args.append_range(flags);
    AddFlag(args, "--zone=", reservation.zone());
    AddFlag(args, "--project=",
            reservation.project().empty() ? cluster_.project()
                                          : reservation.project());
    AddCommand(args);
  }

  // An empty `value` is left to gcloud's configuration.
  static void AddFlag(Arguments& args, const char* flag,
                      const std::string& value) {
    if (!value.empty()) args.push_back(flag + value);
  }

  void AddCommand(const Arguments& args) { AddLine(FormatCommandLine(args)); }
  void AddComment(absl::string_view text) {
    for (const absl::string_view line : absl::StrSplit(text, '\n')) {
      AddLine(FormatShellComment(line));
    }
  }

  // A control character in a name could hide a line from a reviewer.
  void AddLine(absl::string_view line) {
    if (!pending_heading_.empty()) {
      absl::StrAppend(&text_, "\n",
                      FormatShellComment(std::exchange(pending_heading_, "")),
                      "\n");
    }
    absl::StrAppend(&text_, EscapeControls(line), "\n");
  }

  const Fleet& fleet_;
  const v1::ClusterIdentity& cluster_;
  // Kueue's Workloads, by the UID of their job.
  absl::flat_hash_map<std::string, const Controller*> kueue_workloads_;
  std::set<std::string> tainted_;
  std::set<std::string> cordoned_;
  std::string heading_;
  std::string pending_heading_;  // Written before the next line, if one comes.
  std::string text_;
};

}  // namespace

std::string ToCommands(absl::Span<const v1::RunEvent> events,
                       const Fleet& fleet, const v1::Plan& plan) {
  Script script(fleet, plan.cluster());
  for (const v1::RunEvent& event : events) script.Add(event);
  return std::move(script).text();
}

}  // namespace hostwave
