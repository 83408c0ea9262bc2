#include <map>
#include <set>

#include "fixtures/fleet_fixture.h"
#include "model/gke_labels.h"
#include "support/random.h"

namespace hostwave::test {
namespace {

namespace names = gke_labels;

Hardware InferHardware(Node node) {
  Fleet fleet;
  node.name = "n";
  Add(fleet, std::move(node));
  return fleet.node(0).hardware;
}

TEST(Labels, SortsAndKeepsTheLastOfAKey) {
  const Labels labels = {{"b", "1"}, {"a", ""}, {"b", "2"}};
  EXPECT_THAT(std::vector(labels.begin(), labels.end()),
              ElementsAre(Labels::Entry("a", ""), Labels::Entry("b", "2")));
  EXPECT_TRUE(labels.Has("a"));
  EXPECT_EQ(labels.Without("a").With("b", "3"), Labels({{"b", "3"}}));
  Labels many;
  for (int i = 0; i < 100; ++i)
    many = many.With(absl::StrCat(i), absl::StrCat(-i));
  EXPECT_EQ(many.Get("77"), "-77");
  EXPECT_FALSE(many.Has("770"));
}

TEST(NodeSet, AgreesWithAnOrderedSet) {
  Random rng(1);
  for (int round = 0; round < 200; ++round) {
    NodeSet sets[2];
    std::set<NodeId> reference[2];
    for (int side : {0, 1}) {
      for (int i = rng.Uniform(0, 40), max_id = rng.Uniform(0, 300); i > 0;
           --i) {
        const NodeId in = rng.Uniform(0, max_id);
        const NodeId out = rng.Uniform(0, 300);
        sets[side].Insert(in);
        reference[side].insert(in);
        sets[side].Erase(out);
        reference[side].erase(out);
      }
    }
    std::vector<NodeId> both, either, first;
    std::ranges::set_intersection(reference[0], reference[1],
                                  std::back_inserter(both));
    std::ranges::set_union(reference[0], reference[1],
                           std::back_inserter(either));
    std::ranges::set_difference(reference[0], reference[1],
                                std::back_inserter(first));
    ASSERT_EQ((sets[0] & sets[1]).ids(), both);
    ASSERT_EQ((sets[0] | sets[1]).ids(), either);
    ASSERT_EQ((sets[0] - sets[1]).ids(), first);
    ASSERT_EQ(sets[0] == sets[1], reference[0] == reference[1]);
    ASSERT_EQ(sets[0] - sets[0], NodeSet());
  }
}

TEST(Hardware, DetectsAcceleratorsByLabelTaintResourceOrMachineType) {
  for (const Node& node :
       {Node{.labels = {{names::kGpu, "nvidia-l4"}}},
        Node{.labels = {{names::kMachineType, "g2-standard-96"}}},
        Node{.taints = {{names::kGpuResource}}},
        Node{.capacity = {.gpus = 1}}}) {
    EXPECT_EQ(InferHardware(node).accelerator_kind, AcceleratorKind::kGpu);
  }
  EXPECT_EQ(InferHardware({.taints = {{names::kTpuResource}}}).accelerator_kind,
            AcceleratorKind::kTpu);
  EXPECT_EQ(InferHardware(CpuNode("")).accelerator_kind,
            AcceleratorKind::kNone);
  EXPECT_EQ(
      InferHardware({.labels = {{names::kMachineType, "a4x-maxgpu-4g-metal"}}})
          .accelerators,
      4);
}

TEST(Hardware, MultiHostFollowsTheMachineTypeAndNotWhatIsAdvertised) {
  const auto is_multi_host = [](const char* machine, int advertised) {
    return InferHardware({.labels = {{names::kMachineType, machine},
                                     {names::kTpuTopology, "2x4"}},
                          .allocatable = {.tpus = advertised},
                          .capacity = {.tpus = advertised}})
        .multi_host_tpu;
  };
  EXPECT_TRUE(is_multi_host("ct6e-standard-4t", 8));
  EXPECT_FALSE(is_multi_host("ct6e-standard-8t", 0));
  EXPECT_TRUE(is_multi_host("", 0));
}

TEST(Hardware, DomainsAreOfNvlinkAndGroupedMachinesOnly) {
  const auto infer_domain = [](const char* accelerator, const Labels& labels) {
    return InferHardware(
               {.labels = labels,
                .hardware = {.pool = "p", .accelerator = accelerator}})
        .domain;
  };
  EXPECT_EQ(infer_domain("nvidia-gb200",
                         {{names::kSubBlock, "s"}, {names::kClique, "c"}}),
            "s");
  EXPECT_EQ(infer_domain("nvidia-gb300", {{names::kClique, "c"}}), "c");
  EXPECT_EQ(infer_domain("nvidia-gb200", {}), "p");
  EXPECT_EQ(infer_domain("tpu7x", {{names::kTpuPartition, "cube"}}), "cube");
  EXPECT_EQ(infer_domain("tpu-v6e-slice", {}), "");
  EXPECT_EQ(infer_domain("nvidia-b200", {{names::kSubBlock, "s"}}), "");
}

TEST(Fleet, APoolOverridesTheReservationLabelUntilItIsRemoved) {
  Fleet fleet;
  Add(fleet,
      Node{.name = "n",
           .labels = {{names::kPool, "p"}, {names::kReservation, "old"}}});
  Add(fleet, Reservation{.name = "new", .hosts = 4});
  Add(fleet, NodePool{.name = "p", .reservation = "new"});
  EXPECT_EQ(fleet.ReservationOf(fleet.node(0))->hosts, 4);
  Add(fleet, NodePool{.name = "p"});
  EXPECT_EQ(fleet.node(0).hardware.reservation, "");
  Add(fleet, Removal{.kind = "NodePool", .name = "p"});
  EXPECT_EQ(fleet.node(0).hardware.reservation, "old");
}

TEST(Fleet, AnInstanceOverridesTheNodeMaintenanceEvent) {
  Fleet fleet;
  Add(fleet, Instance{"n", MaintenanceEvent{.start = kNow,
                                            .reasons = {"FAILURE_GPU"}}});
  Add(fleet, WithPendingEvent(GpuNode("n"), kNow + absl::Hours(1)));
  EXPECT_EQ(fleet.node(0).maintenance->start, kNow);
  EXPECT_TRUE(fleet.node(0).faulty);
  Add(fleet, Instance{"n"});
  EXPECT_EQ(fleet.node(0).maintenance->start, kNow + absl::Hours(1));
  EXPECT_FALSE(fleet.node(0).faulty);
}

TEST(Fleet, IgnoresPoolsOfOtherClusters) {
  Fleet fleet;
  for (const char* cluster : {"prod", "prod-2"}) {
    Add(fleet, Cluster{.name = cluster});
    Add(fleet,
        NodePool{.cluster = cluster, .name = "gpu", .reservation = cluster});
  }
  Add(fleet, GpuNode("unclear"));
  EXPECT_EQ(fleet.cluster(), nullptr);
  EXPECT_TRUE(fleet.pools().empty());
  Add(fleet, GpuNode("gke-prod-2-gpu-a6902ce5-33h2"));
  EXPECT_EQ(fleet.cluster()->name, "prod-2");
  EXPECT_EQ(fleet.node(0).hardware.reservation, "prod-2");
}

TEST(Fleet, RejectsAnUnnamedObjectAndCopiesAreIndependent) {
  Fleet fleet;
  EXPECT_FALSE(fleet.Apply(Node()).ok());
  Add(fleet, GpuNode("n"));
  Fleet copy = fleet;
  Add(copy, Removal{.kind = "Node", .name = "n"});
  EXPECT_TRUE(fleet.FindNode("n"));
  EXPECT_FALSE(copy.FindNode("n"));
  Add(copy, GpuNode("n"));
  EXPECT_EQ(copy.FindNode("n"), fleet.FindNode("n"));
}

TEST(Fleet, AppliesChangesInAnyOrder) {
  Random rng(2);
  Fleet fleet;
  std::map<std::string, std::string> pool_of;
  std::map<std::string, std::string> node_of;
  for (int step = 0; step < 2000; ++step) {
    const std::string node = absl::StrCat("n", rng.Uniform(0, 9));
    const std::string pod = absl::StrCat("p", rng.Uniform(0, 19));
    if (rng.Bernoulli(25)) {
      Add(fleet, GpuNode(node, pool_of[node] = rng.ChooseOneOf({"a", "b"})));
    } else if (rng.Bernoulli(25)) {
      pool_of.erase(node);
      Add(fleet, Removal{"Node", "", node});
    } else if (rng.Bernoulli(70)) {
      Add(fleet, BarePod(pod, node_of[pod] = rng.Bernoulli(20) ? "" : node));
    } else {
      node_of.erase(pod);
      Add(fleet, Removal{"Pod", "default", pod});
    }
    std::map<std::string, std::string> pools, actual_nodes, expected_nodes;
    for (const char* pool : {"a", "b"}) {
      for (const NodeId id : fleet.NodesInPool(pool)) {
        pools[fleet.node(id).name] = pool;
        for (const PodId pod_id : fleet.PodsOn(id)) {
          ASSERT_EQ(fleet.NodeOf(pod_id), id);
          actual_nodes[fleet.pod(pod_id).name] = fleet.node(id).name;
        }
      }
    }
    for (const auto& entry : node_of) {
      if (pool_of.contains(entry.second)) expected_nodes.insert(entry);
    }
    ASSERT_EQ(pools, pool_of);
    ASSERT_EQ(actual_nodes, expected_nodes);
    ASSERT_EQ(fleet.pods().size(), node_of.size());
  }
}

}  // namespace
}  // namespace hostwave::test
