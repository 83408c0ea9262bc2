#ifndef HOSTWAVE_REQUEST_H_
#define HOSTWAVE_REQUEST_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "hostwave/v1/plan.pb.h"

namespace hostwave {

// Request and plan I/O shared by the CLI, Python and gRPC. Every function here
// is thread-safe.

// An unparsed request. Each field is named after its CLI flag, and is unset if
// it is empty or false.
struct RequestFlags {
  std::string selector;
  std::vector<std::string> pools;
  std::vector<std::string> zones;
  std::vector<std::string> taints;
  std::vector<std::string> nodes;
  bool accelerators = false;
  bool pending = false;
  std::string due_within;  // "14d"

  std::string strategy;  // "auto", "parallel" or "rolling"
  std::string start;     // A time, or a duration from `now`.
  std::string deadline;  // The same.
  std::optional<int32_t> batch_size;
  std::string upgrade_to;
  bool assume_pending = false;
  std::string now;

  // The policy that the flags above override. Set at most one of these two.
  std::string policy_file;
  std::string policy_text;
};

// If `flags.now` is empty, `clock` truncated to seconds is used. This checks
// only the syntax of each value: MakePlan fills in the defaults and validates
// the policy.
absl::StatusOr<v1::PlanRequest> MakeRequest(const RequestFlags& flags,
                                            absl::Time clock);

// Reads YAML or JSON. Keys may be snake_case or camelCase, durations "48h" and
// enums lower case; an unknown or repeated key is an error. `source` names the
// text in errors, and the path "-" is standard input.
absl::StatusOr<v1::Policy> ParsePolicy(absl::string_view text,
                                       absl::string_view source);
absl::StatusOr<v1::Policy> LoadPolicy(const std::string& path);

// Parses the output of SavePlan or ToJson. Any other text, or a plan with a
// newer format version, is an error.
absl::StatusOr<v1::Plan> ParsePlan(absl::string_view text,
                                   absl::string_view source);
absl::StatusOr<v1::Plan> LoadPlan(const std::string& path);

// Writes `plan` as JSON atomically: on failure, `path` is unchanged.
absl::Status SavePlan(const v1::Plan& plan, const std::string& path);

}  // namespace hostwave

#endif  // HOSTWAVE_REQUEST_H_
