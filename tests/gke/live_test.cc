#include "hostwave/live.h"

#include <unistd.h>

#include <filesystem>

#include "base/times.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "hostwave/plan.h"
#include "hostwave/simulator.h"
#include "support/builders.h"

namespace hostwave::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class RunLiveTest : public testing::Test {
 protected:
  void SetUp() override {
    AddNodes(fleet_, WithPendingEvent(GpuNode("")), 1);
    AddDaemonSet(fleet_);
    v1::PlanRequest request;
    *request.mutable_now() = ToProto(kNow);
    plan_ = MakePlan(fleet_, request).value();
  }
  void TearDown() override { std::filesystem::remove(options_.journal); }

  absl::StatusOr<v1::RunReport> RunOnSimulator() {
    simulator_ = Simulator::Create(fleet_, plan_).value();
    options_.executor = simulator_.get();
    return RunLive(plan_, options_);
  }

  Fleet fleet_;
  v1::Plan plan_;
  std::unique_ptr<Simulator> simulator_;
  LiveOptions options_ = {
      .journal = testing::TempDir() + std::to_string(getpid()) + ".live",
      .run = {.poll = absl::Hours(1)}};
};

TEST_F(RunLiveTest, ReportsTheDifferenceBeforeConfirmAndTheJournal) {
  AddJob(fleet_, "late", {"gpu-000"});
  std::vector<std::string> calls;
  options_.cluster.warn = [&](absl::string_view text) {
    calls.emplace_back(text);
  };
  options_.confirm = [&](const std::string& journal) {
    calls.push_back(journal);
    return false;
  };
  EXPECT_TRUE(absl::IsFailedPrecondition(RunOnSimulator().status()));
  EXPECT_THAT(calls, ElementsAre(HasSubstr("Job default/late")));

  calls.clear();
  options_.allow_unlisted_jobs = true;
  EXPECT_TRUE(absl::IsCancelled(RunOnSimulator().status()));
  EXPECT_THAT(calls,
              ElementsAre(HasSubstr("Job default/late"), options_.journal));
  EXPECT_FALSE(std::filesystem::exists(options_.journal));
}

TEST_F(RunLiveTest, FirstStepSeesWhatChangedDuringConfirm) {
  options_.confirm = [this](const std::string&) {
    return simulator_->Inject(GpuNode("gpu-000")).ok();  // Cancels its event.
  };
  int cordon_count = 0;
  options_.run.on_event = [&](const v1::RunEvent& event) {
    cordon_count += event.action().has_cordon() ? 1 : 0;
  };
  const v1::RunReport report = RunOnSimulator().value();
  EXPECT_EQ(report.units(0).outcome(), v1::Unit::NOTHING_PENDING);
  EXPECT_EQ(cordon_count, 0);
}

}  // namespace
}  // namespace hostwave::test
