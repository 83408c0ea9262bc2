#include "support/paths.h"

#include <string>

namespace hostwave::test {

std::string GetSourcePath(const std::string& relative) {
  return HOSTWAVE_SOURCE_DIR "/" + relative;
}

}  // namespace hostwave::test
