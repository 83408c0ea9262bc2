// hostwave._core: the library as the typed Python layer calls it. _core.pyi
// declares what is here.

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/time/clock.h"
#include "base/message.h"
#include "base/status.h"
#include "base/times.h"
#include "calls.h"
#include "changes.h"
#include "hostwave/diagnose.h"
#include "hostwave/gke.h"
#include "hostwave/gke_evidence.h"
#include "hostwave/ledger.h"
#include "hostwave/load.h"
#include "hostwave/plan.h"
#include "hostwave/report.h"
#include "hostwave/request.h"
#include "hostwave/select.h"
#include "hostwave/v1/run.pb.h"
#include "names.h"

namespace hostwave::python {
namespace {

using google::protobuf::Message;
using Texts = std::vector<std::string>;

constexpr char kSource[] = "objects in memory";

std::unique_ptr<Message> NewMessage(py::handle type) {
  const auto name = type.attr("__qualname__").cast<std::string>();
  const auto* descriptor =
      google::protobuf::DescriptorPool::generated_pool()->FindMessageTypeByName(
          absl::StrCat(kPackage, ".", name));
  if (descriptor == nullptr) throw py::type_error(name + " is not a message");
  return std::unique_ptr<Message>(
      google::protobuf::MessageFactory::generated_factory()
          ->GetPrototype(descriptor)
          ->New());
}

// Applies `print` to a result, if its type is one of `Results`.
template <typename... Results, typename Print>
std::optional<std::string> PrintAny(py::handle object, Print print) {
  const auto* type = NewMessage(py::type::handle_of(object))->GetDescriptor();
  std::optional<std::string> text;
  const auto attempt = [&]<typename Result>(const Result*) {
    if constexpr (std::invocable<Print, Result>) {
      if (type != Result::descriptor()) return;
      const auto result = FromPython<Result>(object);
      text = CallWithoutGil([&] { return print(result); });
    }
  };
  (attempt(static_cast<const Results*>(nullptr)), ...);
  return text;
}

template <typename Print>
std::optional<std::string> PrintResult(py::handle object, Print print) {
  return PrintAny<v1::NodeList, v1::PodList, v1::Plan, v1::WhatIf,
                  v1::Verification, v1::RunReport, v1::CheckResult,
                  v1::Diagnosis>(object, print);
}

void DefineMessages(py::module_& module) {
  module.def("to_json", [](py::handle object) {
    const auto message = NewMessage(py::type::handle_of(object));
    FromPython(object, *message);
    return CallWithoutGil([&] { return ToJson(*message); });
  });
  module.def("from_json", [](py::handle type, const std::string& text) {
    const auto message = NewMessage(type);
    if (message->GetDescriptor() == v1::Plan::descriptor()) {
      return ToPython(
          CallInterruptibly([=] { return ParsePlan(text, "plan"); }));
    }
    OrRaise(CallWithoutGil([&] { return ReadMessage(text, *message); }));
    return ToPython(*message);
  });
  module.def("to_table", [](py::handle object) {
    return PrintResult(object, [](const auto& it) -> decltype(ToTable(it)) {
      return ToTable(it);
    });
  });
  module.def("to_html", [](py::handle object) {
    return PrintResult(object, [](const auto& it) -> decltype(ToHtml(it)) {
      return ToHtml(it);
    });
  });
  module.def("to_page", &ToPage);
}

void DefineRequests(py::module_& module) {
  py::class_<RequestFlags>(module, "RequestFlags")
      .def(py::init())
      .def_readwrite("selector", &RequestFlags::selector)
      .def_readwrite("pools", &RequestFlags::pools)
      .def_readwrite("zones", &RequestFlags::zones)
      .def_readwrite("taints", &RequestFlags::taints)
      .def_readwrite("nodes", &RequestFlags::nodes)
      .def_readwrite("accelerators", &RequestFlags::accelerators)
      .def_readwrite("pending", &RequestFlags::pending)
      .def_readwrite("due_within", &RequestFlags::due_within)
      .def_readwrite("strategy", &RequestFlags::strategy)
      .def_readwrite("start", &RequestFlags::start)
      .def_readwrite("deadline", &RequestFlags::deadline)
      .def_readwrite("batch_size", &RequestFlags::batch_size)
      .def_readwrite("upgrade_to", &RequestFlags::upgrade_to)
      .def_readwrite("assume_pending", &RequestFlags::assume_pending)
      .def_readwrite("now", &RequestFlags::now)
      .def_readwrite("policy_file", &RequestFlags::policy_file)
      .def_readwrite("policy_text", &RequestFlags::policy_text);
  module.def("make_request", [](const RequestFlags& flags) {
    return OrRaise(MakeRequest(flags, absl::Now()));
  });
}

absl::StatusOr<SharedFleet> ApplyChanges(Fleet fleet,
                                         absl::Span<const std::string> texts) {
  for (const std::string& text : texts) {
    HOSTWAVE_RETURN_IF_ERROR(ParseChanges(text, kSource, [&](Change change) {
      return fleet.Apply(std::move(change));
    }));
  }
  return std::make_shared<Fleet>(std::move(fleet));
}

absl::StatusOr<SharedFleet> Load(const Texts& paths, const Texts& texts) {
  const std::vector<absl::string_view> views(texts.begin(), texts.end());
  HOSTWAVE_ASSIGN_OR_RETURN(Fleet fleet, LoadDumps(paths, views, kSource));
  return std::make_shared<Fleet>(std::move(fleet));
}

absl::StatusOr<std::pair<SharedFleet, Texts>> ReadCluster(
    const std::string& kubeconfig, const std::string& context) {
  Texts warnings;
  const auto warn = [&](absl::string_view text) {
    warnings.emplace_back(text);
  };
  HOSTWAVE_ASSIGN_OR_RETURN(Fleet fleet, Snapshot({kubeconfig, context, warn}));
  return std::pair(std::make_shared<Fleet>(std::move(fleet)), warnings);
}

void DefineLoading(py::module_& module) {
  module.def("load", [](const Texts& paths, Texts texts) {
    return CallInterruptibly(
        [paths, texts = std::move(texts)] { return Load(paths, texts); });
  });
  module.def("update", [](SharedFleet fleet, const Texts& texts) {
    return CallInterruptibly([=] { return ApplyChanges(*fleet, texts); });
  });
  module.def("snapshot", [](const std::string& kubeconfig,
                            const std::string& context) {
    return CallInterruptibly([=] { return ReadCluster(kubeconfig, context); });
  });
}

void DefineFleet(py::module_& module) {
  py::class_<NodeSet>(module, "NodeSet")
      .def("__len__", &NodeSet::size)
      .def("__and__", [](const NodeSet& a, const NodeSet& b) { return a & b; })
      .def("__or__", [](const NodeSet& a, const NodeSet& b) { return a | b; })
      .def("__sub__", [](const NodeSet& a, const NodeSet& b) { return a - b; });

  py::class_<Fleet, SharedFleet>(module, "Fleet")
      .def("nodes", [](const Fleet& fleet) { return fleet.nodes(); })
      .def("counts",
           [](const Fleet& fleet) {
             return std::tuple(fleet.nodes().size(), fleet.pods().size(),
                               fleet.pdbs().size());
           })
      .def("select",
           [](const Fleet& fleet, const v1::PlanRequest& request) {
             return OrRaise(
                 Select(fleet, request.selection(), FromProto(request.now())));
           })
      .def("fitting",
           [](const Fleet& fleet, const std::string& pod,
              const std::string& source) {
             return NodeQuery::Fits(OrRaise(ParsePod(pod, source))).Run(fleet);
           })
      .def("holds",
           [](const Fleet& fleet, const NodeSet& nodes,
              const std::string& name) {
             const std::optional<NodeId> id = fleet.FindNode(name);
             return id && nodes.Contains(*id);
           })
      .def("names",
           [](const Fleet& fleet, const NodeSet& nodes) {
             py::list names;
             for (NodeId id : fleet.SortedByName(nodes)) {
               names.append(fleet.node(id).name);
             }
             return names;
           })
      .def("describe", &ListNodes, py::call_guard<py::gil_scoped_release>())
      .def("to_json", [](SharedFleet fleet) {
        return CallInterruptibly([=]() -> absl::StatusOr<std::string> {
          return WriteSnapshot(*fleet);
        });
      });
}

void DefinePlanning(py::module_& module) {
  module.def("list_pods", [](SharedFleet fleet, std::optional<NodeSet> nodes,
                             const v1::PlanRequest& request) {
    return CallInterruptibly([=] {
      return ListPods(*fleet, nodes ? &*nodes : nullptr, request.policy());
    });
  });
  module.def("plan", [](SharedFleet fleet, const v1::PlanRequest& request) {
    return CallInterruptibly([=] { return MakePlan(*fleet, request); });
  });
  module.def("what_if", [](SharedFleet fleet, const v1::PlanRequest& request,
                           const std::string& budget, int extra) {
    return CallInterruptibly(
        [=] { return WhatIf(*fleet, request, budget, extra); });
  });
  module.def("verify", [](SharedFleet fleet, const v1::Plan& plan) {
    return CallInterruptibly([=] { return Verify(*fleet, plan); });
  });
  module.def("load_plan", [](const std::string& path) {
    return CallInterruptibly([=] { return LoadPlan(path); });
  });
  module.def("save_plan", [](const v1::Plan& plan, const std::string& path) {
    OrRaise(CallWithoutGil([&] { return SavePlan(plan, path); }));
  });
}

absl::StatusOr<v1::Diagnosis> DiagnoseFrom(
    const Fleet& fleet, const v1::DiagnosisRequest& request, const Texts& paths,
    const Texts& texts, const std::string& journal, bool ask_google) {
  std::vector<absl::StatusOr<v1::Evidence>> parts = {LoadEvidence(paths)};
  for (const std::string& text : texts)
    parts.push_back(ParseEvidence(text, kSource));
  if (!journal.empty()) parts.push_back(LoadJournalEvidence(journal));
  if (ask_google) parts.push_back(CollectEvidence(fleet, request));
  v1::Evidence evidence;
  for (const auto& part : parts) {
    HOSTWAVE_RETURN_IF_ERROR(part.status());
    evidence.MergeFrom(*part);
  }
  return Diagnose(fleet, request, evidence);
}

void DefineDiagnosis(py::module_& module) {
  module.def("parse_duration", [](const std::string& text) {
    return ToProto(OrRaise(ParseDuration(text)));
  });
  module.def("parse_past_time", [](const std::string& text, py::handle now) {
    return ToProto(OrRaise(ParsePastTime(text, TimeFromPython(now))));
  });
  module.def("diagnose", [](SharedFleet fleet,
                            const v1::DiagnosisRequest& request,
                            const Texts& paths, const Texts& texts,
                            const std::string& journal, bool ask_google) {
    if (fleet == nullptr) fleet = std::make_shared<Fleet>();
    return CallInterruptibly([=] {
      return DiagnoseFrom(*fleet, request, paths, texts, journal, ask_google);
    });
  });
  module.def("check", [](SharedFleet fleet, const v1::CheckRequest& request) {
    return CallInterruptibly([=] { return Check(*fleet, request); });
  });
}

absl::Time ParseTimeOrNow(const std::string& text) {
  return text.empty() ? absl::Now()
                      : OrRaise(AddContext("now", ParseTimestamp(text)));
}

void DefineLedger(py::module_& module) {
  py::class_<Ledger>(module, "Ledger")
      .def(py::init([](SharedFleet fleet, const v1::PlanRequest& request) {
        return CallInterruptibly([=] {
          return Ledger::Create(*fleet, request.policy(),
                                FromProto(request.now()));
        });
      }))
      .def("apply",
           [](Ledger& ledger, const std::string& text) {
             OrRaise(CallWithoutGil([&]() -> absl::Status {
               HOSTWAVE_ASSIGN_OR_RETURN(auto changes, ReadChanges(text));
               for (Change& change : changes) {
                 HOSTWAVE_RETURN_IF_ERROR(ledger.Apply(std::move(change)));
               }
               return absl::OkStatus();
             }));
           })
      .def("check",
           [](Ledger& ledger, const Texts& nodes, const std::string& now) {
             const absl::Time time = ParseTimeOrNow(now);
             return OrRaise(
                 CallWithoutGil([&] { return ledger.Check(nodes, time); }));
           })
      .def("try_admit",
           [](Ledger& ledger, const Texts& nodes, const std::string& now) {
             const absl::Time time = ParseTimeOrNow(now);
             return OrRaise(
                 CallWithoutGil([&] { return ledger.TryAdmit(nodes, time); }));
           })
      .def("release",
           [](Ledger& ledger, const Texts& nodes) {
             OrRaise(CallWithoutGil([&] { return ledger.Release(nodes); }));
           })
      .def("budgets", &Ledger::Budgets,
           py::call_guard<py::gil_scoped_release>());
}

}  // namespace
}  // namespace hostwave::python

PYBIND11_MODULE(_core, module) {
  namespace python = hostwave::python;
  module.attr("__version__") = HOSTWAVE_VERSION;
  python::DefineMessages(module);
  python::DefineRequests(module);
  python::DefineFleet(module);
  python::DefineLoading(module);
  python::DefinePlanning(module);
  python::DefineDiagnosis(module);
  python::DefineLedger(module);
  python::DefineRunning(module);
}
