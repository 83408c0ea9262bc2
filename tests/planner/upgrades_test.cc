#include <string>

#include "fixtures/planner_fixture.h"

namespace hostwave::test {
namespace {

constexpr char kUpgrade[] = "upgrade_to: 1.34.1-gke.200\n";
constexpr char kParallel[] = "upgrade_to: 1.34.1-gke.200\nstrategy: parallel\n";

class Upgrades : public PlannerTest {
 protected:
  Names AddReserved(const std::string& pool, int count,
                    const std::string& zone = kZone) {
    Node node_template = WithPendingEvent(GpuNode("", pool, zone));
    node_template.hardware.reservation = "r";
    return AddNodes(fleet_, node_template, count);
  }

  v1::Reason GetReason(const std::string& target) {
    const v1::Plan plan = Plan("upgrade_to: " + target);
    return plan.blocked().empty() ? v1::REASON_UNSPECIFIED
                                  : plan.blocked(0).reason();
  }
};

TEST_F(Upgrades, TwentyNodesAZoneSurgeAndMoreAreRecreated) {
  for (const char* zone : {"a", "b", "c"}) AddReserved("train", 20, zone);
  const v1::Upgrade surge = Plan(kParallel).upgrades(0);
  EXPECT_EQ(surge.method(), v1::Upgrade::SURGE);
  EXPECT_EQ(surge.max_unavailable(), 20);
  EXPECT_EQ(surge.max_surge(), 0);
  AddReserved("train", 1, "a");
  EXPECT_EQ(Plan(kParallel).upgrades(0).method(), v1::Upgrade::RECREATE);
  EXPECT_EQ(Plan(std::string(kParallel) + "surge_limit: 100")
                .upgrades(0)
                .max_unavailable(),
            21);
}

TEST_F(Upgrades, AnUnreservedPoolIsNeverRecreatedNorLeftShort) {
  AddDue("train", 30);
  const v1::Upgrade upgrade = Plan(kParallel).upgrades(0);
  EXPECT_EQ(upgrade.method(), v1::Upgrade::SURGE);
  EXPECT_EQ(upgrade.max_unavailable(), 0);
  EXPECT_THAT(upgrade.why(), HasSubstr("reservation"));
}

TEST_F(Upgrades, APoolWhoseSmallerZoneCannotGrowIsNotRecreated) {
  AddReserved("train", 21, "a");
  AddReserved("train", 20, "b");
  Add(fleet_,
      Reservation{.name = "r", .zone = "b", .hosts = 21, .hosts_in_use = 20});
  EXPECT_EQ(Plan(kParallel).upgrades(0).method(), v1::Upgrade::RECREATE);
  Add(fleet_,
      Reservation{.name = "r", .zone = "b", .hosts = 20, .hosts_in_use = 20});
  EXPECT_EQ(Plan(kParallel).upgrades(0).method(), v1::Upgrade::SURGE);
}

TEST_F(Upgrades, APoolWhoseReservationEndsFirstIsNotRecreated) {
  AddReserved("train", 30);
  Add(fleet_,
      Reservation{.name = "r", .zone = kZone, .end = kNow + absl::Hours(5)});
  const v1::Upgrade upgrade = Plan(kParallel).upgrades(0);
  EXPECT_EQ(upgrade.method(), v1::Upgrade::SURGE);
  EXPECT_THAT(upgrade.why(), HasSubstr("ends first"));
}

TEST_F(Upgrades, ATrainingPoolGetsBothInOneOutage) {
  AddJob(fleet_, "train", AddReserved("train", 4));
  const v1::Plan plan = Plan(kUpgrade);
  ASSERT_EQ(plan.tasks_size(), 2);
  EXPECT_EQ(plan.tasks(1).kind(), v1::Task::UPGRADE);
  EXPECT_EQ(plan.tasks(1).outage(), plan.tasks(0).outage());
  EXPECT_EQ(ToHours(plan.tasks(1).start()), ToHours(plan.tasks(0).end()));
}

TEST_F(Upgrades, ASurgeThroughServingIsSafeInAnyOrderAndComesLast) {
  const Names n = AddReserved("serve", 30);
  Names pod_nodes(n.begin() + 2, n.end());
  pod_nodes.insert(pod_nodes.end(), {n[0], n[0], n[0], n[1], n[1]});
  AddDeployment(fleet_, "llama", pod_nodes, 2);
  Add(fleet_, MaxUnavailable("llama", 7));
  const v1::Plan plan = Plan(kUpgrade);
  // The worst four nodes hold 3 + 2 + 1 + 1.
  EXPECT_EQ(plan.upgrades(0).max_unavailable(), 4);
  const v1::Task& last = *plan.tasks().rbegin();
  EXPECT_EQ(last.nodes_size(), 30);
  EXPECT_EQ(last.after_size(), 30);
  EXPECT_TRUE(last.outage().empty());
}

TEST_F(Upgrades, NoDrainIsRateLimitedByAPdb) {
  AddDeployment(fleet_, "web", AddReserved("web", 8), 0);
  Add(fleet_, MaxUnavailable("web", 1));
  EXPECT_EQ(Plan(std::string(kUpgrade) + "strategy: rolling")
                .upgrades(0)
                .max_unavailable(),
            1);
}

TEST_F(Upgrades, TheTimeCountsEachRoundAndItsRecovery) {
  AddDeployment(fleet_, "llama", AddNodes(fleet_, GpuNode(""), 6));
  Add(fleet_, MaxUnavailable("llama", 2));
  EditNode("gpu-000", [](Node& node) { node.version = "1.34.1-gke.200"; });
  EditNode("gpu-001", [](Node& node) { node.version = "1.34.1-gke.200"; });
  // Two rounds, each with 30s of grace.
  EXPECT_DOUBLE_EQ(
      ToHours(Plan(std::string(kUpgrade) +
                   "durations: {upgrade_round: 20m, move: 570s, warm_up: 30m}")
                  .end()),
      2);
}

TEST_F(Upgrades, ANodeThatHoldsTooMuchHasPodsMovedOrBlocksItsPool) {
  const Names nodes = AddNodes(fleet_, GpuNode(""), 2);
  AddDeployment(fleet_, "web", Names(3, nodes[0]), 0);
  Add(fleet_, MaxUnavailable("web", 1));
  selection_.add_pools("gpu");
  const std::string rolling = std::string(kUpgrade) + "strategy: rolling";
  const v1::Refusal refusal = Plan(rolling).blocked(0);
  EXPECT_THAT(refusal.message(), HasSubstr("node gpu-000 holds 3"));
  EXPECT_EQ(refusal.fix(), "raise maxUnavailable to 3");
  AddNodes(fleet_, CpuNode(""), 1);
  EXPECT_EQ(Plan(rolling).tasks(0).moves_size(), 2);
}

TEST_F(Upgrades, AnAutopilotManagedPoolKeepsItsSettingsAndIsNeverDeleted) {
  AddReserved("train", 30);
  NodePool pool = {.name = "train",
                   .reservation = "r",
                   .max_surge = 3,
                   .autopilot_managed = true};
  Add(fleet_, pool);
  const v1::Upgrade upgrade = Plan(kParallel).upgrades(0);
  EXPECT_EQ(upgrade.method(), v1::Upgrade::SURGE);
  EXPECT_TRUE(upgrade.keeps_settings());
  EXPECT_EQ(upgrade.max_surge(), 3);
  pool.upgrade_strategy = "BLUE_GREEN";
  Add(fleet_, pool);
  EXPECT_EQ(GetReason("1.34.1-gke.200"), v1::AUTOPILOT_MANAGED);
}

TEST_F(Upgrades, ItsOwnSettingsMustFitTheBudgets) {
  AddDeployment(fleet_, "llama", AddNodes(fleet_, GpuNode(""), 4));
  Add(fleet_, MaxUnavailable("llama", 1));
  Add(fleet_,
      NodePool{.name = "gpu", .max_surge = 2, .autopilot_managed = true});
  EXPECT_EQ(GetReason("1.34.1-gke.200"), v1::BUDGET_TOO_SMALL);
}

TEST_F(Upgrades, PerNodeEachOutageUpgradesItsOwnNodes) {
  Names nodes = AddReserved("serve", 2);
  nodes.append_range(AddNodes(fleet_, GpuNode("", "serve"), 2));
  AddDeployment(fleet_, "llama", nodes);
  Add(fleet_, MaxUnavailable("llama", 1));
  const std::string policy = std::string(kUpgrade) + "per_node_upgrade: true";
  v1::Plan plan = Plan(policy);
  EXPECT_EQ(plan.upgrades(0).method(), v1::Upgrade::PER_NODE);
  EXPECT_EQ(plan.tasks_size(), 6);
  for (const v1::Task& task : plan.tasks()) {
    EXPECT_EQ(task.nodes_size(), 1);
    EXPECT_FALSE(task.outage().empty());
  }
  plan.mutable_tasks()->RemoveLast();
  EXPECT_FALSE(Verify(fleet_, plan).value().sound());
  Add(fleet_, BarePod("notebook", nodes[3], 0));
  EXPECT_TRUE(Plan(policy).upgrades().empty());
}

TEST_F(Upgrades, APerNodeUpgradeFollowsAFixedEventOnlyInOpenTime) {
  const Names nodes = AddReserved("serve", 3);
  AddDeployment(fleet_, "llama", nodes);
  Add(fleet_, MaxUnavailable("llama", 1));
  const auto get_method = [&](double due_hours, const std::string& calendar) {
    SetDue(nodes[0], due_hours, /*fixed=*/true);
    const v1::Plan plan =
        Plan(std::string(kUpgrade) + "per_node_upgrade: true\n" + calendar);
    EXPECT_TRUE(plan.ok());
    return plan.upgrades().at(0).method();
  };
  // The upgrade starts 5 hours after the due time, and takes 30 minutes.
  const std::string windows = "windows: [{from: '10:00', to: '20:00'}]";
  EXPECT_EQ(get_method(2, windows), v1::Upgrade::SURGE);
  EXPECT_EQ(get_method(5, windows), v1::Upgrade::PER_NODE);
  EXPECT_EQ(get_method(14.5, windows), v1::Upgrade::PER_NODE);
  EXPECT_EQ(get_method(14.75, windows), v1::Upgrade::SURGE);
  EXPECT_EQ(get_method(2, "start: 2027-03-02T00:00:00Z"), v1::Upgrade::SURGE);
  EXPECT_EQ(get_method(26, "blackouts: [{from: 2027-03-02, to: 2027-03-02}]"),
            v1::Upgrade::SURGE);
}

TEST_F(Upgrades, APerNodeUpgradeDrainsTheWholeHardwareUnit) {
  const Names nodes = AddNodes(fleet_, GpuNode("", "serve"), 2);
  const std::string member = AddNodes(fleet_, GpuNode("", "other"), 1)[0];
  AddNodes(fleet_, CpuNode(""), 1);
  for (const std::string& name : {nodes[0], member}) {
    EditNode(name, [](Node& node) {
      node.labels = node.labels.With("chassis", "a");
    });
  }
  AddDeployment(fleet_, "llama", nodes);
  Add(fleet_, MaxUnavailable("llama", 2));
  AddDeployment(fleet_, "web", {member, member}, 0);
  Add(fleet_, MaxUnavailable("web", 1));
  selection_.add_pools("serve");
  v1::Plan plan = Plan(std::string(kUpgrade) +
                       "per_node_upgrade: true\nunit_labels: [chassis]");
  ASSERT_EQ(plan.tasks_size(), 2);
  EXPECT_THAT(plan.tasks(0).nodes(), ElementsAre(nodes[0]));
  // Without the moves, the pods of `member` exceed their PDB.
  plan.mutable_tasks(0)->clear_moves();
  const v1::Verification verification = Verify(fleet_, plan).value();
  ASSERT_EQ(verification.violations_size(), 1);
  EXPECT_EQ(verification.violations(0).kind(), v1::Violation::BUDGET_BROKEN);
}

TEST_F(Upgrades, ACanaryOnlyUpgradesIfNoMaintenanceCanGoFirst) {
  const std::string idle_node = AddNodes(fleet_, GpuNode("", "serve"), 1)[0];
  for (const std::string& node : AddDue("serve", 2)) {
    AddDeployment(fleet_, "app-" + node, {node, node}, 2);
    Add(fleet_, MaxUnavailable("app-" + node, 1));
  }
  const v1::Plan plan =
      Plan(std::string(kUpgrade) + "per_node_upgrade: true\ncanary_nodes: 1");
  ASSERT_TRUE(plan.ok());
  EXPECT_THAT(plan.tasks(0).nodes(), ElementsAre(idle_node));
  EXPECT_THAT(plan.tasks(1).after(), ElementsAre(plan.tasks(0).id()));
  EXPECT_THAT(GetWaveSizes(plan), ElementsAre(2));
}

TEST_F(Upgrades, NoPodMovesToAUnitMemberThatAPerNodeUpgradeDrains) {
  const Names nodes = AddNodes(fleet_, GpuNode("", "serve"), 2);
  const std::string member = AddNodes(fleet_, CpuNode(""), 1)[0];
  for (const std::string& name : {nodes[0], member}) {
    EditNode(name, [](Node& node) {
      node.labels = node.labels.With("chassis", "a");
    });
  }
  AddDeployment(fleet_, "llama", nodes);
  AddDeployment(fleet_, "web", {nodes[0]}, 0);
  const v1::Plan plan = Plan(std::string(kUpgrade) +
                             "per_node_upgrade: true\nunit_labels: [chassis]");
  ASSERT_EQ(plan.tasks_size(), 2);
  for (const v1::Task& task : plan.tasks()) EXPECT_EQ(task.moves_size(), 0);
}

TEST_F(Upgrades, AnOnlyNodeIsNotRemovedWhileItsPodsNeedAnother) {
  const std::string node = AddNodes(fleet_, GpuNode(""), 1)[0];
  EditNode(node, [](Node& only) { only.hardware.reservation = "r"; });
  AddDeployment(fleet_, "web", {node, node}, 0);
  Add(fleet_, MaxUnavailable("web", 1));
  EXPECT_EQ(Plan(kUpgrade).blocked_size(), 1);
  AddNodes(fleet_, CpuNode(""), 1);
  EXPECT_TRUE(Plan(kUpgrade).ok());
}

TEST_F(Upgrades, AnOnlyNodeIsUpgradedIfItsPodsAreAlreadyUnavailable) {
  const std::string node = AddNodes(fleet_, GpuNode(""), 1)[0];
  EditNode(node, [](Node& only) { only.hardware.reservation = "r"; });
  AddDeployment(fleet_, "web", {node}, 0);
  EditPod("web-0", [](Pod& pod) { pod.ready = false; });
  Pdb broken = MinAvailable("web", 1);
  broken.unhealthy_policy = Pdb::UnhealthyPolicy::kAlwaysAllow;
  Add(fleet_, broken);
  EXPECT_TRUE(Plan(kUpgrade).ok());
}

TEST_F(Upgrades, AJobIsDownThroughoutASurgeBesidesItsWorstNodes) {
  const Names nodes = AddNodes(fleet_, GpuNode(""), 2);
  AddJob(fleet_, "train", {nodes[0]});
  AddDeployment(fleet_, "llama", {nodes[1]});
  for (const char* name : {"train-0", "llama-0"})
    EditPod(name, [](Pod& pod) { pod.labels = pod.labels.With("model", "m"); });
  const std::string floor = "floors: [{labels: [model], keep: 1}]";
  EXPECT_EQ(Plan(kUpgrade + floor).blocked_size(), 1);

  v1::Plan without_pdb = Plan(kUpgrade);
  *without_pdb.mutable_request()->mutable_policy()->mutable_floors() =
      Request(floor).policy().floors();
  EXPECT_FALSE(Verify(fleet_, without_pdb).value().sound());
}

TEST_F(Upgrades, ACanaryStaysSmallWhereParallelBlocksTheFirstChoice) {
  AddReserved("idle", 3);
  Node upgraded = WithPendingEvent(GpuNode("", "serve"));
  upgraded.version = "1.34.1-gke.200";
  AddDeployment(fleet_, "llama", AddNodes(fleet_, upgraded, 2));
  Add(fleet_, MaxUnavailable("llama", 1));
  const v1::Plan plan = Plan(std::string(kParallel) + "canary_nodes: 1");
  EXPECT_EQ(plan.blocked(0).reason(), v1::PARALLEL_BREAKS_BUDGET);
  EXPECT_THAT(GetWaveSizes(plan), ElementsAre(1, 2));
}

TEST_F(Upgrades, UnknownNodesLeaveTimeForTheUpgrade) {
  AddReserved("serve", 100);
  const v1::Plan plan =
      PlanWithoutDaemonSet(std::string(kUpgrade) + "deadline: 45h");
  EXPECT_TRUE(plan.ok());
  EXPECT_EQ(plan.waves_size(), 8);
}

TEST_F(Upgrades, APoolWithABlockedOrSkippedNodeIsNotUpgraded) {
  const Names nodes = AddReserved("a", 3);
  EXPECT_EQ(
      Plan(std::string(kUpgrade) + "skip_nodes: a-001").blocked(0).reason(),
      v1::SKIPPED_MEMBER);
  Add(fleet_, BarePod("notebook", nodes[0], 8));
  const v1::Plan plan = Plan(kUpgrade);
  EXPECT_TRUE(plan.upgrades().empty());
  EXPECT_EQ(plan.blocked(1).reason(), v1::MAINTENANCE_FIRST);
  EXPECT_THAT(GetWaveSizes(plan), ElementsAre(2));
}

TEST_F(Upgrades, SkewAndMissingTargetsAreCaughtWhilePlanning) {
  AddReserved("a", 2);
  EXPECT_EQ(GetReason("auto"), v1::NEEDS_GOOGLE_API);
  EXPECT_EQ(GetReason("1.32.0-gke.1"), v1::VERSION_SKEW);
  Add(fleet_, Cluster{.name = "c", .master_version = "1.34.1-gke.200"});
  EXPECT_EQ(GetReason("1.34.1-gke.200"), v1::REASON_UNSPECIFIED);
  EXPECT_EQ(GetReason("1.34.1-gke.1000"), v1::VERSION_SKEW);
  Add(fleet_,
      Cluster{.name = "c",
              .master_version = "1.37.2-gke.1",
              .valid_node_versions = {"1.37.3-gke.1", "1.37.1-gke.5",
                                      "1.37.0-gke.9", "1.34.1-gke.200"}});
  EXPECT_EQ(GetReason("1.34.1-gke.200"), v1::VERSION_SKEW);
  EXPECT_EQ(GetReason("1.36.0-gke.1"), v1::NO_UPGRADE_TARGET);
  EXPECT_EQ(Plan("upgrade_to: '1.37'").upgrades(0).to_version(),
            "1.37.1-gke.5");
  Add(fleet_, NodePool{.name = "a"});
  EXPECT_EQ(GetReason("auto"), v1::NO_UPGRADE_TARGET);
  Add(fleet_, NodePool{.name = "a", .upgrade_target = "1.37.0-gke.9"});
  EXPECT_EQ(Plan("upgrade_to: auto").upgrades(0).to_version(), "1.37.0-gke.9");
}

TEST_F(Upgrades, APoolThatIsCurrentOrAgesOutIsLeftOut) {
  AddNodes(fleet_, GpuNode("", "a"), 1);
  EXPECT_EQ(Plan(std::string("upgrade_to: ") + kVersion).left_out(0).reason(),
            v1::ALREADY_UPGRADED);
  EditNode("a-000", [](Node& node) {
    node.hardware.provisioning = Provisioning::kFlexStart;
  });
  EXPECT_EQ(Plan(kUpgrade).left_out(0).reason(), v1::SHORT_LIVED);
}

}  // namespace
}  // namespace hostwave::test
