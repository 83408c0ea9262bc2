#include "hostwave/request.h"

#include "base/times.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace hostwave {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr absl::Time kClock = absl::FromUnixMillis(1800000000750);

std::string GetError(const RequestFlags& flags) {
  return std::string(MakeRequest(flags, kClock).status().message());
}

TEST(Request, UsesTheClockInWholeSecondsUnlessNowIsGiven) {
  EXPECT_EQ(FromProto(MakeRequest({}, kClock)->now()),
            absl::FromUnixSeconds(1800000000));
  EXPECT_EQ(
      MakeRequest({.now = "1970-01-01T01:01+01:00"}, kClock)->now().seconds(),
      60);
}

TEST(Request, FlagsOverrideOnlyTheirPolicyFields) {
  const v1::Policy policy =
      MakeRequest({.strategy = "auto",
                   .deadline = "6h",
                   .policy_text = "{strategy: rolling, deadline: 2d, "
                                  "batch_size: 3, assume_pending: true}"},
                  kClock)
          ->policy();
  EXPECT_EQ(policy.strategy(), v1::AUTO);
  EXPECT_EQ(policy.deadline(), "6h");
  EXPECT_EQ(policy.batch_size(), 3);
  EXPECT_TRUE(policy.assume_pending());
}

TEST(Request, SplitsNamesAtCommas) {
  EXPECT_THAT(
      MakeRequest({.pools = {"a, b", "c"}}, kClock)->selection().pools(),
      ElementsAre("a", "b", "c"));
}

TEST(Request, RejectsInvalidValues) {
  EXPECT_THAT(GetError({.zones = {""}}), HasSubstr("zone: "));
  EXPECT_THAT(GetError({.strategy = "fast"}), HasSubstr("strategy: \"fast\""));
  EXPECT_THAT(GetError({.batch_size = 0}), HasSubstr("less than 1"));
  EXPECT_THAT(GetError({.policy_file = "a", .policy_text = "b"}),
              HasSubstr("not both"));
}

}  // namespace
}  // namespace hostwave
