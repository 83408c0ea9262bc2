// The planner and the verifier against each other, on random fleets.

#include <cstdint>
#include <cstdlib>
#include <functional>
#include <map>
#include <set>
#include <string>

#include "absl/strings/numbers.h"
#include "fixtures/verifier_fixture.h"
#include "support/random.h"
#include "support/random_fleet.h"
#include "support/shared_fleet.h"
#include "support/upgrade_case.h"

namespace hostwave::test {
namespace {

using PlanCheck = std::function<void(const RandomCase&, v1::Plan&, Random&)>;

// Calls `check` with each seed's case and plan, until one fails. HOSTWAVE_SEEDS
// makes the run longer.
void ForEachGeneratedPlan(uint64_t seeds,
                          const std::function<RandomCase(uint64_t)>& make_case,
                          const PlanCheck& check) {
  if (const char* seed_count_text = std::getenv("HOSTWAVE_SEEDS")) {
    ASSERT_TRUE(absl::SimpleAtoi(seed_count_text, &seeds));
  }
  for (uint64_t seed = 1; seed <= seeds && !testing::Test::HasFailure();
       ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    const RandomCase random = make_case(seed);
    absl::StatusOr<v1::Plan> plan = MakePlan(random.fleet, random.request);
    ASSERT_TRUE(plan.ok()) << plan.status();
    Random rng(seed);
    check(random, *plan, rng);
  }
}

void ForEachPlan(uint64_t seeds, const RandomOptions& options,
                 const PlanCheck& check) {
  ForEachGeneratedPlan(
      seeds, [&](uint64_t seed) { return MakeRandomCase(seed, options); },
      check);
}

void ExpectSound(const Fleet& fleet, const v1::Plan& plan) {
  const absl::StatusOr<v1::Verification> result = Verify(fleet, plan);
  ASSERT_TRUE(result.ok()) << result.status();
  EXPECT_TRUE(result->sound()) << result->DebugString();
}

// Records the planner features that `plan` uses.
void RecordFeatures(const v1::Plan& plan, std::set<std::string>& features) {
  for (const auto* list : {&plan.blocked(), &plan.late(), &plan.left_out()}) {
    for (const v1::Refusal& refusal : *list) {
      features.insert(v1::Reason_Name(refusal.reason()));
    }
  }
  for (const v1::Budget& budget : plan.budgets()) {
    features.insert(v1::Budget::Kind_Name(budget.kind()));
  }
  for (const v1::Upgrade& upgrade : plan.upgrades()) {
    features.insert(v1::Upgrade::Method_Name(upgrade.method()));
  }
  for (const v1::Task& task : plan.tasks()) {
    features.insert(v1::Task::Kind_Name(task.kind()));
    if (task.outage().empty()) features.insert("stepped");
    if (!task.moves().empty()) features.insert("moves");
    if (!task.waits_for().empty()) features.insert("waits_for");
    if (!task.gangs().empty()) features.insert("gangs");
  }
}

TEST(PlanProperty, EveryPlanIsSound) {
  std::set<std::string> features;
  ForEachPlan(5000, {}, [&](const RandomCase& random, v1::Plan& plan, Random&) {
    ExpectSound(random.fleet, plan);
    RecordFeatures(plan, features);
  });
  if (HasFailure()) return;
  for (const char* feature : {"PDB",
                              "FLOOR",
                              "DEFAULT",
                              "CAP",
                              "BATCH_SIZE",
                              "UNKNOWN_NODES",
                              "SURGE",
                              "RECREATE",
                              "AWAIT_MAINTENANCE",
                              "moves",
                              "waits_for",
                              "gangs",
                              "BUDGET_TOO_SMALL",
                              "BUDGET_SPENT",
                              "FRAGILE_POD",
                              "SKIPPED_MEMBER",
                              "NO_WINDOW",
                              "VERSION_SKEW",
                              "DEADLINE_MISSED",
                              "GOOGLE_GOES_FIRST"}) {
    EXPECT_TRUE(features.contains(feature)) << "no case shows " << feature;
  }
}

TEST(PlanProperty, PlansOfLargerFleetsAreSound) {
  ForEachPlan(200, {.max_pools = 10, .max_nodes_per_pool = 40},
              [](const RandomCase& random, v1::Plan& plan, Random&) {
                ExpectSound(random.fleet, plan);
              });
}

// Verifies the plans of upgrade cases, and returns the features that they use.
std::set<std::string> VerifyUpgradePlans(uint64_t seeds, bool per_node) {
  const auto make_case = [&](uint64_t seed) {
    RandomCase random = MakeUpgradeCase(seed);
    random.request.mutable_policy()->set_per_node_upgrade(per_node);
    return random;
  };
  std::set<std::string> features;
  ForEachGeneratedPlan(seeds, make_case,
                       [&](const RandomCase& random, v1::Plan& plan, Random&) {
                         ExpectSound(random.fleet, plan);
                         RecordFeatures(plan, features);
                       });
  return features;
}

TEST(PlanProperty, SteppedUpgradePlansAreSound) {
  EXPECT_TRUE(VerifyUpgradePlans(500, /*per_node=*/false).contains("stepped"));
}

TEST(PlanProperty, PerNodeUpgradePlansAreSound) {
  EXPECT_TRUE(VerifyUpgradePlans(1500, /*per_node=*/true).contains("PER_NODE"));
}

TEST(PlanProperty, TheOrderOfObjectsChangesNoByte) {
  ForEachPlan(1500, {}, [](RandomCase random, v1::Plan& plan, Random& rng) {
    rng.Shuffle(random.objects);
    const Fleet shuffled = MakeFleet(random.objects);
    EXPECT_EQ(MakePlan(shuffled, random.request)->DebugString(),
              plan.DebugString());
    // Starting every task at the same time produces many violations.
    for (v1::Task& task : *plan.mutable_tasks()) {
      *task.mutable_start() = plan.start();
    }
    EXPECT_EQ(Verify(shuffled, plan)->DebugString(),
              Verify(random.fleet, plan)->DebugString());
  });
}

TEST(PlanProperty, TheResolvedRequestGivesTheSamePlan) {
  ForEachPlan(1000, {}, [](const RandomCase& random, v1::Plan& plan, Random&) {
    EXPECT_EQ(MakePlan(random.fleet, plan.request())->SerializeAsString(),
              plan.SerializeAsString());
  });
}

TEST(PlanProperty, NoPlanHasFewerWavesThanItsLowerBound) {
  ForEachPlan(2000, {}, [](const RandomCase&, v1::Plan& plan, Random&) {
    EXPECT_LE(plan.lower_bound_waves(), plan.waves_size());
  });
}

// Each returns false if the plan has nothing that it could mutate.
using PlanMutator = bool (*)(const Fleet&, v1::Plan&, v1::Task&);

const std::map<std::string, PlanMutator> kMutators = {
    {"NODE_MISSING",
     [](const Fleet& fleet, v1::Plan& plan, v1::Task& task) {
       if (!fleet.node(*fleet.FindNode(task.nodes(0))).pending()) return false;
       v1::Selection& selection = *plan.mutable_request()->mutable_selection();
       selection.Clear();
       selection.add_nodes(task.nodes(0));
       task.mutable_nodes()->DeleteSubrange(0, 1);
       return true;
     }},
    {"NODE_TWICE",
     [](const Fleet&, v1::Plan& plan, v1::Task& task) {
       *plan.add_tasks() = task;
       task.set_id("again");
       return true;
     }},
    {"SPLIT_UNIT",
     [](const Fleet& fleet, v1::Plan& plan, v1::Task& task) {
       v1::Task& remainder = *plan.add_tasks() = task;
       remainder.set_id("rest");
       remainder.mutable_nodes()->DeleteSubrange(0, 1);
       task.mutable_nodes()->DeleteSubrange(1, task.nodes_size() - 1);
       return fleet.node(*fleet.FindNode(task.nodes(0)))
           .hardware.multi_host_tpu;
     }},
    {"BUDGET_BROKEN",
     [](const Fleet&, v1::Plan& plan, v1::Task&) {
       // The planner's own lower bound shows that one wave is too few.
       for (v1::Task& task : *plan.mutable_tasks()) {
         *task.mutable_start() = plan.start();
       }
       return plan.lower_bound_waves() > 1 &&
              plan.limiting_budget().starts_with("PDB");
     }},
    {"DEADLINE_MISSED",
     [](const Fleet&, v1::Plan& plan, v1::Task& task) {
       plan.clear_late();
       plan.mutable_request()->mutable_policy()->set_deadline(
           FormatTimestamp(FromProto(task.end()) - absl::Seconds(1)));
       return true;
     }},
    {"TOO_SHORT",
     [](const Fleet&, v1::Plan&, v1::Task& task) {
       *task.mutable_end() = ToProto(FromProto(task.start()) + absl::Hours(2));
       return true;
     }},
    {"NODE_FORBIDDEN",
     [](const Fleet&, v1::Plan& plan, v1::Task& task) {
       plan.mutable_request()->mutable_policy()->add_skip_nodes(task.nodes(0));
       return true;
     }},
    {"NO_ROOM",
     [](const Fleet&, v1::Plan&, v1::Task& task) {
       if (task.moves().empty()) return false;
       task.mutable_moves(0)->set_to(task.nodes(0));
       return true;
     }},
};

TEST(PlanProperty, EachKindOfMutatedPlanIsRejected) {
  std::map<std::string, int> mutation_counts;
  ForEachPlan(1000, {.timing = false, .upgrades = false},
              [&](const RandomCase& random, v1::Plan& plan, Random& rng) {
                if (plan.tasks().empty()) return;
                for (const auto& [kind, mutate] : kMutators) {
                  v1::Plan mutated = plan;
                  if (!mutate(random.fleet, mutated,
                              rng.Choose(*mutated.mutable_tasks()))) {
                    continue;
                  }
                  UpdateDerivedFields(mutated);
                  const std::string faults =
                      ListViolations(random.fleet, mutated);
                  EXPECT_NE(faults.find(kind), std::string::npos)
                      << kind << ": " << faults;
                  ++mutation_counts[kind];
                }
              });
  for (const auto& [kind, mutate] : kMutators)
    EXPECT_GE(mutation_counts[kind], 10) << kind;
}

// Clears a field of the message, or of one within it, or gives it another
// value.
void MutateRandomField(google::protobuf::Message& message, Random& rng) {
  using Field = google::protobuf::FieldDescriptor;
  const google::protobuf::Reflection& mirror = *message.GetReflection();
  std::vector<const Field*> fields;
  mirror.ListFields(message, &fields);
  if (fields.empty()) return;
  const Field* field = rng.Choose(fields);
  if (rng.Bernoulli(15)) {
    mirror.ClearField(&message, field);
  } else if (field->type() == Field::TYPE_MESSAGE) {
    MutateRandomField(
        field->is_repeated()
            ? *mirror.MutableRepeatedMessage(
                  &message, field,
                  rng.Uniform(0, mirror.FieldSize(message, field) - 1))
            : *mirror.MutableMessage(&message, field),
        rng);
  } else if (field->type() == Field::TYPE_STRING) {
    const std::string text =
        rng.ChooseOneOf({"", "pool0-0", "pool0", "red/w0-0"});
    field->is_repeated() ? mirror.AddString(&message, field, text)
                         : mirror.SetString(&message, field, text);
  } else if (field->type() == Field::TYPE_INT32) {
    mirror.SetInt32(&message, field,
                    rng.ChooseOneOf({-1, INT32_MIN, INT32_MAX}));
  } else if (field->type() == Field::TYPE_INT64) {
    mirror.SetInt64(&message, field,
                    rng.ChooseOneOf<int64_t>({1, INT64_MIN, INT64_MAX}));
  } else if (field->type() == Field::TYPE_ENUM) {
    mirror.SetEnumValue(&message, field, rng.Uniform(0, 5));
  }
}

TEST(PlanProperty, ARandomlyMutatedPlanGetsAResultOrAnError) {
  ForEachPlan(
      1000, {}, [](const RandomCase& random, v1::Plan& plan, Random& rng) {
        for (int edit = 0; edit < 6; ++edit) {
          MutateRandomField(plan, rng);
          if (!plan.tasks().empty())
            MutateRandomField(rng.Choose(*plan.mutable_tasks()), rng);
          const auto result = Verify(random.fleet, plan);
          EXPECT_NE(result.ok() ? result->summary() : result.status().message(),
                    "");
        }
      });
}

TEST(PlanProperty, ExhaustiveSearchFindsNoFewerWaves) {
  int first_fit_loses = 0;
  for (uint64_t seed = 1; seed <= 500; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    const SharedFleet shared =
        MakeSharedFleet({.seed = seed,
                         .nodes = 6 + static_cast<int>(seed % 9),
                         .max_replicas = 8,
                         .percents = {20, 25, 34, 50}});
    const v1::Plan plan = *MakePlan(shared.fleet, shared.request);
    ExpectSound(shared.fleet, plan);
    const int fewest = FindMinWaveCount(shared);
    ASSERT_TRUE(plan.ok());
    ASSERT_EQ(plan.waves_size(), fewest);
    ASSERT_LE(plan.lower_bound_waves(), fewest);
    ASSERT_GE(plan.lower_bound_waves(), ComputeSimpleBound(shared));
    first_fit_loses += CountFirstFitWaves(shared) > fewest ? 1 : 0;
  }
  EXPECT_GT(first_fit_loses, 25) << "the cases are too easy";
}

TEST(PlanProperty, APlantedFleetTakesAtMostOneWaveMore) {
  for (uint64_t seed = 1; seed <= 10; ++seed) {
    const SharedFleet shared =
        MakeSharedFleet({.seed = seed, .nodes = 200, .planted_waves = 10});
    const v1::Plan plan = *MakePlan(shared.fleet, shared.request);
    ExpectSound(shared.fleet, plan);
    EXPECT_EQ(plan.lower_bound_waves(), 10) << "seed " << seed;
    EXPECT_LE(plan.waves_size(), 11) << "seed " << seed;
  }
}

}  // namespace
}  // namespace hostwave::test
