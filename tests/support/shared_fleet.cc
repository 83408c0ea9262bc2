#include "support/shared_fleet.h"

#include <algorithm>
#include <numeric>
#include <string>

#include "absl/strings/str_cat.h"
#include "base/times.h"
#include "support/builders.h"
#include "support/random.h"

namespace hostwave::test {
namespace {

// Maps a pod size to the node index of each pod of that size.
using Slots = std::map<int, std::vector<int>>;

std::string FormatNodeName(int node) {
  return absl::StrCat("gpu-", absl::Dec(node, absl::kZeroPad5));
}

// Partitions every node's GPUs into pods, with the same partitions in each
// wave.
std::vector<Slots> PartitionNodes(const SharedOptions& options, Random& rng) {
  std::vector<Slots> waves(std::max(options.planted_waves, 1));
  std::vector<int> nodes(options.nodes);
  std::ranges::iota(nodes, 0);
  rng.Shuffle(nodes);
  for (size_t first = 0; first < nodes.size(); first += waves.size()) {
    for (int free = 8; free > 0;) {
      const int gpus = rng.ChooseOneOf({1, 1, 2, 2, 4, 4, 8});
      if (gpus > free) continue;
      free -= gpus;
      if (rng.Bernoulli(options.free_percent)) continue;
      for (size_t wave = 0; wave < waves.size(); ++wave) {
        waves[wave][gpus].push_back(nodes[first + wave]);
      }
    }
  }
  for (Slots& wave : waves) {
    for (auto& [gpus, slots] : wave) rng.Shuffle(slots);
  }
  return waves;
}

// Returns at least `min`, and more than x with a probability of about min / x.
int SampleLongTailed(int min, int max, Random& rng) {
  return std::min(max, min * 1'000'000 / rng.Uniform(1, 1'000'000));
}

void AddWorkload(const std::vector<int>& nodes, int gpus, int allowance,
                 SharedFleet& shared) {
  const int pdb = static_cast<int>(shared.allowances.size());
  Names names;
  for (const int node : nodes) {
    names.push_back(FormatNodeName(node));
    allowance = std::max(allowance, ++shared.demands[node][pdb]);
  }
  const std::string app = absl::StrCat("model-", pdb);
  AddDeployment(shared.fleet, app, names, gpus);
  Add(shared.fleet, MaxUnavailable(app, allowance));
  shared.allowances.push_back(allowance);
}

// The remaining allowance of each budget in one wave.
class Wave {
 public:
  explicit Wave(const SharedFleet& shared) : remaining_(shared.allowances) {}

  bool Fits(const std::map<int, int>& demand) const {
    return std::ranges::all_of(demand, [&](const auto& pods) {
      return pods.second <= remaining_[pods.first];
    });
  }
  void AddDemand(const std::map<int, int>& demand, int sign = 1) {
    for (const auto& [pdb, pods] : demand) remaining_[pdb] -= sign * pods;
  }

 private:
  std::vector<int> remaining_;
};

// `used` waves hold the nodes before `node`. Empty waves are all alike.
bool CanPlace(const SharedFleet& shared, size_t node, size_t used,
              std::vector<Wave>& waves) {
  if (node == shared.demands.size()) return true;
  for (size_t wave = 0; wave < std::min(used + 1, waves.size()); ++wave) {
    if (!waves[wave].Fits(shared.demands[node])) continue;
    waves[wave].AddDemand(shared.demands[node]);
    if (CanPlace(shared, node + 1, std::max(used, wave + 1), waves))
      return true;
    waves[wave].AddDemand(shared.demands[node], -1);
  }
  return false;
}

}  // namespace

SharedFleet MakeSharedFleet(const SharedOptions& options) {
  Random rng(options.seed);
  SharedFleet shared;
  *shared.request.mutable_now() = ToProto(kNow);
  shared.demands.resize(options.nodes);
  for (int node = 0; node < options.nodes; ++node) {
    Add(shared.fleet, WithPendingEvent(GpuNode(FormatNodeName(node))));
  }
  AddDaemonSet(shared.fleet);
  std::vector<Slots> waves = PartitionNodes(options, rng);
  const bool planted = options.planted_waves > 0;
  for (const int gpus : {1, 2, 4, 8}) {
    while (!waves[0][gpus].empty()) {
      const int size = std::min<int>(
          SampleLongTailed(planted ? 1 : 4, options.max_replicas, rng),
          waves[0][gpus].size());
      std::vector<int> nodes;
      for (Slots& wave : waves) {
        nodes.insert(nodes.end(), wave[gpus].end() - size, wave[gpus].end());
        wave[gpus].resize(wave[gpus].size() - size);
      }
      const int share = (size * rng.Choose(options.percents) + 99) / 100;
      AddWorkload(nodes, gpus, planted ? size : share, shared);
    }
  }
  return shared;
}

int ComputeSimpleBound(const SharedFleet& shared) {
  std::vector<int> totals(shared.allowances.size());
  int bound = 1;
  for (const auto& demand : shared.demands) {
    for (const auto& [pdb, pods] : demand) {
      totals[pdb] += pods;
      bound = std::max(bound, 1 + (totals[pdb] - 1) / shared.allowances[pdb]);
    }
  }
  return bound;
}

int CountFirstFitWaves(const SharedFleet& shared) {
  std::vector<Wave> waves;
  for (const auto& demand : shared.demands) {
    const auto first = std::ranges::find_if(
        waves, [&](const Wave& wave) { return wave.Fits(demand); });
    (first == waves.end() ? waves.emplace_back(shared) : *first)
        .AddDemand(demand);
  }
  return static_cast<int>(waves.size());
}

int FindMinWaveCount(const SharedFleet& shared) {
  for (int count = 1;; ++count) {
    std::vector<Wave> waves(count, Wave(shared));
    if (CanPlace(shared, 0, 0, waves)) return count;
  }
}

}  // namespace hostwave::test
