#ifndef HOSTWAVE_BINDINGS_CHANGES_H_
#define HOSTWAVE_BINDINGS_CHANGES_H_

#include <utility>
#include <vector>

#include "base/status.h"
#include "hostwave/load.h"

namespace hostwave {

// Every change in `text`, which may be empty, or else the first error.
inline absl::StatusOr<std::vector<Change>> ReadChanges(absl::string_view text) {
  std::vector<Change> changes;
  if (text.empty()) return changes;
  HOSTWAVE_RETURN_IF_ERROR(ParseChanges(text, "changes", [&](Change change) {
    changes.push_back(std::move(change));
    return absl::OkStatus();
  }));
  return changes;
}

}  // namespace hostwave

#endif  // HOSTWAVE_BINDINGS_CHANGES_H_
