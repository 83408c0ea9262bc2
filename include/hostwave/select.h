#ifndef HOSTWAVE_SELECT_H_
#define HOSTWAVE_SELECT_H_

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "hostwave/fleet.h"

namespace hostwave {
namespace v1 {
class Selection;
}  // namespace v1

// Parses Kubernetes' label-selector language. Blank text matches everything.
absl::StatusOr<std::vector<Requirement>> ParseSelector(absl::string_view text);
std::string FormatSelector(absl::Span<const Requirement> selector);

bool Matches(absl::Span<const Requirement> selector, const Labels& labels);

// Whether the node's labels and taints admit the pod. Free capacity and cordons
// are not considered.
bool Admits(const Node& node, const Pod& pod);

// A compiled predicate on nodes: immutable, cheap to copy, and usable with any
// fleet from any thread.
//
//   NodeSet due = (NodeQuery::Pool("serve") & NodeQuery::Pending()).Run(fleet);
class NodeQuery {
 public:
  NodeQuery();  // Every node.
  static absl::StatusOr<NodeQuery> Selector(absl::string_view selector);
  // KEY[=VALUE][:EFFECT]
  static absl::StatusOr<NodeQuery> Tainted(absl::string_view taint);
  static NodeQuery Named(std::vector<std::string> names);
  static NodeQuery Pool(absl::string_view pool);
  static NodeQuery Zone(absl::string_view zone);
  static NodeQuery Accelerators();
  static NodeQuery Pending();
  static NodeQuery DueBy(absl::Time time);
  static NodeQuery Fits(const Pod& pod);

  friend NodeQuery operator&(const NodeQuery& a, const NodeQuery& b);
  friend NodeQuery operator|(const NodeQuery& a, const NodeQuery& b);
  friend NodeQuery operator!(const NodeQuery& query);

  NodeSet Run(const Fleet& fleet) const;

 private:
  using Evaluator = std::function<NodeSet(const Fleet&)>;
  explicit NodeQuery(Evaluator evaluator);
  std::shared_ptr<const Evaluator> evaluator_;
};

// The nodes that pass every filter of `selection`. A bad selector, or a pool,
// zone or node that the fleet does not have, is an error.
absl::StatusOr<NodeSet> Select(const Fleet& fleet,
                               const v1::Selection& selection, absl::Time now);

// One sentence on which filter leaves `selection` with no node.
std::string WhyEmpty(const Fleet& fleet, const v1::Selection& selection,
                     absl::Time now);

}  // namespace hostwave

#endif  // HOSTWAVE_SELECT_H_
