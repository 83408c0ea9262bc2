#include "gke/metrics.h"

#include <signal.h>

#include <string>

#include "fixtures/scripted_server.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "net/http.h"

namespace hostwave::test {
namespace {

// A loopback port that was free a moment ago.
std::string FindFreePort() {
  const std::string url = ScriptedServer({Reply()}).endpoint().url;
  return url.substr(url.rfind(':') + 1);
}

TEST(MetricsServerTest, ServesTheLastPublishedTextAtEveryPath) {
  const std::string port = FindFreePort();
  MetricsServer server;
  ASSERT_EQ(server.Start(":" + port), absl::OkStatus());
  HttpClient client({.url = "http://127.0.0.1:" + port, .proxy_url = ""});
  EXPECT_EQ(client.FetchBody({.path = "/metrics"}).value(), "");
  server.Publish("a 1\n");
  EXPECT_EQ(client.FetchBody({.path = "/metrics"}).value(), "a 1\n");
  server.Publish("a 2\n");
  EXPECT_EQ(client.FetchBody({.path = "/"}).value(), "a 2\n");
}

TEST(MetricsServerTest, FailsIfAnotherServerHasThePort) {
  const std::string address = "127.0.0.1:" + FindFreePort();
  MetricsServer first;
  ASSERT_EQ(first.Start(address), absl::OkStatus());
  EXPECT_EQ(MetricsServer().Start(address).message(),
            "cannot serve metrics at " + address + ": Address already in use");
}

TEST(MetricsServerTest, RejectsAnInvalidPort) {
  for (const char* address : {"127.0.0.1", ":0", ":65536", ":http"}) {
    EXPECT_THAT(MetricsServer().Start(address).ToString(),
                testing::HasSubstr("is not HOST:PORT"));
  }
}

TEST(MetricsServerTest, ReleasesThePortIfDestroyedRightAfterStart) {
  const std::string port = FindFreePort();
  for (int i = 0; i < 20; ++i) {
    ASSERT_EQ(MetricsServer().Start(port), absl::OkStatus());
  }
}

TEST(MetricsServerTest, PreservesTheSigpipeDisposition) {
  const sighandler_t original = signal(SIGPIPE, SIG_DFL);
  MetricsServer server;
  EXPECT_EQ(server.Start(FindFreePort()), absl::OkStatus());
  EXPECT_EQ(signal(SIGPIPE, original), SIG_DFL);
}

}  // namespace
}  // namespace hostwave::test
