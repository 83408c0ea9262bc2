#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "base/message.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "hostwave/report.h"
#include "hostwave/v1/plan.pb.h"
#include "hostwave/v1/run.pb.h"

namespace hostwave {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::Not;

class CommandsTest : public ::testing::Test {
 protected:
  void AddEvent(absl::string_view action,
                v1::ActionResult::Outcome outcome = v1::ActionResult::DONE) {
    v1::RunEvent& event = events_.emplace_back();
    ASSERT_EQ(ReadMessage(action, *event.mutable_action()), absl::OkStatus());
    event.mutable_result()->set_outcome(outcome);
  }

  // The lines that are not comments.
  std::vector<std::string> GetCommands() const {
    std::vector<std::string> lines = absl::StrSplit(
        ToCommands(events_, fleet_, plan_), '\n', absl::SkipEmpty());
    std::erase_if(lines,
                  [](const std::string& line) { return line[0] == '#'; });
    return lines;
  }

  Fleet fleet_;
  v1::Plan plan_;
  std::vector<v1::RunEvent> events_;
};

TEST_F(CommandsTest, AnActionIsPrintedUnderTheTimeWhenItTookEffect) {
  AddEvent("{unit: u, withdraw_maintenance: {name: a}}",
           v1::ActionResult::RETRY);
  AddEvent("{unit: u, withdraw_maintenance: {name: a}}");
  events_.back().mutable_time()->set_seconds(60);
  EXPECT_THAT(
      ToCommands(events_, fleet_, plan_),
      EndsWith(".\n\n# 1970-01-01T00:01:00Z  u\n"
               "kubectl label node a cloud.google.com/perform-maintenance-\n"));
}

TEST_F(CommandsTest, AnExternalCordonIsPreserved) {
  ASSERT_TRUE(fleet_.Apply(Node{.name = "theirs", .cordoned = true}).ok());
  for (const std::string node : {"ours", "theirs"}) {
    AddEvent("cordon: {name: " + node + "}");
    AddEvent("release: {name: " + node + "}");
  }
  EXPECT_THAT(GetCommands(), Contains("kubectl uncordon node/ours"));
  EXPECT_THAT(GetCommands(), Not(Contains("kubectl uncordon node/theirs")));
}

TEST_F(CommandsTest, TheSuspendPatchDependsOnTheJobKind) {
  ASSERT_TRUE(
      fleet_
          .Apply(Controller{.kind = "Workload",
                            .name = "w",
                            .labels = {{"kueue.x-k8s.io/job-uid", "q"}}})
          .ok());
  AddEvent(
      "suspend: {api_version: batch/v1, kind: Job, namespace: ml, name: a}");
  AddEvent("resume: {api_version: kubeflow.org/v1, kind: TFJob, name: b}");
  AddEvent("suspend: {api_version: batch/v1, kind: Job, name: c, uid: q}");
  EXPECT_THAT(
      GetCommands(),
      ElementsAre(R"(kubectl patch job.batch/a --namespace=ml --type=merge )"
                  R"('--patch={"spec":{"suspend":true}}')",
                  HasSubstr(R"({"runPolicy":{"suspend":false}})"),
                  HasSubstr("patch workload.kueue.x-k8s.io/w")));
}

TEST_F(CommandsTest, AJobIsStoppedThroughTheWorkloadOfAQueuedOwner) {
  ASSERT_TRUE(fleet_
                  .Apply(Controller{
                      .kind = "Job",
                      .name = "j",
                      .uid = "inner",
                      .controller = {"example.com/v1", "Bundle", "b", "outer"}})
                  .ok());
  AddEvent(
      "suspend: {api_version: batch/v1, kind: Job, namespace: default, name: "
      "j}");
  EXPECT_THAT(GetCommands(), ElementsAre(HasSubstr("patch job.batch/j")));
  EXPECT_THAT(ToCommands(events_, fleet_, plan_),
              HasSubstr("# If Kueue runs its owner, instead: kubectl get"));
  ASSERT_TRUE(
      fleet_
          .Apply(Controller{.kind = "Bundle",
                            .name = "b",
                            .labels = {{"kueue.x-k8s.io/queue-name", "q"}}})
          .ok());
  EXPECT_THAT(GetCommands(),
              ElementsAre(HasSubstr("job-uid in (inner,outer)")));
}

TEST_F(CommandsTest, ATrialPoolIsEmptyAndHasTheOriginalsFlags) {
  AddEvent("create_trial_pool: {name: t, pool: p, version: v}");
  AddEvent("delete_trial_pool: {name: t, pool: p}");
  EXPECT_THAT(
      GetCommands(),
      ElementsAre("gcloud container node-pools create t --cluster=CLUSTER "
                  "--node-version=v --num-nodes=0 --flags-file=p-flags.yaml "
                  "--no-enable-autoscaling",
                  "gcloud container node-pools delete t --cluster=CLUSTER"));
}

TEST_F(CommandsTest, APerNodeUpgradeUsesCurlAndItsCancellationGcloud) {
  plan_.mutable_cluster()->set_location("l");
  AddEvent("upgrade_nodes: {pool: p, version: v, nodes: [a, b]}");
  AddEvent("cancel_operation: {name: o}");
  EXPECT_THAT(
      GetCommands(),
      ElementsAre("curl --request PUT https://container.googleapis.com/v1beta1/"
                  "projects/PROJECT/locations/l/clusters/CLUSTER/nodePools/p "
                  R"(--json '{"nodeVersion":"v","nodes":["a","b"]}' )"
                  R"sh(--oauth2-bearer "$(gcloud auth print-access-token)")sh",
                  "gcloud container operations cancel o --location=l"));
}

TEST_F(CommandsTest, NamesAreQuotedAndEscaped) {
  plan_.mutable_cluster()->set_name("$(c)");
  AddEvent(R"({unit: "u\nrm", delete_pool: {pool: "it's; rm\n"}})");
  EXPECT_THAT(GetCommands(),
              ElementsAre(R"(gcloud container node-pools delete )"
                          R"x('it'\''s; rm\x0a' '--cluster=$(c)')x"));
}

}  // namespace
}  // namespace hostwave
