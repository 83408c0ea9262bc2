#include "workload/workloads.h"

#include <tuple>
#include <vector>

#include "gtest/gtest.h"
#include "support/builders.h"

namespace hostwave::test {
namespace {

auto TieFields(const PodClassification& r) {
  return std::tuple(r.kind, r.healthy, r.replica, r.terminating, r.finished,
                    r.requests_accelerator, r.has_volumes, r.portable,
                    r.has_unmodeled_effects, r.requests, r.grace_period,
                    r.workload, r.gang, r.pdbs);
}

TEST(Workloads, APodThatDiffersFromItsSiblingsIsClassifiedSeparately) {
  const std::vector<void (*)(Pod&)> changes = {
      [](Pod& pod) { pod.ns = "other"; },
      [](Pod& pod) { pod.labels = pod.labels.With("app", "other"); },
      [](Pod& pod) {
        pod.annotations = {{"training.kubeflow.org/job-name", "g"}};
      },
      [](Pod& pod) { pod.controller.kind = "DaemonSet"; },
      [](Pod& pod) { pod.gang = "g"; },
      [](Pod& pod) { pod.requests.gpus = 0; },
      [](Pod& pod) { pod.constrained = true; },
      [](Pod& pod) { pod.repels = true; },
      [](Pod& pod) { pod.claims_devices = true; },
      [](Pod& pod) { pod.volume_claims = {"data"}; },
      [](Pod& pod) { pod.disk_empty_dir = true; },
      [](Pod& pod) { pod.writes_host_path = true; },
      [](Pod& pod) { pod.mirror = true; },
      [](Pod& pod) { pod.grace_period = absl::Hours(1); },
      [](Pod& pod) { pod.phase = PodPhase::kFailed; },
      [](Pod& pod) { pod.ready = false; },
      [](Pod& pod) { pod.terminating = true; },
  };
  const Rules rules = Rules::Compile({}).value();
  for (size_t i = 0; i < changes.size(); ++i) {
    SCOPED_TRACE(i);
    Fleet fleet;
    Add(fleet, MaxUnavailable("llama", 1));
    Add(fleet, DeploymentPod("llama", "a", ""));
    Add(fleet, DeploymentPod("llama", "b", ""));
    Pod different_pod = DeploymentPod("llama", "c", "");
    changes[i](different_pod);
    Add(fleet, different_pod);
    const PodId id = *fleet.FindPod(different_pod.ns, "c");

    Workloads workloads(fleet, rules);
    EXPECT_EQ(workloads.GetPodClass(0), workloads.GetPodClass(1));
    const auto among_siblings = TieFields(workloads.pod(id));
    EXPECT_TRUE(among_siblings != TieFields(workloads.pod(0)));
    workloads.RemovePod(id);
    workloads.AddPod(id);
    EXPECT_TRUE(among_siblings == TieFields(workloads.pod(id)));
  }
}

}  // namespace
}  // namespace hostwave::test
