#ifndef HOSTWAVE_LIB_VERIFIER_VIOLATIONS_H_
#define HOSTWAVE_LIB_VERIFIER_VIOLATIONS_H_

#include <map>
#include <ranges>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "hostwave/fleet.h"
#include "hostwave/v1/plan.pb.h"

namespace hostwave::verifier {

using v1::Violation;

// Keeps violations sorted by kind and message, and drops duplicates.
class ViolationCollector {
 public:
  explicit ViolationCollector(const Fleet& fleet) : fleet_(fleet) {}

  // The message is `parts` concatenated, then some names of `nodes`, if any.
  void Add(Violation::Kind kind, const std::vector<NodeId>& nodes,
           const auto&... parts) {
    std::set<absl::string_view> names;
    for (const NodeId node : nodes) names.insert(fleet_.node(node).name);
    AddByName(kind, names, absl::StrCat(parts...));
  }
  // As Add, but does nothing if `nodes` is empty.
  void AddIfAny(Violation::Kind kind, const std::vector<NodeId>& nodes,
                const auto&... parts) {
    if (!nodes.empty()) Add(kind, nodes, parts...);
  }
  void AddByName(Violation::Kind kind, const std::set<absl::string_view>& nodes,
                 std::string message) {
    if (!nodes.empty()) absl::StrAppend(&message, ": ", FormatList(nodes));
    Violation violation;
    violation.set_kind(kind);
    violation.set_message(std::move(message));
    for (const auto node : nodes) violation.add_nodes(std::string(node));
    Insert(violation);
  }
  void Insert(const Violation& violation) {
    sorted_.try_emplace({violation.kind(), violation.message()}, violation);
  }

  auto sorted() const { return std::views::values(sorted_); }

 private:
  const Fleet& fleet_;
  std::map<std::pair<Violation::Kind, std::string>, Violation> sorted_;
};

}  // namespace hostwave::verifier

#endif  // HOSTWAVE_LIB_VERIFIER_VIOLATIONS_H_
