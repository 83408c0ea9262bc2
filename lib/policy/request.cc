#include "hostwave/request.h"

#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "base/file.h"
#include "base/message.h"
#include "base/status.h"
#include "base/times.h"
#include "policy/calendar.h"
#include "policy/rules.h"

namespace hostwave {
namespace {

// No pool, zone or node has a comma in its name, so "a,b" is two.
absl::Status AddNames(const std::vector<std::string>& values,
                      google::protobuf::RepeatedPtrField<std::string>& names) {
  for (const std::string& value : values) {
    for (absl::string_view name : absl::StrSplit(value, ',')) {
      name = absl::StripAsciiWhitespace(name);
      if (name.empty()) return Invalid("\"", value, "\" has an empty name");
      names.Add(std::string(name));
    }
  }
  return absl::OkStatus();
}

absl::Status FillSelection(const RequestFlags& flags,
                           v1::Selection& selection) {
  selection.set_selector(flags.selector);
  HOSTWAVE_RETURN_IF_ERROR(
      AddContext("pool", AddNames(flags.pools, *selection.mutable_pools())));
  HOSTWAVE_RETURN_IF_ERROR(
      AddContext("zone", AddNames(flags.zones, *selection.mutable_zones())));
  HOSTWAVE_RETURN_IF_ERROR(
      AddContext("node", AddNames(flags.nodes, *selection.mutable_nodes())));
  selection.mutable_taints()->Add(flags.taints.begin(), flags.taints.end());
  selection.set_accelerators(flags.accelerators);
  selection.set_pending(flags.pending);
  if (!flags.due_within.empty()) {
    HOSTWAVE_ASSIGN_OR_RETURN(
        const absl::Duration duration,
        AddContext("due-within", ParseDuration(flags.due_within)));
    *selection.mutable_due_within() = ToProto(duration);
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::Policy> ReadBasePolicy(const RequestFlags& flags) {
  if (flags.policy_file.empty()) {
    if (flags.policy_text.empty()) return v1::Policy();
    return ParsePolicy(flags.policy_text, "policy");
  }
  if (flags.policy_text.empty()) return LoadPolicy(flags.policy_file);
  return Invalid("give the policy as a file or as text, not both");
}

absl::Status ApplyFlagOverrides(const RequestFlags& flags, v1::Policy& policy) {
  if (!flags.strategy.empty()) {
    v1::Strategy strategy;
    if (!v1::Strategy_Parse(absl::AsciiStrToUpper(flags.strategy), &strategy)) {
      return Invalid("strategy: \"", flags.strategy,
                     "\" is not auto, parallel or rolling");
    }
    policy.set_strategy(strategy);
  }
  if (flags.batch_size.has_value()) {
    // In a policy, 0 means no limit, which a flag value of 0 does not intend.
    if (*flags.batch_size < 1) {
      return Invalid("batch-size: ", *flags.batch_size, " is less than 1");
    }
    policy.set_batch_size(*flags.batch_size);
  }
  if (!flags.start.empty()) policy.set_start(flags.start);
  if (!flags.deadline.empty()) policy.set_deadline(flags.deadline);
  if (!flags.upgrade_to.empty()) policy.set_upgrade_to(flags.upgrade_to);
  if (flags.assume_pending) policy.set_assume_pending(true);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::PlanRequest> MakeRequest(const RequestFlags& flags,
                                            absl::Time clock) {
  v1::PlanRequest request;
  absl::Time now = absl::FromUnixSeconds(absl::ToUnixSeconds(clock));
  if (!flags.now.empty()) {
    HOSTWAVE_ASSIGN_OR_RETURN(now,
                              AddContext("now", ParseTimestamp(flags.now)));
  }
  *request.mutable_now() = ToProto(now);
  HOSTWAVE_RETURN_IF_ERROR(FillSelection(flags, *request.mutable_selection()));
  HOSTWAVE_ASSIGN_OR_RETURN(*request.mutable_policy(), ReadBasePolicy(flags));
  HOSTWAVE_RETURN_IF_ERROR(
      ApplyFlagOverrides(flags, *request.mutable_policy()));
  return request;
}

absl::StatusOr<v1::Policy> ParsePolicy(absl::string_view text,
                                       absl::string_view source) {
  v1::Policy policy;
  // A null, as from an unset template variable, would disable a limit.
  HOSTWAVE_RETURN_IF_ERROR(
      AddContext(source, ReadMessage(text, policy, NullHandling::kReject)));
  // The checks that need no fleet and no time, so that errors can name the
  // file.
  HOSTWAVE_RETURN_IF_ERROR(AddContext(
      source, Calendar::Compile(policy, absl::UnixEpoch()).status()));
  HOSTWAVE_RETURN_IF_ERROR(AddContext(source, Rules::Compile(policy).status()));
  return policy;
}

absl::StatusOr<v1::Policy> LoadPolicy(const std::string& path) {
  HOSTWAVE_ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  // An empty file, as from a failed export, would disable every floor and cap.
  if (absl::StripAsciiWhitespace(text).empty()) {
    return Invalid(GetSourceName(path),
                   ": it is empty; for no policy, write {}");
  }
  return ParsePolicy(text, GetSourceName(path));
}

}  // namespace hostwave
