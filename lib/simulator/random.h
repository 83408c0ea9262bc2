#ifndef HOSTWAVE_LIB_SIMULATOR_RANDOM_H_
#define HOSTWAVE_LIB_SIMULATOR_RANDOM_H_

#include <cstddef>
#include <cstdint>
#include <utility>

#include "absl/container/node_hash_map.h"
#include "absl/strings/string_view.h"

namespace hostwave::sim {

// The values seed the streams: append new sources, and never renumber.
enum class RandomSource : uint8_t {
  // One stream for each kind of action.
  kLostRequest = 0,
  kLostReply = 1,
  // One stream for each node name.
  kOutageDuration = 2,
  kShutdownDelay = 3,
  kSlowHost = 4,
  kDeadHost = 5,
  // One stream for each pool.
  kUpgradeOrder = 6,
  kUpgradeStartDelay = 7,
  kUpgradeStepDuration = 8,
  kFailedUpgrade = 9,
  kStockOut = 10,
  // One stream for the cluster.
  kFaultInterval = 11,
  kOutsideDrain = 12,
  kCancelledEvent = 13,
  kScaling = 14,
};

// A SplitMix64 generator. Its draws are the same on every platform, unlike
// those of the standard distributions.
class RandomStream {
 public:
  explicit RandomStream(uint64_t seed) : state_(seed) {}

  uint64_t DrawBits() {
    uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
  }
  // Uniform in [0, 1).
  double DrawFraction() {
    return static_cast<double>(DrawBits() >> 11) * 0x1p-53;
  }
  // Uniform in [0, bound). `bound` must be positive.
  size_t DrawBelow(size_t bound) { return DrawBits() % bound; }
  bool DrawBernoulli(double probability) {
    return DrawFraction() < probability;
  }

 private:
  uint64_t state_;
};

// Independent streams, created on first use. A draw depends only on the seed,
// the source, the key and the number of earlier draws from the same stream.
class RandomStreams {
 public:
  explicit RandomStreams(uint64_t seed) : seed_(seed) {}

  // The reference is valid for the lifetime of this object.
  RandomStream& GetStream(RandomSource source, absl::string_view key = "") {
    // absl::Hash differs between processes, so it cannot derive a seed.
    uint64_t hash = RandomStream(seed_).DrawBits();
    hash = RandomStream(hash ^ std::to_underlying(source)).DrawBits();
    for (const unsigned char byte : key)
      hash = RandomStream(hash ^ byte).DrawBits();
    return streams_.try_emplace(hash, hash).first->second;
  }

 private:
  uint64_t seed_;
  absl::node_hash_map<uint64_t, RandomStream> streams_;  // By their seeds.
};

}  // namespace hostwave::sim

#endif  // HOSTWAVE_LIB_SIMULATOR_RANDOM_H_
