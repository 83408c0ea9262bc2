#include <map>
#include <optional>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "hostwave/simulator.h"
#include "runner/format.h"
#include "runner/records.h"
#include "workload/hardware_units.h"
#include "workload/host_state.h"
#include "workload/job_name.h"
#include "workload/role.h"

namespace hostwave {
namespace {

using Outcome = v1::ActionResult;

constexpr char kRun[] = "conformance";
constexpr char kOtherRun[] = "conformance-other";

v1::Action MakeCordon(const std::string& node) {
  v1::Action action;
  action.mutable_cordon()->set_name(node);
  return action;
}

v1::Action MakeRelease(const std::string& node) {
  v1::Action action;
  action.mutable_release()->set_name(node);
  return action;
}

v1::Action MakeEviction(const Pod& pod, const std::string& uid) {
  v1::Action action;
  *action.mutable_evict() = run::MakePodRef(pod);
  action.mutable_evict()->set_uid(uid);
  return action;
}

// Takes one node through a unit's phases, and repeats each action as a runner
// would after a crash.
class ConformanceTest {
 public:
  ConformanceTest(Executor& executor, const ConformanceOptions& options)
      : executor_(executor), options_(options), node_name_(options.node) {}

  std::vector<std::string> Run() && {
    if (!SelectNode()) return std::move(violations_);
    TestTaint();
    if (TestCordon() && TestDrain()) TestMaintenance();
    TestRelease();
    return std::move(violations_);
  }

 private:
  bool Expect(bool condition, absl::string_view violation) {
    if (!condition) violations_.emplace_back(violation);
    return condition;
  }

  const Node& node() const {
    static const Node& missing = *new Node{.ready = false};
    const Node* found = run::FindNode(fleet_, node_name_);
    return found != nullptr ? *found : missing;
  }

  bool Observe(absl::Time until) {
    absl::StatusOr<Observation> observation = executor_.Observe(until);
    if (!observation.ok())
      return Expect(false, absl::StrCat("Observe failed: ",
                                        observation.status().message()));
    Expect(now_ != absl::InfinitePast() || observation->resync,
           "the first observation is not a resync");
    if (!Expect(observation->now >= now_, "the clock went back")) return false;
    now_ = observation->now;
    if (observation->resync) fleet_ = Fleet();
    for (Change& change : observation->changes) {
      Expect(fleet_.Apply(std::move(change)).ok(),
             "an observed object has no name");
    }
    return true;
  }

  bool WaitUntil(absl::FunctionRef<bool()> predicate,
                 std::optional<absl::Duration> timeout = std::nullopt) {
    const absl::Time deadline = now_ + timeout.value_or(options_.patience);
    while (!predicate()) {
      if (now_ >= deadline || !Observe(deadline)) return false;
    }
    return true;
  }

  // Waits long enough for an incorrect effect to be observed.
  void WaitForSideEffects() {
    WaitUntil([] { return false; }, options_.patience / 60);
  }

  // Assigns `action` an id if it has none.
  Outcome::Outcome Send(auto&& action, const char* run = kRun) {
    if (action.id().empty())
      action.set_id(absl::StrCat("conformance/", ++action_count_));
    action.set_run(run);
    Outcome::Outcome outcome = Outcome::UNKNOWN;
    const absl::Time deadline = now_ + options_.patience;
    do {
      outcome = executor_.Apply(action).outcome();
    } while ((outcome == Outcome::RETRY || outcome == Outcome::UNKNOWN) &&
             now_ < deadline && Observe(now_ + options_.patience / 60));
    return outcome;
  }

  // Returns false if `action` failed, or `is_optional` and it is unsupported.
  bool SendTwice(v1::Action action, bool is_optional = false) {
    for (const char* suffix : {"", " when it was repeated with the same id"}) {
      const Outcome::Outcome outcome = Send(action);
      if (is_optional && outcome == Outcome::UNSUPPORTED) return false;
      if (outcome == Outcome::DONE || outcome == Outcome::ACCEPTED) continue;
      return Expect(
          false,
          absl::StrCat("\"", run::FormatAction(action), "\" was answered ",
                       Outcome::Outcome_Name(outcome), suffix));
    }
    return true;
  }

  bool SelectNode() {
    if (!Observe(absl::InfinitePast())) return false;
    for (NodeId id : fleet_.SortedByName(fleet_.nodes())) {
      const Node& candidate = fleet_.node(id);
      if (node_name_.empty() && candidate.pending() &&
          candidate.maintenance->can_reschedule && !candidate.down() &&
          !candidate.cordoned &&
          FindHardwareUnit(fleet_, rules_, id).size() == 1) {
        node_name_ = candidate.name;
      }
    }
    if (!Expect(node().pending(),
                "no node in service, and in no larger unit, has a pending "
                "event to try")) {
      return false;
    }
    was_cordoned_ = node().cordoned;
    run::RecordBaseline(fleet_, node(), baseline_);
    Expect(Send(v1::Action()) == Outcome::UNSUPPORTED,
           "an action of no known kind does not return UNSUPPORTED");
    return true;
  }

  void TestTaint() {
    v1::Action mark;
    mark.mutable_mark_waiting()->set_name(node_name_);
    if (!SendTwice(mark, /*is_optional=*/true)) return;
    Expect(WaitUntil([&] { return node().awaited_by == kRun; }),
           "a marked node does not show the run in awaited_by");
  }

  bool TestCordon() {
    if (!SendTwice(MakeCordon(node_name_)) ||
        !Expect(WaitUntil([&] { return node().cordoned; }),
                "a cordon is never observed")) {
      return false;
    }
    Expect(node().held_by == kRun,
           "a cordoned node does not show the run in held_by");
    Expect(Send(MakeCordon(node_name_), kOtherRun) == Outcome::REFUSED,
           "another run's cordon of a held node is not refused");
    Send(MakeRelease(node_name_), kOtherRun);
    WaitForSideEffects();
    return Expect(node().cordoned, "another run's release removed the cordon");
  }

  bool TestEviction(const Pod& pod) {
    const auto is_terminating = [&] {
      const std::optional<PodId> id = fleet_.FindPod(pod.ns, pod.name);
      return !id || fleet_.pod(*id).uid != pod.uid ||
             fleet_.pod(*id).terminating;
    };
    if (is_terminating()) return true;
    Send(MakeEviction(pod, "00000000-0000-0000-0000-000000000000"));
    WaitForSideEffects();
    Expect(!is_terminating(),
           absl::StrCat("pod ", QualifyName(pod),
                        " was evicted under another pod's UID"));
    return SendTwice(MakeEviction(pod, pod.uid));
  }

  bool TestSuspension(const Pod& pod, const OwnerRef& owner) {
    v1::Action suspend;
    const v1::WorkloadRef& job = *suspend.mutable_suspend() =
        run::MakeJobRef(pod.ns, owner);
    if (jobs_.contains(FormatJobName(job))) return true;
    if (!SendTwice(suspend, /*is_optional=*/true)) return false;
    jobs_[FormatJobName(job)] = job;
    return true;
  }

  std::vector<Pod> ListRemainingPods() const {
    std::vector<Pod> pods;
    const std::optional<NodeId> id = fleet_.FindNode(node_name_);
    for (PodId pod : id ? fleet_.PodsOn(*id) : absl::Span<const PodId>()) {
      if (DeriveRole(fleet_, rules_, fleet_.pod(pod)).kind != PodKind::kIgnored)
        pods.push_back(fleet_.pod(pod));
    }
    return pods;
  }

  bool TestDrain() {
    absl::Duration grace;
    for (const Pod& pod : ListRemainingPods()) {
      grace = std::max(grace, pod.grace_period);
      const Role role = DeriveRole(fleet_, rules_, pod);
      if (!(role.suspend && TestSuspension(pod, role.workload)) &&
          !TestEviction(pod))
        return false;
    }
    return Expect(WaitUntil([&] { return ListRemainingPods().empty(); },
                            grace + options_.patience),
                  "the removal of a stopped pod is never observed");
  }

  void TestMaintenance() {
    v1::Action trigger;
    trigger.set_id("conformance/trigger");
    trigger.mutable_start_maintenance()->add_nodes(node_name_);
    if (!SendTwice(trigger)) return;
    const auto is_back = [&] {
      return run::HasRestarted(fleet_, node(), baseline_) && node().ready;
    };
    if (!WaitUntil(is_back, options_.outage)) {
      return violations_.push_back(
          "a maintained node is never Ready with a sign of a restart: a new "
          "boot_id, uid or ready_changed");
    }
    std::string reason;
    const auto is_usable = [&] {
      reason = run::DescribeUnusability(fleet_, node(), baseline_);
      return reason.empty();
    };
    if (!WaitUntil(is_usable, options_.outage))
      return violations_.push_back("after its restart the node " + reason);
    Send(trigger);
    WaitForSideEffects();
    Expect(!node().down() && !node().maintenance_requested,
           "a trigger that was repeated with the same id took effect twice");
  }

  void TestRelease() {
    if (SendTwice(MakeRelease(node_name_))) {
      Expect(WaitUntil([&] {
               return node().cordoned == was_cordoned_ &&
                      node().held_by.empty() && node().awaited_by.empty();
             }),
             "a release does not leave the node as it was before");
    }
    for (const auto& [name, job] : jobs_) {
      v1::Action resume;
      *resume.mutable_resume() = job;
      SendTwice(resume);
    }
  }

  Executor& executor_;
  const ConformanceOptions& options_;
  const Rules rules_ = *Rules::Compile({});
  std::string node_name_;
  Fleet fleet_;
  absl::Time now_ = absl::InfinitePast();
  v1::NodeProgress baseline_;
  bool was_cordoned_ = false;
  int action_count_ = 0;
  std::map<std::string, v1::WorkloadRef> jobs_;
  std::vector<std::string> violations_;
};

}  // namespace

std::vector<std::string> CheckExecutor(Executor& executor,
                                       const ConformanceOptions& options) {
  return ConformanceTest(executor, options).Run();
}

}  // namespace hostwave
