#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <memory>
#include <string>

#include "base/times.h"
#include "hostwave/simulator.h"
#include "support/builders.h"

namespace hostwave::test {
namespace {

// Two pods, app-0 and app-1, whose classification an injected object changes.
class ReclassificationTest : public testing::Test {
 protected:
  void CreateSimulator(const OwnerRef& owner, bool ready) {
    Add(fleet_, CpuNode("node"));
    for (const char* name : {"app-0", "app-1"}) {
      Pod pod = DeploymentPod("app", name, "node", /*gpus=*/0);
      pod.controller = owner;
      pod.ready = ready;
      Add(fleet_, pod);
    }
    v1::Plan plan;
    *plan.mutable_request()->mutable_now() = ToProto(kNow);
    simulator_ = Simulator::Create(fleet_, plan).value();
  }

  // Deletes the pod, and advances the clock by one hour.
  void DeletePod(const std::string& name) {
    v1::Action action;
    v1::PodRef& ref = *action.mutable_delete_pod();
    ref.set_namespace_("default");
    ref.set_name(name);
    ref.set_uid(fleet_.pod(*fleet_.FindPod("default", name)).uid);
    ASSERT_EQ(simulator_->Apply(action).outcome(), v1::ActionResult::DONE);
    const absl::Time end = simulator_->now() + absl::Hours(1);
    while (simulator_->now() < end) ASSERT_TRUE(simulator_->Observe(end).ok());
  }

  Fleet fleet_;
  std::unique_ptr<Simulator> simulator_;
};

// A Running pod with no Ready peer is healthy only while no PDB selects it.
TEST_F(ReclassificationTest, AuditorSubtractsAPodThatANewPdbMadeUnhealthy) {
  CreateSimulator({"apps/v1", "ReplicaSet", "app"}, /*ready=*/false);
  ASSERT_TRUE(simulator_->Inject(MaxUnavailable("app", 1)).ok());
  DeletePod("app-1");
  const v1::Audit audit = simulator_->Audit();
  ASSERT_THAT(audit.availability(), testing::SizeIs(1));
  EXPECT_EQ(audit.availability(0).replicas(), 2);
  EXPECT_LT(audit.availability(0).lowest_available(), 2);
}

// A StatefulSet that is not in the fleet is assumed to be ordered.
TEST_F(ReclassificationTest, StatefulSetThatBecameParallelReplacesItsPod) {
  CreateSimulator({"apps/v1", "StatefulSet", "app"}, /*ready=*/true);
  const Controller owner = {.api_version = "apps/v1",
                            .kind = "StatefulSet",
                            .name = "app",
                            .parallel_pod_management = true};
  ASSERT_TRUE(simulator_->Inject(owner).ok());
  DeletePod("app-1");
  EXPECT_TRUE(simulator_->fleet().FindPod("default", "app-1").has_value());
}

}  // namespace
}  // namespace hostwave::test
