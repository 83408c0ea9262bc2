#ifndef HOSTWAVE_TESTS_SUPPORT_PATHS_H_
#define HOSTWAVE_TESTS_SUPPORT_PATHS_H_

#include <string>

namespace hostwave::test {

// The path of a file in the checkout, such as "tests/data/policy.yaml".
std::string GetSourcePath(const std::string& relative);

}  // namespace hostwave::test

#endif  // HOSTWAVE_TESTS_SUPPORT_PATHS_H_
