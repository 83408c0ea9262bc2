#include <memory>
#include <string>

#include "base/times.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "hostwave/simulator.h"
#include "support/builders.h"

namespace hostwave::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;
using v1::Action;
using v1::ActionResult;

constexpr char kTarget[] = "1.34.1-gke.200";

// Drives the pool "gpu" with no runner.
class SimulatedPool : public testing::Test {
 protected:
  void Start(int max_surge, int max_unavailable) {
    AddDaemonSet(fleet_);
    pool_.max_surge = max_surge;
    pool_.max_unavailable = max_unavailable;
    Add(fleet_, pool_);
    *plan_.mutable_request()->mutable_now() = ToProto(kNow);
    simulator_ = Simulator::Create(fleet_, plan_, options_).value();
  }

  void AddFloor(int keep) {
    policy_.add_floors()->add_labels("app");
    policy_.mutable_floors(0)->set_keep(keep);
  }

  void AdvanceTime(absl::Duration duration) {
    const absl::Time until = simulator_->now() + duration;
    do {
      for (const v1::Operation& operation :
           simulator_->Observe(until).value().operations)
        last_operation_ = operation;
    } while (simulator_->now() < until);
  }

  ActionResult Upgrade(const Names& nodes = {}) {
    Action action;
    if (nodes.empty()) {
      action.mutable_upgrade_pool()->set_pool("gpu");
      action.mutable_upgrade_pool()->set_version(kTarget);
    } else {
      action.mutable_upgrade_nodes()->set_pool("gpu");
      action.mutable_upgrade_nodes()->set_version(kTarget);
      action.mutable_upgrade_nodes()->mutable_nodes()->Add(nodes.begin(),
                                                           nodes.end());
    }
    return simulator_->Apply(action);
  }

  ActionResult::Outcome Cancel(const std::string& operation) {
    Action action;
    action.mutable_cancel_operation()->set_name(operation);
    return simulator_->Apply(action).outcome();
  }

  void Cordon(const std::string& node) {
    Action action;
    action.mutable_cordon()->set_name(node);
    ASSERT_EQ(simulator_->Apply(action).outcome(), ActionResult::DONE);
  }

  ActionResult ReadPool() {
    Action action;
    action.mutable_read_pool()->set_name("gpu");
    return simulator_->Apply(action);
  }

  ActionResult::Outcome DeletePool() {
    Action action;
    action.mutable_delete_pool()->set_pool("gpu");
    action.mutable_delete_pool()->set_definition(ReadPool().definition());
    return simulator_->Apply(action).outcome();
  }

  void RemovePod(const std::string& name) {
    ASSERT_TRUE(simulator_->Inject(Removal{"Pod", "default", name}).ok());
  }

  const Fleet& fleet() const { return simulator_->fleet(); }
  template <typename Predicate>
  Names FindNodes(Predicate predicate) const {
    Names names;
    for (const NodeId id : fleet().SortedByName(fleet().nodes())) {
      if (predicate(fleet().node(id))) names.push_back(fleet().node(id).name);
    }
    return names;
  }
  Names FindUpgraded() const {
    return FindNodes([](const Node& node) { return node.version == kTarget; });
  }
  Names FindCordoned() const {
    return FindNodes([](const Node& node) { return node.cordoned; });
  }

  Fleet fleet_;
  NodePool pool_ = {.name = "gpu", .version = kVersion};
  v1::Plan plan_;
  v1::Policy& policy_ = *plan_.mutable_request()->mutable_policy();
  SimulatorOptions options_;
  std::unique_ptr<Simulator> simulator_;
  v1::Operation last_operation_;
};

TEST_F(SimulatedPool, DoesNotWaitForPodsBetweenNodes) {
  AddDeployment(fleet_, "llama", AddNodes(fleet_, GpuNode(""), 4));
  AddFloor(3);
  Start(0, 1);
  Upgrade();
  AdvanceTime(absl::Minutes(61));
  EXPECT_THAT(FindUpgraded(), SizeIs(4));
  EXPECT_EQ(last_operation_.state(), v1::Operation::SUCCEEDED);
  EXPECT_THAT(simulator_->Audit().broken_by_surges(),
              ElementsAre(HasSubstr("app=llama")));
}

// A floor of 50% over two serving replicas and a Job of two pods.
class FloorWithJob : public SimulatedPool {
 protected:
  void SetUp() override {
    AddDeployment(fleet_, "llama", AddNodes(fleet_, GpuNode(""), 2));
    AddJob(fleet_, "train", AddNodes(fleet_, GpuNode("", "batch"), 2));
    for (const PodId id : fleet_.pods()) {
      Pod pod = fleet_.pod(id);
      pod.labels = pod.labels.With("model", "m1");
      Add(fleet_, std::move(pod));
    }
    policy_.add_floors()->add_labels("model");
    policy_.mutable_floors(0)->set_keep_percent(50);
    Start(0, 1);
  }

  Names EvictAndAudit(const std::string& pod) {
    Action action;
    action.mutable_evict()->set_namespace_("default");
    action.mutable_evict()->set_name(pod);
    action.mutable_evict()->set_uid(
        fleet().pod(*fleet().FindPod("default", pod)).uid);
    EXPECT_EQ(simulator_->Apply(action).outcome(), ActionResult::DONE);
    const v1::Audit audit = simulator_->Audit();
    return {std::from_range, audit.broken_budgets()};
  }
};

TEST_F(FloorWithJob, ExcludesEndedJob) {
  RemovePod("train-0");
  RemovePod("train-1");
  EXPECT_THAT(EvictAndAudit("llama-0"), IsEmpty());
  EXPECT_THAT(EvictAndAudit("llama-1"), SizeIs(1));
}

TEST_F(FloorWithJob, CountsIndependentPodThatIsReplacedUnderAnotherName) {
  policy_.set_independent_pods("app=train");
  policy_.mutable_floors(0)->set_keep_percent(100);
  Start(0, 1);
  Pod pod = fleet().pod(*fleet().FindPod("default", "train-0"));
  RemovePod("train-0");
  pod.name = pod.uid = "train-2";
  ASSERT_TRUE(simulator_->Inject(pod).ok());
  EXPECT_THAT(EvictAndAudit("llama-0"), SizeIs(1));
}

TEST_F(FloorWithJob, CountsJobWithRemainingPod) {
  RemovePod("train-0");
  EXPECT_THAT(EvictAndAudit("llama-0"), SizeIs(1));
}

TEST_F(FloorWithJob, CountsJobWhosePodIsRecreated) {
  const Pod pod = fleet().pod(*fleet().FindPod("default", "train-0"));
  RemovePod("train-0");
  RemovePod("train-1");
  ASSERT_TRUE(simulator_->Inject(pod).ok());
  EXPECT_THAT(EvictAndAudit("llama-0"), SizeIs(1));
}

TEST_F(SimulatedPool, UpgradesOneZoneAtATime) {
  const Names first_zone = AddNodes(fleet_, GpuNode(""), 2);
  AddNodes(fleet_, GpuNode("", "gpu", "us-central1-b"), 2);
  Start(0, 3);
  Upgrade();
  AdvanceTime(absl::Minutes(17));
  EXPECT_EQ(FindUpgraded(), first_zone);
}

TEST_F(SimulatedPool, CreatesASurgeNodeBeforeItCordons) {
  AddDeployment(fleet_, "llama", AddNodes(fleet_, GpuNode(""), 1));
  Start(1, 0);
  Upgrade();
  EXPECT_THAT(FindUpgraded(), IsEmpty());
  while (FindUpgraded().empty()) AdvanceTime(absl::Seconds(1));
  EXPECT_THAT(FindCordoned(), IsEmpty());
  AdvanceTime(absl::Minutes(1));
  EXPECT_THAT(FindCordoned(), ElementsAre("gpu-000"));
}

TEST_F(SimulatedPool, KeepsOnlyTheNameUnderMaxUnavailable) {
  AddNodes(fleet_, WithPendingEvent(GpuNode(""), kNow), 1);
  Start(0, 1);
  Cordon("gpu-000");
  Upgrade();
  AdvanceTime(absl::Hours(1));
  const Node& node = fleet().node(fleet().FindNode("gpu-000").value());
  EXPECT_NE(node.uid, fleet_.node(*fleet_.FindNode("gpu-000")).uid);
  EXPECT_EQ(node.version, kTarget);
  EXPECT_EQ(node.held_by, "");
  EXPECT_FALSE(node.cordoned);
  EXPECT_TRUE(node.ready);
}

TEST_F(SimulatedPool, HonorsAPdbForAnHour) {
  AddDeployment(fleet_, "llama", AddNodes(fleet_, GpuNode(""), 1));
  Add(fleet_, MinAvailable("llama", 1));
  Start(0, 1);
  Upgrade();
  AdvanceTime(absl::Minutes(59));
  EXPECT_THAT(simulator_->Audit().broken_budgets(), IsEmpty());
  AdvanceTime(absl::Minutes(3));
  EXPECT_THAT(simulator_->Audit().broken_by_surges(),
              ElementsAre("PDB default/llama"));
}

TEST_F(SimulatedPool, UpgradesASliceInOneStep) {
  AddNodes(fleet_, TpuNode("", "gpu"), 4);
  Start(1, 0);
  Upgrade();
  AdvanceTime(absl::Minutes(16));
  EXPECT_THAT(FindUpgraded(), SizeIs(4));
}

TEST_F(SimulatedPool, FinishesOnlyTheNodesUnderWayAfterACancel) {
  AddNodes(fleet_, GpuNode(""), 5);
  Start(1, 1);
  const std::string operation = Upgrade().operation();
  AdvanceTime(absl::Minutes(1));
  EXPECT_EQ(Cancel(operation), ActionResult::DONE);
  EXPECT_EQ(ReadPool().operation(), operation);
  EXPECT_EQ(FromProto(ReadPool().operation_start()), kNow);
  AdvanceTime(absl::Hours(2));
  EXPECT_THAT(FindUpgraded(), SizeIs(2));
  EXPECT_EQ(last_operation_.state(), v1::Operation::FAILED);
  EXPECT_THAT(last_operation_.error(), HasSubstr("aborted"));

  Upgrade();
  EXPECT_EQ(Cancel(operation), ActionResult::DONE);
  AdvanceTime(absl::Hours(2));
  EXPECT_THAT(FindUpgraded(), SizeIs(5));
}

TEST_F(SimulatedPool, UpgradesNothingAfterAnEarlyCancel) {
  AddNodes(fleet_, GpuNode(""), 2);
  Start(1, 0);
  Cancel(Upgrade().operation());
  AdvanceTime(absl::Hours(1));
  EXPECT_THAT(FindUpgraded(), IsEmpty());
  EXPECT_EQ(last_operation_.state(), v1::Operation::FAILED);
}

TEST_F(SimulatedPool, EndsTheOperationAtAFailedRound) {
  AddNodes(fleet_, GpuNode(""), 3);
  options_.faults.failed_upgrade = 1;
  Start(1, 0);
  Upgrade();
  AdvanceTime(absl::Hours(1));
  EXPECT_LE(FindUpgraded().size(), 1);
  EXPECT_EQ(last_operation_.state(), v1::Operation::FAILED);
}

TEST_F(SimulatedPool, HonorsANodeListAndAuditsItsDrain) {
  AddDeployment(fleet_, "llama", {AddNodes(fleet_, GpuNode(""), 4)[0]});
  Start(0, 1);
  Cordon("gpu-000");
  Cordon("gpu-001");
  const Names listed = {"gpu-000", "gpu-001", "gpu-002"};
  Upgrade(listed);
  AdvanceTime(absl::Hours(2));
  EXPECT_EQ(FindUpgraded(), listed);
  EXPECT_THAT(simulator_->Audit().violations(),
              ElementsAre(HasSubstr("gpu-000"), HasSubstr("gpu-002")));
}

TEST_F(SimulatedPool, RefusesANodeList) {
  AddNodes(fleet_, GpuNode(""), 2);
  options_.node_list_support = NodeListSupport::kRefused;
  Start(0, 1);
  EXPECT_EQ(Upgrade({"gpu-000"}).outcome(), ActionResult::REFUSED);
  EXPECT_EQ(Upgrade().outcome(), ActionResult::ACCEPTED);
}

TEST_F(SimulatedPool, IgnoresANodeList) {
  AddNodes(fleet_, GpuNode(""), 2);
  options_.node_list_support = NodeListSupport::kIgnored;
  Start(0, 1);
  Upgrade({"gpu-000"});
  AdvanceTime(absl::Hours(1));
  EXPECT_THAT(FindUpgraded(), SizeIs(2));
}

TEST_F(SimulatedPool, ReportsADeletionWithoutATrial) {
  Start(1, 0);
  EXPECT_EQ(DeletePool(), ActionResult::ACCEPTED);
  EXPECT_THAT(simulator_->Audit().violations(),
              ElementsAre(HasSubstr("no accepted trial")));
}

TEST_F(SimulatedPool, CreatesOneTrialPoolDespiteAStockOut) {
  options_.faults.stock_out = 1;
  Start(1, 0);
  Action create;
  create.mutable_create_trial_pool()->set_name("trial");
  create.mutable_create_trial_pool()->set_pool("gpu");
  EXPECT_EQ(simulator_->Apply(create).outcome(), ActionResult::REFUSED);
  create.mutable_create_trial_pool()->set_definition(ReadPool().definition());
  Action remove;
  *remove.mutable_delete_trial_pool() = create.create_trial_pool();

  EXPECT_EQ(simulator_->Apply(create).outcome(), ActionResult::ACCEPTED);
  EXPECT_EQ(simulator_->Apply(remove).outcome(), ActionResult::RETRY);
  AdvanceTime(absl::Minutes(5));
  EXPECT_EQ(last_operation_.state(), v1::Operation::SUCCEEDED);
  EXPECT_EQ(simulator_->Apply(create).outcome(), ActionResult::DONE);
  EXPECT_THAT(fleet().pools(), SizeIs(2));
  EXPECT_EQ(simulator_->Apply(remove).outcome(), ActionResult::ACCEPTED);
  AdvanceTime(absl::Minutes(5));
  EXPECT_EQ(simulator_->Apply(remove).outcome(), ActionResult::DONE);
  EXPECT_THAT(fleet().pools(), SizeIs(1));
  EXPECT_EQ(DeletePool(), ActionResult::ACCEPTED);
  EXPECT_THAT(simulator_->Audit().violations(), IsEmpty());
}

TEST_F(SimulatedPool, OnlyUpgradesAnAutopilotManagedPool) {
  pool_.autopilot_managed = true;
  Start(1, 0);
  Action action;
  action.mutable_set_surge()->set_pool("gpu");
  EXPECT_EQ(simulator_->Apply(action).outcome(), ActionResult::REFUSED);
  EXPECT_EQ(DeletePool(), ActionResult::REFUSED);
  EXPECT_EQ(Upgrade().outcome(), ActionResult::ACCEPTED);
}

TEST_F(SimulatedPool, CountsItsNodesAgainstTheBatchSize) {
  AddNodes(fleet_, GpuNode(""), 3);
  policy_.set_batch_size(2);
  Start(0, 3);
  Upgrade();
  AdvanceTime(absl::Hours(1));
  EXPECT_THAT(simulator_->Audit().broken_by_surges(),
              ElementsAre("batch size"));
}

// The floor allows one replica to be down, and one of its three is in the pool.
class OutsideLoss : public SimulatedPool {
 protected:
  void SetUp() override {
    Names nodes = AddNodes(fleet_, GpuNode("", "other"), 2);
    nodes.append_range(AddNodes(fleet_, GpuNode(""), 1));
    AddDeployment(fleet_, "llama", nodes);
    AddFloor(2);
    Start(0, 1);
  }
};

TEST_F(OutsideLoss, BeforeTheRequestIsNotCredited) {
  RemovePod("llama-0");
  Upgrade();
  AdvanceTime(absl::Hours(1));
  EXPECT_THAT(simulator_->Audit().broken_by_surges(), SizeIs(1));
  EXPECT_THAT(simulator_->Audit().credited_budgets(), IsEmpty());
}

TEST_F(OutsideLoss, AfterTheRequestIsCredited) {
  Upgrade();
  AdvanceTime(absl::Seconds(1));
  RemovePod("llama-0");
  AdvanceTime(absl::Hours(1));
  EXPECT_THAT(simulator_->Audit().broken_budgets(), IsEmpty());
  EXPECT_THAT(simulator_->Audit().credited_budgets(),
              ElementsAre(HasSubstr("app=llama")));
}

TEST_F(OutsideLoss, AfterTheRequestDoesNotCreditAnEarlierOne) {
  RemovePod("llama-0");
  Upgrade();
  AdvanceTime(absl::Seconds(1));
  RemovePod("llama-1");
  AdvanceTime(absl::Hours(1));
  EXPECT_THAT(simulator_->Audit().broken_by_surges(), SizeIs(1));
}

TEST_F(OutsideLoss, IsNotCreditedOnceItIsReplaced) {
  const Pod replica = fleet().pod(*fleet().FindPod("default", "llama-0"));
  Upgrade();
  AdvanceTime(absl::Seconds(1));
  RemovePod("llama-0");
  ASSERT_TRUE(simulator_->Inject(replica).ok());
  AdvanceTime(absl::Hours(1));
  EXPECT_THAT(simulator_->Audit().broken_budgets(), IsEmpty());
  EXPECT_THAT(simulator_->Audit().credited_budgets(), IsEmpty());
}

TEST_F(OutsideLoss, IsNotReplacedByAPodThatWasAlreadyStarting) {
  Pod pod = fleet().pod(*fleet().FindPod("default", "llama-2"));
  pod.ready = false;
  ASSERT_TRUE(simulator_->Inject(pod).ok());
  Upgrade();
  AdvanceTime(absl::Seconds(1));
  RemovePod("llama-0");
  pod.ready = true;
  ASSERT_TRUE(simulator_->Inject(pod).ok());
  AdvanceTime(absl::Hours(1));
  EXPECT_THAT(simulator_->Audit().broken_budgets(), IsEmpty());
  EXPECT_THAT(simulator_->Audit().credited_budgets(), SizeIs(1));
}

}  // namespace
}  // namespace hostwave::test
