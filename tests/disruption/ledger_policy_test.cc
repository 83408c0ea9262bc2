// The Ledger under the parts of a policy that are not budgets, and its default
// budgets.

#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "hostwave/ledger.h"
#include "hostwave/request.h"
#include "support/builders.h"

namespace hostwave::test {
namespace {

using testing::HasSubstr;

class LedgerPolicy : public testing::Test {
 protected:
  absl::StatusOr<Ledger> Create(const std::string& policy = "{}") {
    AddDaemonSet(fleet_);
    return Ledger::Create(fleet_, ParsePolicy(policy, "policy").value(), kNow);
  }

  v1::Reason GetReason(Ledger& ledger, double hours) const {
    return ledger.Check({nodes_[0]}, kNow + absl::Hours(hours))
        ->refusal()
        .reason();
  }

  Fleet fleet_;
  const Names nodes_ = AddNodes(fleet_, WithPendingEvent(GpuNode("")), 2);
};

TEST_F(LedgerPolicy, AnOutageMustFitTheWindowsAndAvoidTheBlackouts) {
  Ledger ledger = Create(
                      "{windows: [{from: '00:00', to: '08:00'}], blackouts: "
                      "[{from: 2027-03-02, to: 2027-03-02}]}")
                      .value();
  EXPECT_EQ(GetReason(ledger, 1), v1::REASON_UNSPECIFIED);
  EXPECT_EQ(GetReason(ledger, 4), v1::OUTSIDE_WINDOW);
  EXPECT_EQ(GetReason(ledger, 25), v1::OUTSIDE_WINDOW);
  const v1::Admission admission =
      ledger.TryAdmit({nodes_[0]}, kNow + absl::Hours(25)).value();
  EXPECT_FALSE(admission.admitted());
  EXPECT_EQ(admission.refusal().fix(), "wait until 2027-03-03T00:00:00Z");
}

TEST_F(LedgerPolicy, AFixedEventOverridesTheWindows) {
  Ledger ledger = Create("windows: [{from: '00:00', to: '08:00'}]").value();
  EXPECT_EQ(GetReason(ledger, 30 * 24 - 2), v1::OUTSIDE_WINDOW);
  EXPECT_EQ(GetReason(ledger, 30 * 24 - 0.5), v1::REASON_UNSPECIFIED);
}

TEST_F(LedgerPolicy, AJobIsAwaitedUntilTheLastSafeTime) {
  AddJob(fleet_, "train", nodes_);
  Ledger ledger = Create("{when_idle: true, deadline: 48h}").value();
  EXPECT_EQ(GetReason(ledger, 42), v1::JOB_RUNNING);
  EXPECT_EQ(GetReason(ledger, 43), v1::REASON_UNSPECIFIED);
}

TEST_F(LedgerPolicy, TyposAreRejectedAsInAPlan) {
  EXPECT_THAT(Create("skip_nodes: [gpu-999]").status().message(),
              HasSubstr("gpu-999"));
  EXPECT_THAT(Create("floors: [{labels: [modle], keep: 1}]").status().message(),
              HasSubstr("modle"));
  v1::Policy policy;
  policy.add_windows()->add_days("Caturday");
  EXPECT_THAT(Ledger::Create(fleet_, policy, kNow).status().message(),
              HasSubstr("Caturday"));
}

TEST_F(LedgerPolicy, NoQueryAndNoMoveWidensADefaultBudget) {
  AddDeployment(fleet_, "llama", nodes_, 1);
  Ledger ledger = Create().value();
  EXPECT_FALSE(ledger.Check(nodes_)->admitted());
  ASSERT_TRUE(
      ledger.Apply(DeploymentPod("llama", "llama-1", nodes_[0], 1)).ok());
  EXPECT_EQ(ledger.Check({nodes_[0]})->moves_size(), 1);
  EXPECT_EQ(ledger.Budgets().at(0).limit(), 1);
}

TEST_F(LedgerPolicy, ADefaultBudgetIsWidenedOnlyForPodsThatCannotMove) {
  AddDeployment(fleet_, "llama", {nodes_[0], nodes_[0]}, 4);
  EXPECT_FALSE(Create()->Budgets().at(0).widened());
  AddJob(fleet_, "train", {nodes_[1]});
  EXPECT_EQ(Create()->Budgets().at(0).limit(), 2);
}

}  // namespace
}  // namespace hostwave::test
