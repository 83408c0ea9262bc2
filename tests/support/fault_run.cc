#include "support/fault_run.h"

#include <algorithm>
#include <map>
#include <memory>
#include <utility>
#include <variant>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/times.h"
#include "base/version.h"
#include "hostwave/plan.h"
#include "support/faulty_executor.h"
#include "support/random.h"
#include "support/round_monitor.h"
#include "support/upgrade_case.h"
#include "workload/host_state.h"

namespace hostwave::test {
namespace {

using Trace = std::function<void(const std::string&)>;

struct Scenario {
  RandomCase random;
  v1::Plan plan;
  SimulatorOptions simulation;
  // How often the run is started before the faults stop.
  int faulty_start_count = 0;
  int crash_percent = 0;  // At each write.
};

// Crashes just before or just after a write.
class CrashingStore : public MemoryStore {
 public:
  CrashingStore(Random& rng, int percent) : rng_(rng), percent_(percent) {}

  absl::Status Save(const v1::Progress& changes) override {
    if (is_killed) return absl::AbortedError("killed");
    const bool crashes = crashing && rng_.Bernoulli(percent_);
    if (!crashes || rng_.Bernoulli(50))
      MemoryStore::Save(changes).IgnoreError();
    is_killed = crashes;
    return crashes ? absl::AbortedError("crash") : absl::OkStatus();
  }

  bool crashing = true;
  bool is_killed = false;

 private:
  Random& rng_;
  const int percent_;
};

// Generates cases until one has the initial state `start`.
std::pair<RandomCase, v1::Plan> GenerateCase(uint64_t seed, Start start) {
  const bool any = start == Start::kAny;
  const RandomOptions options = {.constraints = any,
                                 .unhealthy_objects = any && seed % 4 == 0,
                                 .timing = seed % 3 == 0};
  for (;; seed += uint64_t{1} << 32) {
    RandomCase random = MakeRandomCase(seed, options);
    v1::Plan plan = *MakePlan(random.fleet, random.request);
    if (any || (plan.blocked().empty() && !plan.tasks().empty()))
      return {std::move(random), std::move(plan)};
  }
}

bool IsStalled(const v1::RunReport& report) {
  return report.units_failed() == 0 && report.units_in_flight() == 0 &&
         absl::StrContains(report.summary(), "nothing could start");
}

// The simulator's jobs would run for ever.
void EndJobs(Simulator& simulator) {
  for (const PodId id : simulator.fleet().pods()) {
    const Pod pod = simulator.fleet().pod(id);
    if (pod.controller.kind == "Job")
      simulator.Inject(Removal{"Pod", pod.ns, pod.name}).IgnoreError();
  }
}

// A plan for the nodes that a run has not completed, on the cluster as it is
// now.
absl::StatusOr<v1::Plan> PlanRemainingNodes(v1::PlanRequest request,
                                            const v1::RunReport& report,
                                            const Simulator& simulator) {
  *request.mutable_now() = ToProto(simulator.now());
  request.mutable_policy()->clear_assume_pending();
  request.mutable_policy()->clear_deadline();
  request.clear_selection();
  for (const v1::Unit& unit : report.units()) {
    if (unit.phase() == v1::Unit::DONE) continue;
    for (const v1::NodeProgress& node : unit.nodes()) {
      if (simulator.fleet().FindNode(node.name()))
        request.mutable_selection()->add_nodes(node.name());
    }
  }
  return MakePlan(simulator.fleet(), request);
}

// The surge settings of every pool, by its name.
std::map<std::string, std::string> ReadSettings(Simulator& simulator) {
  std::map<std::string, std::string> settings;
  const Fleet& fleet = simulator.fleet();
  for (const NodePool* pool : fleet.pools()) settings[pool->name];
  for (const NodeId id : fleet.nodes().ids())
    settings[fleet.node(id).hardware.pool];
  for (auto& [pool, value] : settings) {
    v1::Action read;
    read.mutable_read_pool()->set_name(pool);
    const v1::SurgeSettings surge = simulator.Apply(read).surge();
    value = absl::StrCat(surge.max_surge(), "+", surge.max_unavailable());
  }
  return settings;
}

// Runs a scenario under faults and crashes, and then to completion with no
// faults.
class FaultHarness {
 public:
  FaultHarness(const Scenario& scenario, const Trace& trace)
      : scenario_(scenario), trace_(trace) {
    traced_.intercept = [this](const v1::Action& action) {
      return store_.is_killed ? v1::ActionResult() : executor_.Apply(action);
    };
    if (!trace_) return;
    options_.on_event = [this](const v1::RunEvent& event) {
      Log(absl::StrCat(event.unit(), " ", event.message()));
    };
    traced_.edit_observation = [this](const Observation& observation) {
      LogChanges(observation);
    };
  }

  FaultRun Run() && {
    const auto settings = ReadSettings(*simulator_);
    RunFaulty();
    store_.crashing = false;
    executor_.Heal();
    simulator_->Heal();
    Log("the faults stop");
    const absl::StatusOr<v1::RunReport> report = RunToEnd();
    AdvanceTime(absl::Hours(3));  // The longest external drain.
    CheckCompletion(report);
    CheckAudit();
    if (report.ok() && report->units_failed() == 0) CheckLeakedMarks(settings);
    return std::move(result_);
  }

 private:
  void Log(const std::string& line) const {
    if (trace_) {
      trace_(absl::StrCat(absl::FormatTime("%m-%d %H:%M:%S ", simulator_->now(),
                                           absl::UTCTimeZone()),
                          line));
    }
  }

  void LogChanges(const Observation& observation) const {
    for (const Change& change : observation.changes) {
      if (const Node* node = std::get_if<Node>(&change)) {
        Log(absl::StrCat("  node ", node->name, " ", node->version,
                         node->ready ? "" : " unready",
                         node->cordoned ? " cordoned" : "",
                         node->down() ? " down" : ""));
      } else if (const Pod* pod = std::get_if<Pod>(&change);
                 pod != nullptr && pod->ns != "kube-system") {
        Log(absl::StrCat("  pod ", pod->name, " on ", pod->node,
                         pod->ready ? " ready" : "",
                         pod->terminating ? " terminating" : ""));
      } else if (const Removal* removal = std::get_if<Removal>(&change)) {
        Log(absl::StrCat("  deleted ", removal->kind, " ", removal->name));
      }
    }
    if (const v1::Audit audit = simulator_->Audit();
        !audit.broken_budgets().empty())
      Log(absl::StrCat("  broken: ",
                       absl::StrJoin(audit.broken_budgets(), ", ")));
  }

  void AdvanceTime(absl::Duration duration) {
    const absl::Time until = simulator_->now() + duration;
    do {
      traced_.Observe(until).IgnoreError();
    } while (simulator_->now() < until);
  }

  absl::StatusOr<v1::RunReport> Start(const v1::Plan& plan) {
    AdvanceTime(absl::ZeroDuration());
    simulator_->Resync();
    store_.is_killed = false;
    absl::StatusOr<v1::RunReport> report =
        hostwave::Run(plan, traced_, options_);
    Log(absl::StrCat(
        "exit: ", report.ok() ? report->summary() : report.status().message()));
    return report;
  }

  // Between two actions, so that the run gets no chance to cancel anything.
  bool MaybeKill() {
    store_.is_killed = store_.crashing && rng_.Bernoulli(1);
    return store_.is_killed;
  }

  void AddFailure(bool& flag, absl::string_view message) {
    flag = true;
    result_.failures.emplace_back(message);
  }

  void RunFaulty() {
    for (int start = 0; start < scenario_.faulty_start_count; ++start) {
      const absl::StatusOr<v1::RunReport> report = Start(scenario_.plan);
      if (report.ok() && report->state() == v1::RUN_SUCCEEDED) return;
      if (!report.ok() && !absl::IsAborted(report.status()))
        AddFailure(result_.runner_broke_rule, report.status().message());
      const absl::Duration gap =
          absl::Minutes(rng_.ChooseOneOf({0, 0, 0, 1, 1, 5, 10, 20, 300}));
      if (!report.ok() || report->state() == v1::RUN_UNFINISHED) {
        ++result_.crashes;
        monitor_.AddGap(simulator_->now() + gap);
      }
      AdvanceTime(gap);
    }
  }

  absl::StatusOr<v1::RunReport> RunToEnd() {
    // A slow host that went down before the faults stopped can outlast one more
    // run.
    Start(scenario_.plan).IgnoreError();
    absl::StatusOr<v1::RunReport> report = Start(scenario_.plan);
    if (!report.ok() || !IsStalled(*report)) return report;
    result_.awaited_jobs = true;
    AdvanceTime(absl::Hours(1));
    EndJobs(*simulator_);
    report = Start(scenario_.plan);
    if (!report.ok() || !IsStalled(*report)) return report;
    result_.stalled = report->summary();
    const absl::StatusOr<v1::Plan> remaining_plan =
        PlanRemainingNodes(scenario_.random.request, *report, *simulator_);
    if (!remaining_plan.ok()) return remaining_plan.status();
    result_.revised_plan_widens_budget =
        std::ranges::any_of(remaining_plan->budgets(), &v1::Budget::widened);
    simulator_->RevisePlan(*remaining_plan);
    report = Start(*remaining_plan);
    result_.stalled_again = report.ok() && IsStalled(*report);
    return report;
  }

  void CheckCompletion(const absl::StatusOr<v1::RunReport>& report) {
    if (!report.ok())
      return AddFailure(result_.is_incomplete, report.status().message());
    if (report->state() != v1::RUN_SUCCEEDED && !result_.stalled_again)
      return AddFailure(result_.is_incomplete, report->summary());
    if (!result_.stalled.empty()) return;
    const Fleet& fleet = simulator_->fleet();
    for (const v1::Upgrade& upgrade : scenario_.plan.upgrades()) {
      for (const NodeId id : fleet.NodesInPool(upgrade.pool())) {
        if (!HasVersion(fleet.node(id).version, upgrade.to_version()))
          AddFailure(result_.is_incomplete,
                     "did not upgrade " + fleet.node(id).name);
      }
    }
  }

  void CheckAudit() {
    result_.round_count = monitor_.operation_count();
    result_.has_long_gap = monitor_.has_long_gap();
    result_.used_credit = !simulator_->Audit().credited_budgets().empty();
    if (monitor_.has_missed_cancel())
      AddFailure(result_.has_missed_cancel, "let GKE go past a round");
    const v1::Audit audit = simulator_->Audit();
    for (const std::string& violation : audit.violations())
      AddFailure(result_.runner_broke_rule, violation);
    result_.gke_broke_budget = !audit.broken_by_surges().empty();
    for (const std::string& budget : audit.broken_budgets()) {
      if (!std::ranges::contains(audit.broken_by_surges(), budget)) {
        AddFailure(result_.runner_broke_rule, "broke " + budget);
      } else if (!result_.has_long_gap) {
        result_.failures.push_back("let GKE break " + budget);
      }
    }
  }

  void CheckLeakedMarks(const std::map<std::string, std::string>& settings) {
    const Fleet& fleet = simulator_->fleet();
    std::vector<std::string> leaked_marks = FindLeakedMarks(fleet);
    for (const NodeId id : fleet.SortedByName(fleet.nodes())) {
      const Node& node = fleet.node(id);
      const Node* original = run::FindNode(scenario_.random.fleet, node.name);
      if (node.cordoned && (original == nullptr || !original->cordoned))
        leaked_marks.push_back("a cordon on " + node.name);
    }
    for (const auto& [pool, value] : ReadSettings(*simulator_)) {
      if (!settings.contains(pool)) {
        leaked_marks.push_back("pool " + pool);
      } else if (value != settings.at(pool)) {
        leaked_marks.push_back(
            absl::StrCat("the settings ", value, " of ", pool));
      }
    }
    for (const std::string& name : leaked_marks)
      AddFailure(result_.has_leaked_marks,
                 absl::StrCat("left ", name, " behind"));
  }

  const Scenario& scenario_;
  const Trace& trace_;
  Random rng_{scenario_.simulation.seed};
  const std::unique_ptr<Simulator> simulator_ =
      Simulator::Create(scenario_.random.fleet, scenario_.plan,
                        scenario_.simulation)
          .value();
  RoundMonitor monitor_{
      *simulator_,
      FromProto(scenario_.plan.request().policy().durations().upgrade_round())};
  FaultyExecutor executor_{*simulator_, scenario_.simulation.node_list_support,
                           monitor_, rng_};
  ForwardingExecutor traced_{executor_};
  CrashingStore store_{rng_, scenario_.crash_percent};
  RunOptions options_ = {.store = &store_,
                         .allow_recreate = true,
                         .stop = [this] { return MaybeKill(); },
                         .poll = absl::InfiniteDuration()};
  FaultRun result_;
};

}  // namespace

std::vector<std::string> FindLeakedMarks(const Fleet& fleet) {
  std::vector<std::string> marked_objects;
  for (NodeId id : fleet.SortedByName(fleet.nodes())) {
    const Node& node = fleet.node(id);
    if (!node.held_by.empty() || !node.awaited_by.empty() ||
        node.maintenance_requested) {
      marked_objects.push_back(node.name);
    }
  }
  for (const Controller* owner : fleet.controllers()) {
    if (!owner->held_by.empty()) marked_objects.push_back(owner->name);
  }
  return marked_objects;
}

FaultRun RunWithFaults(uint64_t seed, Start start, const Trace& trace) {
  auto [random, plan] = GenerateCase(seed, start);
  const Scenario scenario = {
      .random = std::move(random),
      .plan = std::move(plan),
      .simulation = {.seed = seed,
                     .label_vanishes_early = seed % 10 < 7,
                     .faults = {.slow_host = 0.1,
                                .dead_host = 0.05,
                                .stock_out = 0.3,
                                .failed_upgrade = 0.05,
                                .outside_drain = 0.1,
                                .scaling = 0.1,
                                .cancelled_event = 0.1}},
      .faulty_start_count = 8,
      .crash_percent = 8};
  return FaultHarness(scenario, trace).Run();
}

RandomCase MakeUpgradeCase(uint64_t seed, UpgradeMode mode) {
  RandomCase random = MakeUpgradeCase(seed);
  random.request.mutable_policy()->set_per_node_upgrade(mode.per_node);
  return random;
}

FaultRun RunUpgradeWithFaults(uint64_t seed, UpgradeMode mode,
                              const Trace& trace) {
  // A dead host delays its pool's upgrade until the faults stop, so the rate is
  // low.
  Scenario scenario = {
      .random = MakeUpgradeCase(seed, mode),
      .simulation = {.seed = seed,
                     .label_vanishes_early = seed % 10 < 7,
                     .node_list_support = mode.node_list_support,
                     .faults = {.slow_host = 0.1,
                                .dead_host = 0.01,
                                .stock_out = 0.3,
                                .failed_upgrade = 0.05,
                                .outside_drain = 0.3,
                                .scaling = 0.5,
                                .cancelled_event = 0.1}},
      .faulty_start_count = 30,
      .crash_percent = 3};
  scenario.plan =
      MakePlan(scenario.random.fleet, scenario.random.request).value();
  return FaultHarness(scenario, trace).Run();
}

}  // namespace hostwave::test
