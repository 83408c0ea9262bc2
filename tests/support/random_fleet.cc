#include "support/random_fleet.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "hostwave/select.h"
#include "policy/rules.h"
#include "support/builders.h"
#include "support/random.h"
#include "support/random_request.h"

namespace hostwave::test {
namespace {

constexpr int64_t kGibibyte = int64_t{1} << 30;
constexpr char kOldVersion[] = "1.33.4-gke.100";

class FleetGenerator {
 public:
  FleetGenerator(Random& rng, const RandomOptions& options, absl::Time now)
      : rng_(rng),
        options_(options),
        now_(now),
        unhealthy_objects_(options.unhealthy_objects && rng.Bernoulli(50)),
        near_events_(options.timing && rng.Bernoulli(30)) {}

  std::vector<Change> Make() && {
    objects_.emplace_back(Cluster{.name = "random",
                                  .project = "test",
                                  .location = "us-central1",
                                  .master_version = kRandomUpgradeTarget});
    if (rng_.Bernoulli(60)) AddPool("system", 0);
    const int pools = rng_.Uniform(1, options_.max_pools);
    for (int i = 0; i < pools; ++i) AddPool(absl::StrCat("pool", i), 8);
    const int workloads = rng_.Uniform(0, 2 + std::ssize(hosts_) / 2);
    for (int i = 0; i < workloads && !hosts_.empty(); ++i) {
      AddWorkload(absl::StrCat("w", i));
    }
    return std::move(objects_);
  }

 private:
  struct Host {
    Node node;
    int free = 0;
  };

  bool ChooseUnhealthy(int percent) {
    return unhealthy_objects_ && rng_.Bernoulli(percent);
  }

  void AddPool(const std::string& name, int accelerators) {
    Hardware hardware = {.pool = name, .machine_type = "n2-standard-8"};
    const int size = rng_.Uniform(1, options_.max_nodes_per_pool);
    const int shape = options_.hardware_units ? rng_.Uniform(0, 7) : 7;
    if (accelerators > 0) {
      const bool slice = shape == 0 && size > 1;
      hardware.machine_type = slice ? "ct5p-hightpu-4t" : "a3-highgpu-8g";
      hardware.accelerator_kind =
          slice ? AcceleratorKind::kTpu : AcceleratorKind::kGpu;
      hardware.accelerator = slice ? "tpu-v5p-slice" : "nvidia-h100-80gb";
      hardware.accelerators = slice ? 4 : accelerators;
      hardware.multi_host_tpu = slice;
      if (rng_.Bernoulli(60)) hardware.reservation = name + "-reservation";
      if (ChooseUnhealthy(15)) {
        hardware.reservation.clear();
        hardware.provisioning =
            rng_.ChooseOneOf({Provisioning::kSpot, Provisioning::kFlexStart});
      }
    }
    const int zones = shape <= 1 ? 1 : rng_.Uniform(1, std::min(size, 2));
    const bool known = !options_.unknown_nodes || rng_.Bernoulli(90);
    const int pending =
        accelerators > 0 ? rng_.ChooseOneOf({100, 100, 70, 30}) : 10;
    for (int i = 0; i < size; ++i) {
      hardware.zone = i % zones == 0 ? "us-central1-a" : "us-central1-b";
      if (shape == 1 && accelerators > 0) {
        hardware.domain = absl::StrCat(name, "-clique", i / 2);
      }
      AddNode(absl::StrCat(name, "-", i), hardware, pending, known);
    }
    Describe(hardware, zones);
  }

  void Describe(const Hardware& hardware, int zones) {
    NodePool pool = {.name = hardware.pool,
                     .version = kOldVersion,
                     .upgrade_target = kRandomUpgradeTarget,
                     .machine_type = hardware.machine_type,
                     .zones = {"us-central1-a", "us-central1-b"},
                     .accelerators = hardware.accelerators > 0,
                     .provisioning = hardware.provisioning,
                     .reservation = hardware.reservation,
                     .max_surge = 1};
    pool.zones.resize(zones);
    if (rng_.Bernoulli(80)) objects_.emplace_back(std::move(pool));
    if (!hardware.reservation.empty() && ChooseUnhealthy(30)) {
      objects_.emplace_back(
          Reservation{.name = hardware.reservation,
                      .zone = "us-central1-a",
                      .all_capacity = rng_.Bernoulli(50),
                      .end = now_ + absl::Hours(rng_.ChooseOneOf({3, 2000}))});
    }
  }

  MaintenanceEvent MakeEvent() {
    if (ChooseUnhealthy(4)) return {.start = now_, .ongoing = true};
    if (!near_events_ || rng_.Bernoulli(60)) {
      return {.start = now_ + absl::Hours(24 * rng_.ChooseOneOf({30, 60, 90}))};
    }
    return {
        .start = now_ + absl::Hours(rng_.ChooseOneOf({-1, 1, 6, 12, 30, 72})),
        .can_reschedule = rng_.Bernoulli(70)};
  }

  void AddNode(const std::string& name, const Hardware& hardware, int pending,
               bool known) {
    const std::string rack = absl::StrCat("r", rng_.Uniform(0, 5));
    Node node = {.name = name,
                 .uid = name + "-uid",
                 .labels = {{"pool", hardware.pool}, {"rack", rack}},
                 .hardware = hardware,
                 .allocatable = {.cpu_millis = 8000,
                                 .memory_bytes = 64 * kGibibyte,
                                 .pods = 12},
                 .version = kOldVersion,
                 .boot_id = name + "-boot"};
    (hardware.multi_host_tpu ? node.allocatable.tpus : node.allocatable.gpus) =
        hardware.accelerators;
    node.capacity = node.allocatable;
    if (rng_.Bernoulli(15)) node.labels = node.labels.With("chassis", rack);
    if (hardware.accelerators > 0) node.taints = {{"accelerator", "present"}};
    if (rng_.Bernoulli(pending)) node.maintenance = MakeEvent();
    node.ready = !ChooseUnhealthy(4);
    node.cordoned = ChooseUnhealthy(5);
    node.faulty = ChooseUnhealthy(3);
    node.maintenance_active = node.maintenance && node.maintenance->ongoing;
    if (ChooseUnhealthy(3)) node.end_of_life = now_ + absl::Hours(100);
    if (known) {
      hosts_.push_back({node, hardware.accelerators});
      objects_.emplace_back(
          Pod{.ns = "kube-system",
              .name = "agent-" + name,
              .uid = "agent-" + name,
              .node = name,
              .controller = {"apps/v1", "DaemonSet", "agent", "agent"}});
    }
    objects_.emplace_back(std::move(node));
  }

  OwnerRef AddOwner(const Pod& pod, const std::string& api_version,
                    const std::string& kind, const std::string& name,
                    std::optional<int> replicas, OwnerRef above = {}) {
    const std::string uid = absl::StrCat(kind, "-", name);
    objects_.emplace_back(Controller{.api_version = api_version,
                                     .kind = kind,
                                     .ns = pod.ns,
                                     .name = name,
                                     .uid = uid,
                                     .controller = std::move(above),
                                     .replicas = replicas});
    return {api_version, kind, name, uid};
  }

  // The hosts with `accelerators` free, in random order.
  std::vector<Host*> FindHostsWithCapacity(int accelerators) {
    std::vector<Host*> candidate_hosts;
    for (Host& host : hosts_) {
      for (int i = 1; i <= 3 && i * accelerators <= host.free; ++i) {
        candidate_hosts.push_back(&host);
      }
    }
    rng_.Shuffle(candidate_hosts);
    return candidate_hosts;
  }

  void PlacePod(Pod pod, const std::string& name, Host& host) {
    pod.name = name;
    pod.uid = name + "-uid";
    pod.node = host.node.name;
    host.free -= pod.requests.gpus;
    if (host.node.hardware.multi_host_tpu) {
      std::swap(pod.requests.gpus, pod.requests.tpus);
    }
    pod.ready = !ChooseUnhealthy(4);
    pod.terminating = ChooseUnhealthy(1);
    if (ChooseUnhealthy(2)) {
      pod.ready = false;
      pod.phase = rng_.ChooseOneOf({PodPhase::kPending, PodPhase::kSucceeded});
      if (pod.phase == PodPhase::kPending) pod.node.clear();
    }
    if (!ChooseUnhealthy(2)) objects_.emplace_back(std::move(pod));
  }

  Pod MakePodTemplate(const std::string& app, int accelerators) {
    auto placement = std::make_shared<Placement>();
    placement->tolerations = {
        {.key = "accelerator", .op = Toleration::Op::kExists}};
    const std::string model = absl::StrCat("m", rng_.Uniform(0, 2));
    Pod pod = {.ns = rng_.ChooseOneOf({"red", "blue"}),
               .labels = {{"app", app}},
               .requests = {.cpu_millis = rng_.ChooseOneOf({100, 500}),
                            .memory_bytes = kGibibyte,
                            .gpus = accelerators,
                            .pods = 1},
               .placement = std::move(placement),
               .constrained = rng_.Bernoulli(15),
               .disk_empty_dir = rng_.Bernoulli(10),
               .grace_period = absl::Seconds(rng_.ChooseOneOf({30, 30, 600}))};
    pod.constrained &= options_.constraints;
    pod.repels = pod.constrained && rng_.Bernoulli(30);
    if (rng_.Bernoulli(50)) pod.labels = pod.labels.With("model", model);
    return pod;
  }

  void AddPdb(const Pod& pod, const std::string& name, int pods, int group) {
    Pdb pdb = {
        .ns = pod.ns,
        .name = name,
        .selector = {
            {{.key = "app", .values = {std::string(pod.labels.Get("app"))}}}}};
    const int allowance =
        ChooseUnhealthy(10) ? 0 : rng_.Uniform(group, group + pods / 2);
    switch (rng_.Uniform(0, 3)) {
      case 0:
        pdb.min_available = {.value = std::max(pods - allowance, 0)};
        break;
      case 1:
        pdb.max_unavailable = {.value = rng_.ChooseOneOf({25, 50}),
                               .percent = true};
        break;
      default:
        pdb.max_unavailable = {.value = allowance};
    }
    if (rng_.Bernoulli(30)) {
      pdb.unhealthy_policy = Pdb::UnhealthyPolicy::kAlwaysAllow;
    }
    objects_.emplace_back(std::move(pdb));
  }

  void AddWorkload(const std::string& app) {
    const int kind = rng_.Uniform(0, 9);
    Pod pod =
        MakePodTemplate(app, kind == 0 ? 0 : rng_.ChooseOneOf({1, 2, 2, 4, 8}));
    std::vector<Host*> candidate_hosts =
        FindHostsWithCapacity(pod.requests.gpus);
    candidate_hosts.resize(
        std::min<size_t>(candidate_hosts.size(), rng_.Uniform(1, 9)));
    if (candidate_hosts.empty()) return;
    if (ChooseUnhealthy(8)) {
      AddFragile(std::move(pod), app, *candidate_hosts[0]);
    } else if (kind <= 5) {
      AddReplicas(std::move(pod), app, candidate_hosts);
    } else if (kind == 6 && options_.gangs && candidate_hosts.size() > 1) {
      AddLeaderWorkerSet(std::move(pod), app, candidate_hosts);
    } else {
      AddJob(std::move(pod), app, candidate_hosts);
    }
  }

  void AddReplicas(Pod pod, const std::string& app,
                   const std::vector<Host*>& candidate_hosts) {
    const int size = static_cast<int>(candidate_hosts.size());
    pod.controller =
        rng_.Bernoulli(30)
            ? AddOwner(pod, "apps/v1", "StatefulSet", app, size)
            : AddOwner(pod, "apps/v1", "ReplicaSet", app + "-1", size,
                       AddOwner(pod, "apps/v1", "Deployment", app, size));
    const bool sharded = options_.gangs && rng_.Bernoulli(10);
    for (int i = 0; i < size; ++i) {
      if (sharded) {
        pod.labels = pod.labels.With("shard", absl::StrCat(app, "-", i / 2));
      }
      PlacePod(pod, absl::StrCat(app, "-", i), *candidate_hosts[i]);
    }
    if (rng_.Bernoulli(65)) AddPdb(pod, app, size, 1);
    if (ChooseUnhealthy(4)) AddPdb(pod, app + "-again", size, 1);
  }

  void AddLeaderWorkerSet(Pod pod, const std::string& app,
                          const std::vector<Host*>& candidate_hosts) {
    const int groups = static_cast<int>(candidate_hosts.size()) / 2;
    const OwnerRef leaders =
        AddOwner(pod, "apps/v1", "StatefulSet", app, groups,
                 AddOwner(pod, "leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet",
                          app, groups));
    pod.labels = pod.labels.With("leaderworkerset.sigs.k8s.io/name", app);
    pod.annotations = {{"leaderworkerset.sigs.k8s.io/size", "2"}};
    for (int i = 0; i < groups; ++i) {
      const std::string leader = absl::StrCat(app, "-", i);
      pod.labels = pod.labels.With("leaderworkerset.sigs.k8s.io/group-index",
                                   absl::StrCat(i));
      pod.controller = leaders;
      PlacePod(pod, leader, *candidate_hosts[2 * i]);
      pod.controller = AddOwner(pod, "apps/v1", "StatefulSet", leader, 1,
                                {"v1", "Pod", leader, leader + "-uid"});
      PlacePod(pod, leader + "-1", *candidate_hosts[2 * i + 1]);
    }
    if (rng_.Bernoulli(65)) AddPdb(pod, app, 2 * groups, 2);
  }

  void AddJob(Pod pod, const std::string& app,
              const std::vector<Host*>& candidate_hosts) {
    const int coupling = options_.gangs ? rng_.Uniform(0, 4) : 4;
    OwnerRef set;
    if (coupling == 0) {
      set = AddOwner(pod, "jobset.x-k8s.io/v1alpha2", "JobSet", app, {});
      pod.labels = pod.labels.With("jobset.sigs.k8s.io/jobset-name", app);
    }
    if (coupling == 1) pod.gang = app;
    if (coupling == 2) pod.labels = pod.labels.With("crew", app);
    pod.controller = AddOwner(pod, "batch/v1", "Job", app + "-job", {}, set);
    const int size = std::min<int>(candidate_hosts.size(), 5);
    for (int i = 0; i < size; ++i) {
      if (coupling == 3) {
        pod.annotations = {
            {"batch.kubernetes.io/job-completion-index", absl::StrCat(i)}};
      }
      PlacePod(pod, absl::StrCat(app, "-", i), *candidate_hosts[i]);
    }
    if (ChooseUnhealthy(20)) AddPdb(pod, app, size, size);
  }

  void AddFragile(Pod pod, const std::string& app, Host& host) {
    if (rng_.Bernoulli(50)) {
      pod.controller = AddOwner(pod, "apps/v1", "StatefulSet", app, 1);
      pod.volume_claims = {app};
      pod.constrained = true;
      objects_.emplace_back(Volume{
          .name = app, .claim_ns = pod.ns, .claim_name = app, .local = true});
    }
    PlacePod(std::move(pod), app + "-0", host);
  }

  Random& rng_;
  const RandomOptions& options_;
  const absl::Time now_;
  const bool unhealthy_objects_;
  const bool near_events_;
  std::vector<Host> hosts_;  // The nodes that have pod data.
  std::vector<Change> objects_;
};

// The planner rejects rules that match nothing, as probable typos.
void DropRulesThatMatchNothing(const Fleet& fleet, v1::Policy& policy) {
  const auto on_a_node = [&](const char* key) {
    return !NodeQuery::Selector(key)->Run(fleet).empty();
  };
  if (!on_a_node("chassis")) policy.clear_unit_labels();
  for (v1::Cap& cap : *policy.mutable_caps()) {
    if (cap.per() == "rack" && !on_a_node("rack")) cap.set_per("fleet");
  }
  const Rules rules = Rules::Compile(policy).value();
  for (int i = policy.floors_size() - 1; i >= 0; --i) {
    if (std::ranges::none_of(fleet.pods(), [&](PodId pod) {
          return rules.FindFloorGroup(i, fleet.pod(pod)).has_value();
        }))
      policy.mutable_floors()->DeleteSubrange(i, 1);
  }
  for (int i = policy.caps_size() - 1; i >= 0; --i) {
    if (std::ranges::none_of(fleet.nodes().ids(), [&](NodeId node) {
          return rules.FindCapGroup(i, fleet.node(node)).has_value();
        }))
      policy.mutable_caps()->DeleteSubrange(i, 1);
  }
}

}  // namespace

Fleet MakeFleet(const std::vector<Change>& objects) {
  Fleet fleet;
  for (const Change& object : objects) Add(fleet, object);
  return fleet;
}

RandomCase MakeRandomCase(uint64_t seed, const RandomOptions& options) {
  Random rng(seed);
  // Some cases cross the clock change of 14 March in New York.
  const absl::Time now =
      absl::FromCivil(absl::CivilHour(2027, 3, 10), absl::UTCTimeZone()) +
      absl::Hours(rng.Uniform(0, 24 * 7));
  RandomCase result = {.objects = FleetGenerator(rng, options, now).Make()};
  result.fleet = MakeFleet(result.objects);
  result.request = MakeRandomRequest(result.fleet, now, options, rng);
  DropRulesThatMatchNothing(result.fleet, *result.request.mutable_policy());
  return result;
}

}  // namespace hostwave::test
