// Evaluates NodeQuery on the fleet's indexes.

#include <functional>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_split.h"
#include "base/enum_names.h"
#include "base/status.h"
#include "hostwave/select.h"
#include "model/containers.h"
#include "model/index.h"
#include "selector/match.h"

namespace hostwave {
namespace {

using Op = Requirement::Op;

NodeSet FindByValue(const Fleet::Index::ByValue& index,
                    absl::Span<const std::string> values) {
  NodeSet nodes;
  for (const std::string& value : values) {
    if (const auto* postings = FindOrNull(index, value)) postings->AddTo(nodes);
  }
  return nodes;
}

NodeSet FindByName(const Fleet& fleet, absl::Span<const std::string> names) {
  NodeSet nodes;
  for (const std::string& name : names) {
    if (const auto id = fleet.FindNode(name)) nodes.Insert(*id);
  }
  return nodes;
}

template <typename Predicate>
NodeSet FindByTaint(const Fleet& fleet, Predicate predicate) {
  NodeSet nodes;
  for (const auto& [taint, postings] : fleet.index().taints) {
    if (predicate(taint)) postings.AddTo(nodes);
  }
  return nodes;
}

void FilterNodes(const Fleet& fleet, const Requirement& term, NodeSet& nodes) {
  const Fleet::Index::LabelIndex& label =
      fleet.index().GetLabelIndex(fleet, term.key);
  if (term.op == Op::kIn) {
    nodes &= FindByValue(label.values, term.values);
  } else if (term.op == Op::kNotIn) {
    nodes -= FindByValue(label.values, term.values);
  } else if (term.op == Op::kExists) {
    nodes &= label.nodes;
  } else if (term.op == Op::kDoesNotExist) {
    nodes -= label.nodes;
  } else {
    NodeSet matching;
    for (const auto& [value, postings] : label.values) {
      if (Satisfies(term, value)) postings.AddTo(matching);
    }
    nodes &= matching;
  }
}

NodeSet FindBySelector(const Fleet& fleet,
                       absl::Span<const Requirement> selector) {
  NodeSet nodes = fleet.nodes();
  for (const Requirement& term : selector) FilterNodes(fleet, term, nodes);
  return nodes;
}

NodeSet FindByTerm(const Fleet& fleet, const Placement::Term& term) {
  if (term.labels.empty() && term.fields.empty()) return {};
  NodeSet nodes = FindBySelector(fleet, term.labels);
  for (const Requirement& field : term.fields) {
    if (!IsNameRequirement(field)) return {};
    const NodeSet named = FindByName(fleet, field.values);
    nodes = field.op == Op::kIn ? nodes & named : nodes - named;
  }
  return nodes;
}

NodeSet FindByPlacement(const Fleet& fleet, const Placement& placement) {
  NodeSet nodes = fleet.nodes() - FindByTaint(fleet, [&](const Taint& taint) {
                    return BlocksScheduling(taint, placement);
                  });
  for (const auto& [key, value] : placement.node_selector) {
    FilterNodes(fleet, {std::string(key), Op::kIn, {std::string(value)}},
                nodes);
  }
  if (!placement.affinity) return nodes;
  NodeSet matching;
  for (const Placement::Term& term : *placement.affinity)
    matching |= FindByTerm(fleet, term);
  return nodes &= matching;
}

// Parses KEY[=VALUE][:EFFECT] into a toleration of the taints that it matches.
absl::StatusOr<Toleration> ParseTaintPattern(absl::string_view text) {
  const std::pair<absl::string_view, absl::string_view> sides =
      absl::StrSplit(text, absl::MaxSplits(':', 1));
  const std::optional<TaintEffect> effect =
      ParseEnumName<TaintEffect>(sides.second);
  if (!effect) {
    return Invalid(
        "the effect must be NoSchedule, PreferNoSchedule or NoExecute");
  }
  const std::pair<std::string, std::string> parts =
      absl::StrSplit(sides.first, absl::MaxSplits('=', 1));
  const auto& [key, value] = parts;
  HOSTWAVE_RETURN_IF_ERROR(CheckLabelKey(key));
  HOSTWAVE_RETURN_IF_ERROR(CheckLabelValue(value));
  using enum Toleration::Op;
  return Toleration{key, key == sides.first ? kExists : kEqual, value, *effect};
}

}  // namespace

NodeQuery::NodeQuery() = default;
NodeQuery::NodeQuery(Evaluator evaluator)
    : evaluator_(std::make_shared<const Evaluator>(std::move(evaluator))) {}

NodeSet NodeQuery::Run(const Fleet& fleet) const {
  return evaluator_ ? (*evaluator_)(fleet) : fleet.nodes();
}

absl::StatusOr<NodeQuery> NodeQuery::Selector(absl::string_view selector) {
  HOSTWAVE_ASSIGN_OR_RETURN(std::vector<Requirement> terms,
                            ParseSelector(selector));
  return NodeQuery([terms = std::move(terms)](const Fleet& fleet) {
    return FindBySelector(fleet, terms);
  });
}

absl::StatusOr<NodeQuery> NodeQuery::Tainted(absl::string_view taint) {
  HOSTWAVE_ASSIGN_OR_RETURN(
      const Toleration pattern,
      AddContext(absl::StrCat("taint \"", absl::Utf8SafeCEscape(taint), "\""),
                 ParseTaintPattern(taint)));
  return NodeQuery([pattern](const Fleet& fleet) {
    return FindByTaint(fleet, std::bind_front(Tolerates, pattern));
  });
}

NodeQuery NodeQuery::Named(std::vector<std::string> names) {
  return NodeQuery([names = std::move(names)](const Fleet& fleet) {
    return FindByName(fleet, names);
  });
}

NodeQuery NodeQuery::Pool(absl::string_view pool) {
  return NodeQuery([pool = std::string(pool)](const Fleet& fleet) {
    return FindByValue(fleet.index().pools, {&pool, 1});
  });
}

NodeQuery NodeQuery::Zone(absl::string_view zone) {
  return NodeQuery([zone = std::string(zone)](const Fleet& fleet) {
    return FindByValue(fleet.index().zones, {&zone, 1});
  });
}

NodeQuery NodeQuery::Accelerators() {
  return NodeQuery(
      [](const Fleet& fleet) { return fleet.index().accelerators; });
}

NodeQuery NodeQuery::Pending() {
  return NodeQuery([](const Fleet& fleet) { return fleet.index().pending; });
}

NodeQuery NodeQuery::DueBy(absl::Time time) {
  return NodeQuery(
      [time](const Fleet& fleet) { return fleet.index().FindDueBy(time); });
}

NodeQuery NodeQuery::Fits(const Pod& pod) {
  return NodeQuery(
      [placement = pod.placement ? *pod.placement : Placement()](
          const Fleet& fleet) { return FindByPlacement(fleet, placement); });
}

NodeQuery operator&(const NodeQuery& a, const NodeQuery& b) {
  return NodeQuery(
      [a, b](const Fleet& fleet) { return a.Run(fleet) & b.Run(fleet); });
}

NodeQuery operator|(const NodeQuery& a, const NodeQuery& b) {
  return NodeQuery(
      [a, b](const Fleet& fleet) { return a.Run(fleet) | b.Run(fleet); });
}

NodeQuery operator!(const NodeQuery& query) {
  return NodeQuery(
      [query](const Fleet& fleet) { return fleet.nodes() - query.Run(fleet); });
}

}  // namespace hostwave
