#ifndef HOSTWAVE_TESTS_SUPPORT_RANDOM_H_
#define HOSTWAVE_TESTS_SUPPORT_RANDOM_H_

#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <random>
#include <utility>

namespace hostwave::test {

// A seeded random number generator. The standard distributions differ between
// standard libraries, so a failing seed would not be reproducible with them.
class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  // Both ends included.
  int Uniform(int64_t low, int64_t high) {
    return static_cast<int>(low + engine_() % (high - low + 1));
  }
  bool Bernoulli(int percent) { return Uniform(0, 99) < percent; }

  template <typename Values>
  auto& Choose(Values& values) {
    return values[Uniform(0, std::ssize(values) - 1)];
  }
  template <typename T>
  T ChooseOneOf(std::initializer_list<T> values) {
    return values.begin()[Uniform(0, std::ssize(values) - 1)];
  }
  template <typename Values>
  void Shuffle(Values& values) {
    for (auto last = std::ssize(values) - 1; last > 0; --last) {
      std::swap(values[last], values[Uniform(0, last)]);
    }
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace hostwave::test

#endif  // HOSTWAVE_TESTS_SUPPORT_RANDOM_H_
