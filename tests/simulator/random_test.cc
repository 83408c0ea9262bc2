// The simulator's sources of randomness are independent of each other.

#include "simulator/random.h"

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "fixtures/simulation_fixture.h"

namespace hostwave::test {
namespace {

using sim::RandomSource;
using testing::SizeIs;

TEST(RandomStreams, MatchTheSplitMix64ReferenceSequence) {
  sim::RandomStream stream(0);
  EXPECT_EQ(stream.DrawBits(), 0xe220a8397b1dcdaf);
  EXPECT_EQ(stream.DrawBits(), 0x6e789e6aa1b965f4);
}

TEST(RandomStreams, DifferBySeedSourceKeyAndDrawIndex) {
  std::set<uint64_t> values;
  for (const uint64_t seed : {0, 1, 2}) {
    sim::RandomStreams streams(seed);
    for (const RandomSource source :
         {RandomSource::kLostRequest, RandomSource::kLostReply}) {
      for (const char* key : {"", "ab", "ba"}) {
        values.insert(streams.GetStream(source, key).DrawBits());
        values.insert(streams.GetStream(source, key).DrawBits());
      }
    }
  }
  EXPECT_THAT(values, SizeIs(3 * 2 * 3 * 2));
}

class RandomIndependence : public SimulationTest {
 protected:
  void SetUp() override {
    AddNodes(fleet_, WithPendingEvent(GpuNode("")), 8);
    Start();
  }

  void ResetSimulator(uint64_t seed, const Faults& faults) {
    simulator_ =
        Simulator::Create(fleet_, plan_, {.seed = seed, .faults = faults})
            .value();
  }

  v1::ActionResult::Outcome ReadPool() {
    v1::Action action;
    action.mutable_read_pool()->set_name("gpu");
    return simulator_->Apply(action).outcome();
  }

  void ReleaseNode(const std::string& name) {
    v1::Action action;
    action.mutable_release()->set_name(name);
    simulator_->Apply(action);
  }

  void StartOutage(const std::string& name) {
    Edit(name, [](Node& node) { node.maintenance_active = true; });
  }

  // The times within a day at which `field` of the node `name` changes.
  std::vector<absl::Time> RecordTransitions(const std::string& name,
                                            bool Node::* field) {
    std::vector<absl::Time> times;
    const absl::Time end = simulator_->now() + absl::Hours(24);
    for (bool value = node(name).*field; simulator_->now() < end;) {
      simulator_->Observe(end).IgnoreError();
      if (node(name).*field != value) times.push_back(simulator_->now());
      value = node(name).*field;
    }
    return times;
  }
};

TEST_F(RandomIndependence, AnOutageDoesNotDependOnActionsOrOtherOutages) {
  const Faults faults = {.lost_reply = 0.5, .slow_host = 0.5};
  for (uint64_t seed = 0; seed < 20; ++seed) {
    ResetSimulator(seed, faults);
    StartOutage("gpu-001");
    const auto expected = RecordTransitions("gpu-001", &Node::ready);
    ASSERT_THAT(expected, SizeIs(2));

    ResetSimulator(seed, faults);
    ReadPool();
    StartOutage("gpu-000");
    StartOutage("gpu-001");
    EXPECT_EQ(RecordTransitions("gpu-001", &Node::ready), expected) << seed;
  }
}

TEST_F(RandomIndependence, LostCallsDoNotDependOnOtherKindsOfAction) {
  const auto record_outcomes = [this](bool adds_releases) {
    ResetSimulator(1, {.lost_reply = 0.3, .lost_request = 0.3});
    std::vector<v1::ActionResult::Outcome> outcomes;
    for (int index = 0; index < 100; ++index) {
      if (adds_releases) ReleaseNode("gpu-000");
      outcomes.push_back(ReadPool());
    }
    return outcomes;
  };
  const auto expected = record_outcomes(false);
  EXPECT_THAT(std::set(expected.begin(), expected.end()), SizeIs(3));
  EXPECT_EQ(record_outcomes(true), expected);
}

TEST_F(RandomIndependence, OutsideDrainsDoNotDependOnOtherFaults) {
  size_t transition_count = 0;
  for (uint64_t seed = 0; seed < 20; ++seed) {
    ResetSimulator(seed, {.outside_drain = 0.5});
    const auto expected = RecordTransitions("gpu-000", &Node::cordoned);
    transition_count += expected.size();

    ResetSimulator(
        seed,
        {.lost_reply = 0.5, .outside_drain = 0.5, .cancelled_event = 0.5});
    ReadPool();
    EXPECT_EQ(RecordTransitions("gpu-000", &Node::cordoned), expected) << seed;
  }
  EXPECT_GT(transition_count, 0);
}

}  // namespace
}  // namespace hostwave::test
