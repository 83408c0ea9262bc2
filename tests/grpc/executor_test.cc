#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <memory>
#include <optional>
#include <string>

#include "hostwave/grpc.h"
#include "hostwave/load.h"
#include "hostwave/plan.h"
#include "hostwave/report.h"
#include "hostwave/request.h"
#include "hostwave/run.h"
#include "hostwave/simulator.h"
#include "support/paths.h"

namespace hostwave {
namespace {

using ::testing::HasSubstr;
using ::testing::IsEmpty;

// The simulator of the example fleet, as a plug-in.
class PluginTest : public ::testing::Test {
 protected:
  std::unique_ptr<Executor> Connect() {
    return ConnectExecutor(address).value();
  }

  const Fleet fleet =
      LoadFleet({test::GetSourcePath("examples/fleet.json")}).value();
  const v1::Plan plan =
      MakePlan(fleet, MakeRequest({.now = "2027-03-01T09:00Z"}, {}).value())
          .value();
  const std::unique_ptr<Simulator> simulator =
      Simulator::Create(fleet, plan).value();
  std::optional<Server> server =
      Server::Start(*simulator, "127.0.0.1:0").value();
  const std::string address = server->address();
};

TEST_F(PluginTest, PassesTheConformanceSuite) {
  EXPECT_THAT(CheckExecutor(*Connect()), IsEmpty());
}

TEST_F(PluginTest, RunsAPlanLikeAnInProcessExecutor) {
  const RunOptions options = {.poll = absl::Hours(1)};
  const v1::RunReport remote = hostwave::Run(plan, *Connect(), options).value();
  const v1::RunReport local =
      hostwave::Run(plan, *Simulator::Create(fleet, plan).value(), options)
          .value();
  EXPECT_TRUE(remote.ok()) << remote.summary();
  EXPECT_EQ(ToJson(remote), ToJson(local));
  EXPECT_THAT(simulator->Audit().violations(), IsEmpty());
}

TEST_F(PluginTest, SendsTheFullStateToEachNewClient) {
  const Observation first = Connect()->Observe(simulator->now()).value();
  const Observation second = Connect()->Observe(simulator->now()).value();
  EXPECT_TRUE(second.resync);
  EXPECT_GT(second.changes.size(), fleet.nodes().size());
  EXPECT_EQ(WriteChanges(second.changes), WriteChanges(first.changes));
}

TEST_F(PluginTest, AnActionsOutcomeIsUnknownAfterShutdown) {
  const std::unique_ptr<Executor> executor = Connect();
  ASSERT_TRUE(executor->Observe(simulator->now()).ok());
  server.reset();
  EXPECT_EQ(executor->Apply({}).outcome(), v1::ActionResult::UNKNOWN);
  EXPECT_THAT(executor->Observe(simulator->now()).status().ToString(),
              HasSubstr("UNAVAILABLE: the executor at " + address));
}

TEST_F(PluginTest, DoesNotShareItsPort) {
  EXPECT_TRUE(absl::IsUnavailable(Server::Start(address).status()));
}

// A channel connects only at its first call, and these make none.
TEST(ConnectExecutorTest, TakesPlainTextOnlyOnLoopback) {
  for (const char* address : {"localhost:1", "127.1.2.3:1", "[::1]:1"}) {
    EXPECT_TRUE(ConnectExecutor(address).ok()) << address;
  }
  for (const char* address : {"0.0.0.0:1", "[::]:1", "127.0.0.1.invalid:1"}) {
    EXPECT_THAT(ConnectExecutor(address).status().ToString(),
                HasSubstr("not loopback"));
  }
  for (const char* address : {"", "localhost", ":1", "localhost:65536"}) {
    EXPECT_THAT(ConnectExecutor(address).status().ToString(),
                HasSubstr("not HOST:PORT"));
  }
}

}  // namespace
}  // namespace hostwave
