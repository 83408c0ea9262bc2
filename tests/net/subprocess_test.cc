#include "net/subprocess.h"

#include <unistd.h>

#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "hostwave/live.h"

namespace hostwave::test {
namespace {

TEST(SubprocessTest, HandlesInputAndOutputLargerThanAPipeBuffer) {
  const std::string text(300'000, 'x');
  const SubprocessResult result =
      RunSubprocess({.argv = {"/bin/sh", "-c", "/bin/cat; echo $A >&2; exit 3"},
                     .env = {{"A", "b"}},
                     .input = text})
          .value();
  EXPECT_EQ(result.out, text);
  EXPECT_EQ(result.err, "b\n");
  EXPECT_EQ(result.exit_code, 3);
}

TEST(SubprocessTest, KillsAProgramOnATimeoutOrAStopRequest) {
  Subprocess command = {.argv = {"/bin/sleep", "1000"}};
  const std::stop_source stop;
  command.stop = stop.get_token();
  command.timeout = absl::Milliseconds(1);
  EXPECT_TRUE(absl::IsDeadlineExceeded(RunSubprocess(command).status()));
  command.timeout = absl::InfiniteDuration();
  stop.request_stop();
  EXPECT_TRUE(absl::IsCancelled(RunSubprocess(command).status()));
}

TEST(SubprocessTest, ClosesADescriptorThatIsNotCloseOnExec) {
  const int descriptor = dup(STDERR_FILENO);
  ASSERT_GT(descriptor, STDERR_FILENO);
  const std::string script =
      "test ! -e /proc/self/fd/" + std::to_string(descriptor);
  const auto result = RunSubprocess({.argv = {"/bin/sh", "-c", script}});
  close(descriptor);
  EXPECT_EQ(result.value().exit_code, 0);
}

TEST(CommandHookTest, PassesNamesUnexpandedAndFailsWithTheLastStderrLine) {
  const auto hook = CommandHook(
      R"(read a; echo first >&2; echo "$HOSTWAVE_UNIT $a $2" >&2; exit 1)",
      absl::Minutes(1));
  EXPECT_EQ(hook({.unit = "u", .nodes = {"a;b", "$(c)"}}).message(),
            "exit status 1: u a;b $(c)");
}

}  // namespace
}  // namespace hostwave::test
