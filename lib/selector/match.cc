#include "selector/match.h"

#include <algorithm>
#include <cstdint>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "hostwave/select.h"
#include "model/gke_labels.h"

namespace hostwave {
namespace {

using Op = Requirement::Op;

// False unless both are integers.
bool IsLess(absl::string_view a, absl::string_view b) {
  int64_t left = 0;
  int64_t right = 0;
  return absl::SimpleAtoi(a, &left) && absl::SimpleAtoi(b, &right) &&
         left < right;
}

// Tolerations compare only numbers with no plus sign or leading zero.
bool IsCanonical(absl::string_view text) {
  int64_t number = 0;
  return absl::SimpleAtoi(text, &number) && std::to_string(number) == text;
}

bool MatchesTerm(const Placement::Term& term, const Node& node) {
  return !(term.labels.empty() && term.fields.empty()) &&
         Matches(term.labels, node.labels) &&
         std::ranges::all_of(term.fields, [&](const Requirement& field) {
           return IsNameRequirement(field) && Satisfies(field, node.name);
         });
}

const Toleration* FindCordonToleration(const Pod& pod) {
  static const Taint kCordon = {.key = "node.kubernetes.io/unschedulable"};
  if (!pod.placement) return nullptr;
  for (const Toleration& toleration : pod.placement->tolerations) {
    if (Tolerates(toleration, kCordon)) return &toleration;
  }
  return nullptr;
}

}  // namespace

absl::string_view FindPinnedNodeName(const Pod& pod) {
  if (!pod.placement) return "";
  const Placement& placement = *pod.placement;
  if (const auto name = placement.node_selector.Find(gke_labels::kHostname))
    return *name;
  if (!placement.affinity || placement.affinity->size() != 1) return "";
  const Placement::Term& term = placement.affinity->front();
  for (const auto* requirements : {&term.labels, &term.fields}) {
    for (const Requirement& requirement : *requirements) {
      if (requirement.op == Op::kIn && requirement.values.size() == 1 &&
          (requirement.key == gke_labels::kHostname ||
           IsNameRequirement(requirement))) {
        return requirement.values[0];
      }
    }
  }
  return "";
}

bool ToleratesCordon(const Pod& pod) {
  return FindCordonToleration(pod) != nullptr;
}

std::string FormatCordonToleration(const Pod& pod) {
  const std::string& key = FindCordonToleration(pod)->key;
  return key.empty() ? "{operator: Exists}" : absl::StrCat("{key: ", key, "}");
}

bool Satisfies(const Requirement& requirement,
               std::optional<absl::string_view> value) {
  const std::vector<std::string>& values = requirement.values;
  const auto is_listed = [&] {
    return value && std::ranges::contains(values, *value);
  };
  switch (requirement.op) {
    case Op::kIn:
      return is_listed();
    case Op::kNotIn:
      return !is_listed();
    case Op::kExists:
      return value.has_value();
    case Op::kDoesNotExist:
      return !value.has_value();
    case Op::kGt:
      return value && values.size() == 1 && IsLess(values[0], *value);
    case Op::kLt:
      return value && values.size() == 1 && IsLess(*value, values[0]);
    case Op::kInvalid:
      break;
  }
  return false;
}

bool IsNameRequirement(const Requirement& field) {
  return field.key == "metadata.name" && field.values.size() == 1 &&
         (field.op == Op::kIn || field.op == Op::kNotIn);
}

bool Tolerates(const Toleration& toleration, const Taint& taint) {
  if ((toleration.effect != TaintEffect::kAny &&
       toleration.effect != taint.effect) ||
      (!toleration.key.empty() && toleration.key != taint.key)) {
    return false;
  }
  switch (toleration.op) {
    case Toleration::Op::kEqual:
      return toleration.value == taint.value;
    case Toleration::Op::kExists:
      return true;
    case Toleration::Op::kGt:
    case Toleration::Op::kLt:
      return IsCanonical(taint.value) && IsCanonical(toleration.value) &&
             (toleration.op == Toleration::Op::kGt
                  ? IsLess(toleration.value, taint.value)
                  : IsLess(taint.value, toleration.value));
    case Toleration::Op::kInvalid:
      break;
  }
  return false;
}

bool BlocksScheduling(const Taint& taint, const Placement& placement) {
  return taint.effect != TaintEffect::kPreferNoSchedule &&
         std::ranges::none_of(placement.tolerations,
                              [&](const Toleration& toleration) {
                                return Tolerates(toleration, taint);
                              });
}

bool Matches(absl::Span<const Requirement> selector, const Labels& labels) {
  return std::ranges::all_of(selector, [&](const Requirement& requirement) {
    return Satisfies(requirement, labels.Find(requirement.key));
  });
}

bool Admits(const Node& node, const Pod& pod) {
  const Placement unconstrained;
  const Placement& placement = pod.placement ? *pod.placement : unconstrained;
  for (const Taint& taint : node.taints) {
    if (BlocksScheduling(taint, placement)) return false;
  }
  for (const auto& [key, value] : placement.node_selector) {
    if (node.labels.Find(key) != value) return false;
  }
  const auto matches = [&](const auto& term) {
    return MatchesTerm(term, node);
  };
  return !placement.affinity ||
         std::ranges::any_of(*placement.affinity, matches);
}

}  // namespace hostwave
