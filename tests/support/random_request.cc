#include "support/random_request.h"

#include <vector>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "base/times.h"

namespace hostwave::test {
namespace {

const Node& ChooseNode(const Fleet& fleet, Random& rng) {
  const std::vector<NodeId> nodes = fleet.SortedByName(fleet.nodes());
  return fleet.node(rng.Choose(nodes));
}

v1::Selection ChooseSelection(const Fleet& fleet, Random& rng) {
  v1::Selection selection;
  const Node& node = ChooseNode(fleet, rng);
  switch (rng.Uniform(0, 11)) {
    case 0:
      selection.add_pools(node.hardware.pool);
      break;
    case 1:
      selection.add_zones(node.hardware.zone);
      break;
    case 2:
      selection.set_selector(absl::StrCat("rack=", node.labels.Get("rack")));
      break;
    case 3:
      selection.add_nodes(node.name);
      break;
    default:
      break;
  }
  return selection;
}

void AddLimits(const Fleet& fleet, Random& rng, v1::Policy& policy) {
  policy.set_strategy(rng.ChooseOneOf(
      {v1::AUTO, v1::AUTO, v1::AUTO, v1::ROLLING, v1::ROLLING, v1::PARALLEL}));
  if (rng.Bernoulli(15)) {
    v1::PoolPolicy& pool = *policy.add_pools();
    pool.set_name(ChooseNode(fleet, rng).hardware.pool);
    pool.set_strategy(rng.ChooseOneOf({v1::AUTO, v1::ROLLING, v1::PARALLEL}));
  }
  if (rng.Bernoulli(20)) policy.set_batch_size(rng.Uniform(1, 8));
  if (rng.Bernoulli(5)) policy.set_unknown_batch_size(rng.Uniform(1, 4));
  if (rng.Bernoulli(15)) policy.set_canary_nodes(rng.Uniform(1, 3));
  while (rng.Bernoulli(20)) {
    v1::Floor& floor = *policy.add_floors();
    floor.add_labels("model");
    if (rng.Bernoulli(20)) floor.set_selector("app!=w0");
    if (rng.Bernoulli(50)) {
      floor.set_keep(rng.Uniform(1, 3));
    } else {
      floor.set_keep_percent(rng.ChooseOneOf({30, 50, 75}));
    }
  }
  while (rng.Bernoulli(20)) {
    v1::Cap& cap = *policy.add_caps();
    cap.set_per(rng.ChooseOneOf({"", "fleet", "pool", "zone", "rack"}));
    if (rng.Bernoulli(20)) cap.set_selector("pool!=pool0");
    if (rng.Bernoulli(50)) {
      cap.set_max_nodes(rng.Uniform(1, 6));
    } else {
      cap.set_max_percent(rng.ChooseOneOf({25, 50, 75}));
    }
  }
  if (rng.Bernoulli(10)) policy.add_skip_nodes(ChooseNode(fleet, rng).name);
  if (rng.Bernoulli(5)) policy.set_skip_selector("rack=r0");
  for (const Pdb* pdb : fleet.pdbs()) {
    if (rng.Bernoulli(5)) policy.add_override_budgets(QualifyName(*pdb));
  }
}

void AddTiming(absl::Time now, Random& rng, v1::Policy& policy) {
  if (rng.Bernoulli(15)) policy.set_start(rng.ChooseOneOf({"30m", "3h"}));
  if (rng.Bernoulli(30)) {
    policy.set_deadline(rng.ChooseOneOf({"6h", "18h", "48h", "7d", "20d"}));
  }
  if (rng.Bernoulli(15)) {
    v1::Period& window = *policy.add_windows();
    if (rng.Bernoulli(50)) window.add_days(rng.ChooseOneOf({"Sat", "Mon-Fri"}));
    window.set_from(rng.ChooseOneOf({"18:00", "22:00"}));
    window.set_to(rng.ChooseOneOf({"02:30", "06:00", "12:00"}));
    window.set_time_zone(rng.ChooseOneOf({"UTC", "America/New_York"}));
  }
  if (rng.Bernoulli(10)) {
    const auto local = [&](int hours) {
      return absl::FormatTime("%Y-%m-%dT%H:%M", now + absl::Hours(hours),
                              absl::UTCTimeZone());
    };
    const int from = rng.Uniform(0, 20);
    v1::Period& blackout = *policy.add_blackouts();
    blackout.set_from(local(from));
    blackout.set_to(local(from + rng.Uniform(1, 30)));
  }
  policy.set_when_idle(rng.Bernoulli(12));
  if (rng.Bernoulli(15)) {
    *policy.mutable_durations()->mutable_warm_up() = ToProto(absl::Minutes(20));
  }
  if (rng.Bernoulli(15)) {
    v1::MachineDuration& tpu = *policy.mutable_durations()->add_machine_types();
    tpu.set_machine_type("ct5p-hightpu-4t");
    *tpu.mutable_maintenance() = ToProto(absl::Hours(rng.ChooseOneOf({2, 7})));
  }
}

void AddGangRules(Random& rng, v1::Policy& policy) {
  if (rng.Bernoulli(50)) policy.add_gangs()->set_label("crew");
  if (rng.Bernoulli(30)) {
    v1::GangRule& shards = *policy.add_gangs();
    shards.set_label("shard");
    shards.set_serving(true);
  }
  if (rng.Bernoulli(10)) policy.set_independent_pods("app in (w0,w1)");
}

}  // namespace

v1::PlanRequest MakeRandomRequest(const Fleet& fleet, absl::Time now,
                                  const RandomOptions& options, Random& rng) {
  v1::PlanRequest request;
  *request.mutable_now() = ToProto(now);
  *request.mutable_selection() = ChooseSelection(fleet, rng);
  v1::Policy& policy = *request.mutable_policy();
  policy.set_assume_pending(rng.Bernoulli(20));
  if (options.limits) AddLimits(fleet, rng, policy);
  if (options.timing) AddTiming(now, rng, policy);
  if (options.gangs) AddGangRules(rng, policy);
  if (options.hardware_units && rng.Bernoulli(10)) {
    policy.add_unit_labels("chassis");
  }
  if (options.unhealthy_objects) {
    policy.set_allow_pod_loss(rng.Bernoulli(20));
    policy.set_maintain_spot(rng.Bernoulli(20));
  }
  if (options.upgrades && rng.Bernoulli(25)) {
    policy.set_upgrade_to(rng.ChooseOneOf<const char*>(
        {kRandomUpgradeTarget, kRandomUpgradeTarget, kRandomUpgradeTarget,
         "auto", "auto", "1.33.4-gke.100", "1.35.0-gke.1"}));
    if (rng.Bernoulli(50)) policy.set_surge_limit(rng.Uniform(1, 4));
  }
  return request;
}

}  // namespace hostwave::test
