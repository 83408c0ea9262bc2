#include <random>
#include <string>

#include "fixtures/planner_fixture.h"
#include "policy/calendar.h"

namespace hostwave::test {
namespace {

// Six replicas, of which one may be down. kNow is a Monday, at midnight UTC.
class Timing : public PlannerTest {
 protected:
  Timing() : nodes_(AddDue("serve", 6)) {
    AddDeployment(fleet_, "llama", nodes_);
    Add(fleet_, MaxUnavailable("llama", 1));
  }

  const Names nodes_;
};

TEST_F(Timing, TheEarliestDueGoFirst) {
  SetDue(nodes_[4], 6);
  SetDue(nodes_[2], 50);
  const v1::Plan plan = Plan();
  EXPECT_TRUE(plan.ok());
  EXPECT_EQ(FindWave(plan, nodes_[4]), 0);
  EXPECT_EQ(FindWave(plan, nodes_[2]), 1);
}

TEST_F(Timing, ANodeWhoseEventStartsFirstIsReportedWithItsWorkloads) {
  SetDue(nodes_[0], 1);
  SetDue(nodes_[1], 2);
  const v1::Plan plan = Plan();
  EXPECT_FALSE(plan.ok());
  EXPECT_EQ(plan.late(0).reason(), v1::GOOGLE_GOES_FIRST);
  EXPECT_THAT(plan.late(0).nodes(), ElementsAre(nodes_[1]));
  EXPECT_THAT(plan.late(0).workloads(),
              ElementsAre("Deployment default/llama"));
  EXPECT_THAT(plan.late(0).fix(), HasSubstr("raise maxUnavailable to 2"));
}

TEST_F(Timing, ANodeThatWillTakeNoPodBackGoesLastAndIsBlockedIfItIsDueFirst) {
  EditNode(nodes_[0], [](Node& node) { node.cordoned = true; });
  EXPECT_EQ(FindWave(Plan(), nodes_[0]), 5);
  SetDue(nodes_[0], 6);
  const v1::Plan plan = Plan();
  ASSERT_EQ(plan.blocked_size(), 1);
  EXPECT_EQ(plan.blocked(0).reason(), v1::NO_CAPACITY_AFTER_RETURN);
  EXPECT_THAT(plan.blocked(0).nodes(), ElementsAre(nodes_[0]));
}

TEST_F(Timing, AMissedDeadlineGetsAFixThatWorks) {
  const v1::Plan plan = Plan("deadline: 11h");
  EXPECT_EQ(plan.late(0).reason(), v1::DEADLINE_MISSED);
  EXPECT_THAT(plan.late(0).fix(), HasSubstr("raise maxUnavailable to 3"));
  Add(fleet_, MaxUnavailable("llama", 3));
  EXPECT_TRUE(Plan("deadline: 11h").ok());
}

TEST_F(Timing, AFixLeavesTimeForTheCanary) {
  const std::string policy = "{deadline: 11h, canary_nodes: 1}";
  EXPECT_THAT(Plan(policy).late(0).fix(), HasSubstr("maxUnavailable to 6"));
  Add(fleet_, MaxUnavailable("llama", 6));
  EXPECT_TRUE(Plan(policy).ok());
}

TEST_F(Timing, AFixThatWouldNotWorkIsNotOffered) {
  EXPECT_THAT(Plan("{deadline: 6h, canary_nodes: 1}").late(0).fix(),
              testing::Not(HasSubstr("maxUnavailable")));
}

TEST_F(Timing, AFixListsTheNodesThatItDoesNotCover) {
  SetDue(nodes_[0], -1);
  SetDue(nodes_[1], 2);
  EXPECT_THAT(Plan().late(0).fix(), HasSubstr("saves all but 1 node"));
}

TEST_F(Timing, AnEarlierStartIsOfferedOnlyIfItLiesAhead) {
  SetDue(nodes_[0], 6);
  const std::string fix = Plan("start: 10h").late(0).fix();
  ASSERT_THAT(fix, testing::StartsWith("move the start to "));
  EXPECT_TRUE(Plan("start: " + fix.substr(fix.rfind(' ') + 1)).ok());
  SetDue(nodes_[0], -1);
  EXPECT_THAT(Plan("start: 10h").late(0).fix(), HasSubstr("checkpoint"));
}

// A job on three nodes, of which the last has a fixed event in 48 hours.
class FixedJob : public PlannerTest {
 protected:
  FixedJob() : nodes_(AddDue("train", 3)) {
    AddJob(fleet_, "train", nodes_);
    for (const std::string& node : nodes_) SetDue(node, 100, false);
    SetDue(nodes_[2], 48, /*fixed=*/true);
  }

  const Names nodes_;
};

TEST_F(FixedJob, StopsOnceAtGooglesTime) {
  const v1::Plan plan = Plan();
  EXPECT_TRUE(plan.ok());
  EXPECT_THAT(GetWaveSizes(plan), ElementsAre(3));
  EXPECT_NEAR(ToHours(plan.start()), 47.5, 0.1);
  EXPECT_EQ(plan.cost().idle_accelerator_hours(), 0);
}

TEST_F(FixedJob, StopsTwiceWhereThePolicyForbidsThatTime) {
  for (const char* policy :
       {"deadline: 24h", "batch_size: 2", "canary_nodes: 2",
        "windows: [{from: '08:00', to: '18:00'}]"}) {
    EXPECT_THAT(GetWaveSizes(Plan(policy)), ElementsAre(2, 1)) << policy;
  }
  EXPECT_THAT(GetWaveSizes(Plan("start: 60h")), ElementsAre(1, 2));
}

TEST_F(FixedJob, StopsTwiceWhereAnotherNodeIsDueSooner) {
  SetDue(nodes_[0], 20);
  EXPECT_THAT(GetWaveSizes(Plan()), ElementsAre(2, 1));
}

TEST_F(FixedJob, StopsTwiceWhereAnotherFixedEventNeedsTheBudget) {
  SetDue(AddDue("train", 1)[0], 49, /*fixed=*/true);
  const v1::Plan plan = Plan("batch_size: 3");
  EXPECT_TRUE(plan.ok());
  EXPECT_THAT(GetWaveSizes(plan), ElementsAre(2, 1, 1));
}

TEST_F(Timing, AFixedEventIsDrainedAheadAndCountsFromTheDrain) {
  SetDue(nodes_[0], 8, /*fixed=*/true);
  const v1::Plan plan = Plan();
  ASSERT_TRUE(plan.ok());
  EXPECT_EQ(plan.tasks(1).kind(), v1::Task::AWAIT_MAINTENANCE);
  EXPECT_NEAR(ToHours(plan.tasks(1).start()), 7.5, 0.1);
  EXPECT_GE(ToHours(plan.tasks(2).start()), 13);
}

TEST_F(Timing, FixedEventsThatTogetherBreakABudgetAreNotOk) {
  SetDue(nodes_[0], 8, /*fixed=*/true);
  SetDue(nodes_[1], 9, /*fixed=*/true);
  const v1::Refusal refusal = Plan().blocked(0);
  EXPECT_THAT(refusal.nodes(), ElementsAre(nodes_[1]));
  // No pod is moved ahead of a fixed event, so an empty node is no fix.
  EXPECT_EQ(refusal.fix(), "raise maxUnavailable to 2");
}

TEST_F(Timing, AWaveTakesItsMachinesTimeItsGraceAndItsWarmUp) {
  EditPod("llama-0", [](Pod& pod) { pod.grace_period = absl::Minutes(30); });
  const v1::Plan plan = Plan(
      "{start: 2h, durations: {warm_up: 15m, machine_types: [{machine_type: " +
      fleet_.node(0).hardware.machine_type + ", maintenance: 1h}]}}");
  EXPECT_EQ(ToHours(plan.waves(0).start()), 2);
  EXPECT_EQ(ToHours(plan.waves(0).end()), 2 + 1 + 1 + 0.5 + 0.25);
}

TEST_F(Timing, WavesLieInWindowsAcrossMidnightAndOutsideBlackouts) {
  const v1::Plan plan = Plan(R"(
      windows: [{from: "22:00", to: "06:00", time_zone: America/New_York}]
      blackouts: [{days: Wed, time_zone: America/New_York}])");
  EXPECT_EQ(ToHours(plan.waves(0).start()), 3);
  EXPECT_EQ(ToHours(plan.waves(1).start()), 27);
  // Tuesday night runs into Wednesday, and Wednesday's is open from midnight.
  EXPECT_EQ(ToHours(plan.waves(2).start()), 77);
  EXPECT_FALSE(plan.open_intervals().empty());
}

TEST_F(Timing, AWindowThatIsTooShortIsAReason) {
  const v1::Refusal refusal =
      Plan(R"(windows: [{from: "01:00", to: "04:00"}])").blocked(0);
  EXPECT_EQ(refusal.reason(), v1::NO_WINDOW);
  EXPECT_EQ(refusal.nodes_size(), 6);
}

TEST_F(Timing, WhenIdleStopsAJobOnlyAtTheLastSafeTime) {
  const Names train = AddDue("train", 2);
  AddJob(fleet_, "train", train);
  const auto last = [&](const std::string& policy) {
    return *Plan(policy).tasks().rbegin();
  };
  const v1::Task task = last("when_idle: true");
  EXPECT_TRUE(task.when_idle());
  EXPECT_THAT(task.nodes(), ElementsAre(train[0], train[1]));
  EXPECT_NEAR(ToHours(task.start()), 30 * 24 - 1, 0.1);
  EXPECT_EQ(ToHours(last("{when_idle: true, deadline: 100h}").end()), 100);
}

double CountOpenHours(const std::string& policy, const std::string& day) {
  const absl::Time from = ParseTimestamp(day + "T00:00Z").value();
  double hours = 0;
  for (const Calendar::TimeInterval& interval :
       Calendar::Compile(ParsePolicy(policy, "").value(), from)
           ->ListOpenIntervals(from, from + absl::Hours(24))) {
    hours += absl::ToDoubleHours(interval.end - interval.start);
  }
  return hours;
}

TEST(Calendar, AClockChangeAltersAWindowsLength) {
  const std::string night =
      R"(windows: [{from: "00:00", to: "06:00", time_zone: America/New_York}])";
  EXPECT_EQ(CountOpenHours(night, "2027-03-13"), 6);
  EXPECT_EQ(CountOpenHours(night, "2027-03-14"), 5);
  EXPECT_EQ(CountOpenHours(night, "2027-11-07"), 7);
  EXPECT_EQ(
      CountOpenHours(
          R"(windows: [{from: "02:30", to: "04:00", time_zone: America/New_York}])",
          "2027-03-14"),
      1);
  EXPECT_EQ(
      CountOpenHours(
          R"(windows: [{from: "01:00", to: "01:30", time_zone: America/New_York}])",
          "2027-11-07"),
      1.5);
}

TEST(Calendar, ADatedBlackoutIncludesItsLastDay) {
  const std::string freeze = "blackouts: [{from: 2027-12-24, to: 2027-12-26}]";
  EXPECT_EQ(CountOpenHours(freeze, "2027-12-26"), 0);
  EXPECT_EQ(CountOpenHours(freeze, "2027-12-27"), 24);
}

TEST(Calendar, AgreesWithAnHourlyReferenceImplementation) {
  const std::vector<std::string> days = {"Mon", "Tue", "Wed", "Thu",
                                         "Fri", "Sat", "Sun"};
  constexpr int kWeek = 7 * 24;
  std::mt19937 random(1);
  for (int trial = 0; trial < 200; ++trial) {
    v1::Policy policy;
    std::vector<bool> open(kWeek);
    for (const bool window : {true, true, true, false, false}) {
      const int day = random() % 7, from = random() % 24, to = random() % 24;
      v1::Period& period =
          *(window ? policy.add_windows() : policy.add_blackouts());
      period.add_days(days[day]);
      period.set_from(std::to_string(from) + ":00");
      period.set_to(std::to_string(to) + ":00");
      for (int hour = from; hour < (to > from ? to : to + 24); ++hour) {
        open[(day * 24 + hour) % kWeek] = window;
      }
    }
    std::vector<bool> found(kWeek);
    for (const Calendar::TimeInterval& interval :
         Calendar::Compile(policy, kNow)
             ->ListOpenIntervals(kNow, kNow + absl::Hours(kWeek))) {
      for (absl::Time time = interval.start; time < interval.end;
           time += absl::Hours(1)) {
        found[absl::ToInt64Hours(time - kNow)] = true;
      }
    }
    ASSERT_EQ(found, open) << policy.DebugString();
  }
}

}  // namespace
}  // namespace hostwave::test
