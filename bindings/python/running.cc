// The part of hostwave._core that runs plans, and so calls back into Python.

#include <pybind11/chrono.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "base/status.h"
#include "calls.h"
#include "changes.h"
#include "hostwave/journal.h"
#include "hostwave/live.h"
#include "hostwave/load.h"
#include "hostwave/report.h"
#include "hostwave/run.h"
#include "hostwave/simulator.h"

namespace hostwave::python {
namespace {

// now, changes, resync, operations
using ObservationTuple =
    std::tuple<py::object, py::bytes, bool, std::vector<v1::Operation>>;

absl::StatusOr<Observation> ToObservation(const ObservationTuple& fields) {
  const auto& [now, text, resync, operations] = fields;
  HOSTWAVE_ASSIGN_OR_RETURN(auto changes, ReadChanges(std::string(text)));
  return Observation{TimeFromPython(now), resync, std::move(changes),
                     operations};
}

py::object LimitToPython(absl::Time limit) {
  if (limit == absl::InfiniteFuture()) return py::none();
  return TimeToPython(std::max(limit, absl::UnixEpoch()));
}

// Calls Python from the library, on any thread. No exception passes through the
// library: the first is stored, stops the library call, and is rethrown when
// that returns.
class Callbacks {
 public:
  // Returns `fallback` if `call` raises.
  template <typename Result, typename Call>
  Result CallOrFallback(Result fallback, Call call) {
    py::gil_scoped_acquire gil;
    try {
      return call();
    } catch (...) {
      if (!raised_) raised_ = std::current_exception();
      stopped_ = true;
      return fallback;
    }
  }

  // Returns the stop predicate. It takes the GIL only once per kSignalInterval,
  // to check for Ctrl-C.
  std::function<bool()> MakeStopPredicate() {
    return [this] {
      const auto now = std::chrono::steady_clock::now();
      if (now < next_signal_check_) return stopped_.load();
      next_signal_check_ = now + kSignalInterval;
      return CallOrFallback(true,
                            [&] { return RaiseSignals(), stopped_.load(); });
    };
  }

  std::function<void(absl::string_view)> MakeWarningHandler() {
    return [this](absl::string_view text) {
      CallOrFallback(false, [&] {
        return py::module_::import("warnings").attr("warn")(std::string(text)),
               true;
      });
    };
  }

  // These two are empty for None. The callable must outlive them.
  std::function<void(const v1::RunEvent&)> OnEvent(py::handle callable) {
    if (callable.is_none()) return nullptr;
    return [this, callable](const v1::RunEvent& event) {
      CallOrFallback(false, [&] { return callable(event), true; });
    };
  }

  // `callable` returns why it failed, or None.
  std::function<absl::Status(const HookCall&)> WrapHook(py::handle callable) {
    if (callable.is_none()) return nullptr;
    return [this, callable](const HookCall& call) {
      return CallOrFallback(absl::CancelledError("interrupted"), [&] {
        const py::object failure =
            callable(call.id, call.run, call.unit, call.nodes, call.jobs);
        return failure.is_none()
                   ? absl::OkStatus()
                   : absl::AbortedError(failure.cast<std::string>());
      });
    };
  }

  // Calls `function` with the GIL released.
  template <typename Function>
  auto CallLibrary(Function function) {
    auto result = CallWithoutGil(function);
    if (raised_) std::rethrow_exception(raised_);
    return OrRaise(std::move(result));
  }

 private:
  std::exception_ptr raised_;  // Guarded by the GIL.
  std::atomic<bool> stopped_ = false;
  std::chrono::steady_clock::time_point next_signal_check_;
};

// Calls an Adapter of hostwave._executors.
class PythonExecutor final : public Executor {
 public:
  PythonExecutor(py::handle adapter, Callbacks& callbacks)
      : adapter_(adapter), callbacks_(callbacks) {}

  absl::StatusOr<Observation> Observe(absl::Time until) override {
    return callbacks_.CallOrFallback(
        absl::StatusOr<Observation>(absl::CancelledError("interrupted")), [&] {
          return ToObservation(adapter_.attr("observe")(LimitToPython(until))
                                   .cast<ObservationTuple>());
        });
  }

  v1::ActionResult Apply(const v1::Action& action) override {
    return callbacks_.CallOrFallback(v1::ActionResult(), [&] {
      return FromPython<v1::ActionResult>(adapter_.attr("apply")(action));
    });
  }

 private:
  py::handle adapter_;
  Callbacks& callbacks_;
};

SimulatorOptions ToSimulatorOptions(py::handle scenario_object) {
  const auto get_duration = [&](const char* name) {
    return absl::FromChrono(
        scenario_object.attr(name).cast<std::chrono::microseconds>());
  };
  const auto chance = [&](const char* name) {
    return scenario_object.attr(name).cast<double>();
  };
  SimulatorOptions options = {
      .seed = scenario_object.attr("seed").cast<uint64_t>(),
      .faults = {.lost_reply = chance("lost_reply"),
                 .lost_request = chance("lost_request"),
                 .slow_host = chance("slow_host"),
                 .dead_host = chance("dead_host"),
                 .stock_out = chance("stock_out"),
                 .outside_drain = chance("outside_drain"),
                 .scaling = chance("scaling"),
                 .cancelled_event = chance("cancelled_event")}};
  if (!scenario_object.attr("shortest_outage").is_none()) {
    options.shortest_outage = get_duration("shortest_outage");
  }
  if (!scenario_object.attr("longest_outage").is_none()) {
    options.longest_outage = get_duration("longest_outage");
  }
  return options;
}

// The methods of a Simulator and a Runner keep the GIL, which is their lock.
void DefineSimulator(py::module_& module) {
  module.def("simulate", [](const Fleet& fleet, const v1::Plan& plan,
                            py::handle scenario, py::handle on_event) {
    Callbacks callbacks;
    const SimulateOptions options = {ToSimulatorOptions(scenario),
                                     callbacks.OnEvent(on_event),
                                     callbacks.MakeStopPredicate()};
    return callbacks.CallLibrary(
        [&] { return Simulate(fleet, plan, options); });
  });

  module.def("to_commands", [](const std::vector<v1::RunEvent>& events,
                               const Fleet& fleet, const v1::Plan& plan) {
    return CallWithoutGil([&] { return ToCommands(events, fleet, plan); });
  });

  py::class_<Simulator>(module, "Simulator")
      .def(py::init(
          [](SharedFleet fleet, const v1::Plan& plan, py::handle scenario) {
            const SimulatorOptions options = ToSimulatorOptions(scenario);
            return CallInterruptibly(
                [=] { return Simulator::Create(*fleet, plan, options); });
          }))
      .def("observe",
           [](Simulator& simulator, py::handle until) {
             const Observation observation = OrRaise(
                 simulator.Observe(until.is_none() ? absl::InfiniteFuture()
                                                   : TimeFromPython(until)));
             return ObservationTuple(TimeToPython(observation.now),
                                     observation.changes.empty()
                                         ? ""
                                         : WriteChanges(observation.changes),
                                     observation.resync,
                                     observation.operations);
           })
      .def("apply", &Simulator::Apply)
      .def("resync", &Simulator::Resync)
      .def("inject",
           [](Simulator& simulator, const std::string& text) {
             for (Change& change : OrRaise(ReadChanges(text))) {
               OrRaise(simulator.Inject(std::move(change)));
             }
           })
      .def("heal", &Simulator::Heal)
      .def("fleet",
           [](const Simulator& simulator) {
             return std::make_shared<Fleet>(simulator.fleet());
           })
      .def("audit", &Simulator::Audit);

  module.def("check_executor", [](py::handle adapter, const std::string& node) {
    Callbacks callbacks;
    PythonExecutor executor(adapter, callbacks);
    return callbacks.CallLibrary(
        [&]() -> absl::StatusOr<std::vector<std::string>> {
          return CheckExecutor(executor, {.node = node});
        });
  });
}

py::tuple Step(
    Runner& runner, const ObservationTuple& fields,
    const std::vector<std::pair<std::string, v1::ActionResult>>& results) {
  std::vector<Answer> responses;
  for (const auto& [id, result] : results) responses.push_back({id, result});
  const StepResult step =
      OrRaise(runner.Step(OrRaise(ToObservation(fields)), responses));
  return py::make_tuple(step.changes, step.actions, step.events,
                        LimitToPython(step.wake), step.finished);
}

void DefineRunner(py::module_& module) {
  py::class_<Runner>(module, "Runner")
      .def(py::init([](const v1::Plan& plan, const v1::Progress& progress,
                       bool allow_recreate, bool allow_missing_hooks) {
        return OrRaise(
            Runner::Create(plan, progress,
                           {.allow_recreate = allow_recreate,
                            .allow_missing_hooks = allow_missing_hooks}));
      }))
      .def("step", &Step)
      .def("set_paused", &Runner::SetPaused)
      .def("abort", &Runner::Abort)
      .def("progress", &Runner::progress)
      .def("report",
           [](const Runner& runner) { return MakeReport(runner.progress()); });
}

// Runs `plan`, or with none aborts the journal's run.
v1::RunReport Drive(const std::optional<v1::Plan>& plan, py::handle adapter,
                    const std::string& journal, const std::string& kubeconfig,
                    const std::string& context, py::handle on_event,
                    bool allow_recreate, py::handle before_drain,
                    py::handle after_return, int hook_threads,
                    const std::string& metrics, bool allow_missing_hooks,
                    bool allow_unlisted_jobs) {
  Callbacks callbacks;
  PythonExecutor executor(adapter, callbacks);
  const LiveOptions options = {
      .cluster = {kubeconfig, context, callbacks.MakeWarningHandler()},
      .journal = journal,
      .run = {.allow_recreate = allow_recreate,
              .before_drain = callbacks.WrapHook(before_drain),
              .after_return = callbacks.WrapHook(after_return),
              .hook_threads = hook_threads,
              .on_event = callbacks.OnEvent(on_event),
              .stop = callbacks.MakeStopPredicate(),
              .allow_missing_hooks = allow_missing_hooks},
      .metrics_address = metrics,
      .executor = adapter.is_none() ? nullptr : &executor,
      .allow_unlisted_jobs = allow_unlisted_jobs};
  return callbacks.CallLibrary(
      [&] { return plan ? RunLive(*plan, options) : AbortLive(options); });
}

void DefineRuns(py::module_& module) {
  module.def("drive", &Drive);
  module.def("find_journal",
             [](const std::string& kubeconfig, const std::string& context) {
               return CallInterruptibly(
                   [=] { return FindJournal({kubeconfig, context}); });
             });
  module.def("status", [](const std::string& journal) {
    return MakeReport(
        CallInterruptibly([=] { return Journal::Read(journal); }).progress);
  });
  module.def("set_paused", [](const std::string& journal, bool paused) {
    OrRaise(
        CallWithoutGil([&] { return Journal::SetPaused(journal, paused); }));
  });
}

}  // namespace

void DefineRunning(py::module_& module) {
  DefineRuns(module);
  DefineSimulator(module);
  DefineRunner(module);
}

}  // namespace hostwave::python
