#include <string>

#include "fixtures/planner_fixture.h"

namespace hostwave::test {
namespace {

class Units : public PlannerTest {
 protected:
  void AddJobSet(const Names& nodes) {
    for (int i = 0; i < std::ssize(nodes); ++i) {
      Pod pod = JobPod("part" + std::to_string(i % 2), i, nodes[i]);
      pod.labels = pod.labels.With("jobset.sigs.k8s.io/jobset-name", "train");
      Add(fleet_, pod);
    }
  }

  // Groups of two pods, on neighbouring nodes.
  void AddLeaderWorkerSet(const Names& nodes) {
    for (int i = 0; i < std::ssize(nodes); ++i) {
      Pod pod = BarePod("lws-" + std::to_string(i), nodes[i], 8);
      const std::string group = std::to_string(i / 2);
      pod.labels = {{"app", "lws"},
                    {"model", "m"},
                    {"leaderworkerset.sigs.k8s.io/name", "lws"},
                    {"leaderworkerset.sigs.k8s.io/group-index", group}};
      pod.annotations = {{"leaderworkerset.sigs.k8s.io/size", "2"}};
      pod.controller = {"apps/v1", "StatefulSet",
                        i % 2 == 0 ? "lws" : "lws-" + group};
      Add(fleet_, pod);
    }
  }

  Names AddSubBlock(const std::string& id, int hosts_in_use) {
    Node node_template = WithPendingEvent(GpuNode("", "a4"));
    node_template.hardware.sub_block = id;
    node_template.hardware.reservation = "r";
    reservation_.sub_blocks.push_back(
        {.name = id, .id = id, .hosts = 8, .hosts_in_use = hosts_in_use});
    Add(fleet_, reservation_);
    return AddNodes(fleet_, node_template, 4);
  }

  Reservation reservation_ = {.name = "r", .zone = kZone, .grouped = true};
};

TEST_F(Units, OnePendingHostExpandsToItsSlice) {
  const Names slice = AddNodes(fleet_, TpuNode(""), 4);
  SetDue(slice[1], 100);
  // A host that is down reports no chips, which must not change slice
  // membership.
  EditNode(slice[3], [](Node& node) { node.allocatable.tpus = 0; });
  const v1::Plan plan = Plan();
  EXPECT_THAT(GetWaveSizes(plan), ElementsAre(4));
  EXPECT_EQ(plan.added(0).nodes_size(), 3);
  EXPECT_EQ(Plan("batch_size: 3").blocked(0).budget(), "batch size");
  EXPECT_EQ(Plan("skip_nodes: tpu-000").blocked(0).reason(),
            v1::SKIPPED_MEMBER);
}

TEST_F(Units, SingleHostTpusGoOneByOne) {
  AddNodes(fleet_, WithPendingEvent(TpuNode("", "tpu", "2x2x1")), 3);
  EXPECT_THAT(GetWaveSizes(Plan("batch_size: 1")), ElementsAre(1, 1, 1));
}

TEST_F(Units, AnNvlinkDomainIsNeverSplit) {
  for (const char* clique : {"c.1", "c.2"}) {
    Node node_template = WithPendingEvent(GpuNode("", "a4x"));
    node_template.labels =
        node_template.labels.With("nvidia.com/gpu.clique", clique);
    AddNodes(fleet_, node_template, 18);
  }
  EXPECT_THAT(GetWaveSizes(Plan("batch_size: 30")), ElementsAre(18, 18));
}

TEST_F(Units, ASubBlockIsAUnitOnlyWhereMaintenanceIsGrouped) {
  AddSubBlock("s1", 4);
  AddSubBlock("s2", 4);
  EXPECT_THAT(GetWaveSizes(Plan("batch_size: 6")), ElementsAre(4, 4));
  reservation_.grouped = false;
  Add(fleet_, reservation_);
  EXPECT_THAT(GetWaveSizes(Plan("batch_size: 6")), ElementsAre(6, 2));
}

TEST_F(Units, ASubBlockWithOthersVmsIsRefused) {
  AddSubBlock("s1", 5);
  EXPECT_EQ(Plan().blocked(0).reason(), v1::FOREIGN_VMS);
}

TEST_F(Units, AFaultyHostInAllCapacityModeIsRefused) {
  EditNode(AddSubBlock("s1", 4)[0], [](Node& node) { node.faulty = true; });
  EXPECT_TRUE(Plan().ok());
  reservation_.all_capacity = true;
  Add(fleet_, reservation_);
  EXPECT_EQ(Plan().blocked(0).reason(), v1::FAULTY_HOST);
}

TEST_F(Units, ThePolicyCanDeclareUnits) {
  AddDue("a", 2, "z1");
  AddDue("a", 2, "z2");
  EXPECT_THAT(GetWaveSizes(Plan(
                  "{batch_size: 3, unit_labels: topology.kubernetes.io/zone}")),
              ElementsAre(2, 2));
}

TEST_F(Units, AJobSetOverTwoPoolsGoesInOneWave) {
  const Names a = AddDue("a", 3);
  const Names b = AddDue("b", 3);
  AddJobSet({a[0], b[1], a[2], b[2]});
  const v1::Plan plan = Plan("batch_size: 4");
  EXPECT_THAT(plan.waves(0).nodes(), ElementsAre(a[0], a[2], b[1], b[2]));
  EXPECT_THAT(plan.tasks(0).gangs(), ElementsAre("JobSet default/train"));

  selection_.add_pools("a");
  EXPECT_THAT(Plan().added(0).nodes(), ElementsAre(b[1], b[2]));
}

TEST_F(Units, OnlyABudgetSplitsAJobWhichThenIdlesThroughout) {
  AddJob(fleet_, "train", AddDue("train", 4));
  const v1::Plan plan = Plan("batch_size: 2");
  EXPECT_THAT(GetWaveSizes(plan), ElementsAre(2, 2));
  EXPECT_NEAR(plan.cost().idle_accelerator_hours(), 4 * 8 * 5, 1);
  EXPECT_NEAR(plan.cost().accelerator_hours(), 4 * 8 * 10, 1);
  EXPECT_EQ(plan.cost().floor_accelerator_hours(), 4 * 8 * 4);
}

TEST_F(Units, AJobsOtherNodesAreCountedAsIdle) {
  Names nodes = AddNodes(fleet_, GpuNode("", "train"), 3);
  AddJob(fleet_, "train", nodes);
  SetDue(nodes[0], 100);
  const v1::Plan plan = Plan();
  EXPECT_THAT(GetWaveSizes(plan), ElementsAre(1));
  EXPECT_NEAR(plan.cost().idle_accelerator_hours(), 2 * 8 * 5, 1);
}

TEST_F(Units, AnIndexedJobOfIndependentPodsIsNoGang) {
  AddJob(fleet_, "sweep", AddDue("a", 3));
  EXPECT_EQ(Plan().tasks_size(), 1);
  EXPECT_EQ(Plan("independent_pods: app=sweep").tasks_size(), 3);
}

TEST_F(Units, AJobThatIsNoGangCostsAllThatItsSuspensionStops) {
  const Names nodes = AddNodes(fleet_, GpuNode("", "train"), 3);
  AddJob(fleet_, "sweep", nodes);
  SetDue(nodes[0], 100);
  const v1::Plan plan = Plan("independent_pods: app=sweep");
  EXPECT_NEAR(plan.cost().idle_accelerator_hours(), 2 * 8 * 5, 1);
  EXPECT_EQ(plan.workloads(0).lowest_available(), 0);
  // Its pods are evicted one by one where a budget forbids suspending it.
  Add(fleet_, MinAvailable("sweep", 2));
  EXPECT_EQ(Plan("independent_pods: app=sweep").workloads(0).lowest_available(),
            2);
}

TEST_F(Units, SuspensionDoesNotBypassAPdb) {
  AddJob(fleet_, "train", AddDue("train", 4));
  Add(fleet_, MinAvailable("train", 2));
  EXPECT_EQ(Plan().waves_size(), 0);
}

TEST_F(Units, APdbThatCountsPodsLosesWholeGroups) {
  const Names nodes = AddDue("serve", 8);
  AddLeaderWorkerSet(nodes);
  Add(fleet_, MaxUnavailable("lws", 3));
  const v1::Plan plan = Plan();
  EXPECT_THAT(GetWaveSizes(plan), ElementsAre(2, 2, 2, 2));
  EXPECT_EQ(plan.lower_bound_waves(), 4);
  for (int i = 0; i < 8; i += 2)
    EXPECT_EQ(FindWave(plan, nodes[i]), FindWave(plan, nodes[i + 1]));
}

TEST_F(Units, AFloorCountsAGroupAsOneReplica) {
  AddLeaderWorkerSet(AddDue("serve", 8));
  EXPECT_THAT(GetWaveSizes(Plan("floors: [{labels: model, keep: 2}]")),
              ElementsAre(4, 4));
}

TEST_F(Units, KubeDnsOnATrainingNodeChangesNoWave) {
  const Names train = AddDue("train", 4);
  AddJob(fleet_, "train", train);
  AddNodes(fleet_, CpuNode(""), 1);
  const v1::Plan without = Plan();
  AddDeployment(fleet_, "kube-dns", {train[0], train[1]}, 0);
  Add(fleet_, MaxUnavailable("kube-dns", 1));
  const v1::Plan with = Plan();
  ASSERT_EQ(with.waves_size(), 1);
  EXPECT_EQ(with.waves(0).DebugString(), without.waves(0).DebugString());
  EXPECT_EQ(with.tasks(0).moves_size(), 2);
}

TEST_F(Units, SpotAndShortLivedNodesAreLeftOutWithTheirReasons) {
  const Names nodes = AddDue("a", 3);
  EditNode(nodes[0], [](Node& node) {
    node.hardware.provisioning = Provisioning::kSpot;
  });
  for (const int i : {1, 2}) {
    EditNode(nodes[i], [](Node& node) {
      node.hardware.provisioning = Provisioning::kFlexStart;
      node.end_of_life = kNow + absl::Hours(72);
    });
  }
  SetDue(nodes[2], 24);
  const v1::Plan plan = Plan();
  EXPECT_TRUE(plan.ok());
  EXPECT_THAT(plan.waves(0).nodes(), ElementsAre(nodes[2]));
  EXPECT_EQ(plan.left_out(0).reason(), v1::SPOT);
  EXPECT_EQ(plan.left_out(1).reason(), v1::SHORT_LIVED);
  EXPECT_THAT(GetWaveSizes(Plan("maintain_spot: true")), ElementsAre(2));
}

}  // namespace
}  // namespace hostwave::test
