// Evaluates a v1::Selection, and explains an empty result.

#include <set>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/text.h"
#include "base/times.h"
#include "hostwave/select.h"
#include "hostwave/v1/policy.pb.h"
#include "model/index.h"

namespace hostwave {
namespace {

using Names = google::protobuf::RepeatedPtrField<std::string>;

struct Filter {
  std::string condition;  // Completes "no node ...".
  NodeSet nodes;
};

// `noun` is "pool" or "zone". `known` has the valid names that `index` lacks.
absl::StatusOr<Filter> MakeGroupFilter(absl::string_view noun,
                                       const Names& names,
                                       const Fleet::Index::ByValue& index,
                                       std::set<std::string> known) {
  for (const auto& [name, postings] : index) {
    if (!name.empty()) known.insert(name);
  }

  Filter filter{
      absl::StrCat("is in ", noun, " ", absl::StrJoin(names, " or "))};
  for (const std::string& name : names) {
    if (!known.contains(name)) {
      return Invalid("unknown ", noun, " \"", name, "\": the input has ",
                     known.empty() ? "none" : FormatList(known, 10));
    }
    const auto found = index.find(name);
    if (found != index.end()) found->second.AddTo(filter.nodes);
  }
  return filter;
}

absl::StatusOr<Filter> MakeNameFilter(const Fleet& fleet, const Names& names) {
  Filter filter{absl::StrCat("is among ", FormatList(names))};
  for (const std::string& name : names) {
    const std::optional<NodeId> id = fleet.FindNode(name);
    if (!id)
      return Invalid("unknown node \"", name, "\": it is not in the input");
    filter.nodes.Insert(*id);
  }
  return filter;
}

absl::StatusOr<std::vector<Filter>> MakeFilters(const Fleet& fleet,
                                                const v1::Selection& selection,
                                                absl::Time now) {
  const Fleet::Index& index = fleet.index();
  std::vector<Filter> filters;
  if (!selection.nodes().empty()) {
    HOSTWAVE_ASSIGN_OR_RETURN(filters.emplace_back(),
                              MakeNameFilter(fleet, selection.nodes()));
  }
  if (!selection.pools().empty()) {
    std::set<std::string> described;  // These may have no node now.
    for (const NodePool* pool : fleet.pools()) described.insert(pool->name);
    HOSTWAVE_ASSIGN_OR_RETURN(
        filters.emplace_back(),
        MakeGroupFilter("pool", selection.pools(), index.pools,
                        std::move(described)));
  }
  if (!selection.zones().empty()) {
    HOSTWAVE_ASSIGN_OR_RETURN(
        filters.emplace_back(),
        MakeGroupFilter("zone", selection.zones(), index.zones, {}));
  }
  if (!selection.selector().empty()) {
    HOSTWAVE_ASSIGN_OR_RETURN(const NodeQuery query,
                              NodeQuery::Selector(selection.selector()));
    filters.push_back({absl::StrCat("matches \"", selection.selector(), "\""),
                       query.Run(fleet)});
  }
  for (const std::string& taint : selection.taints()) {
    HOSTWAVE_ASSIGN_OR_RETURN(const NodeQuery query, NodeQuery::Tainted(taint));
    filters.push_back(
        {absl::StrCat("has the taint ", taint), query.Run(fleet)});
  }
  if (selection.accelerators()) {
    filters.push_back({"has a GPU or TPU", index.accelerators});
  }
  if (selection.pending()) {
    filters.push_back({"has maintenance pending", index.pending});
  }
  if (selection.has_due_within()) {
    const absl::Duration duration = FromProto(selection.due_within());
    filters.push_back({absl::StrCat("is due for maintenance within ",
                                    FormatShortDuration(duration)),
                       index.FindDueBy(now + duration)});
  }
  return filters;
}

}  // namespace

absl::StatusOr<NodeSet> Select(const Fleet& fleet,
                               const v1::Selection& selection, absl::Time now) {
  HOSTWAVE_ASSIGN_OR_RETURN(const std::vector<Filter> filters,
                            MakeFilters(fleet, selection, now));
  NodeSet nodes = fleet.nodes();
  for (const Filter& filter : filters) nodes &= filter.nodes;
  return nodes;
}

std::string WhyEmpty(const Fleet& fleet, const v1::Selection& selection,
                     absl::Time now) {
  if (fleet.nodes().empty()) {
    return "The input has no nodes; `kubectl get nodes -o json` prints them.";
  }
  const absl::StatusOr<std::vector<Filter>> filters =
      MakeFilters(fleet, selection, now);
  if (!filters.ok()) return std::string(filters.status().message());
  for (const Filter& filter : *filters) {
    if (!filter.nodes.empty()) continue;
    return absl::StrCat("No node ", filter.condition, " (the input has ",
                        FormatCount(std::ssize(fleet.nodes()), "node"), ").");
  }
  NodeSet nodes = fleet.nodes();
  std::vector<absl::string_view> passed;
  for (const Filter& filter : *filters) {
    if ((nodes &= filter.nodes).empty()) {
      return absl::StrCat("No node that ", absl::StrJoin(passed, " and "),
                          " also ", filter.condition, ".");
    }
    passed.push_back(filter.condition);
  }
  return "";
}

}  // namespace hostwave
