#ifndef HOSTWAVE_BINDINGS_PYTHON_CALLS_H_
#define HOSTWAVE_BINDINGS_PYTHON_CALLS_H_

#include <pybind11/pybind11.h>

#include <chrono>
#include <concepts>
#include <future>
#include <memory>
#include <thread>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "convert.h"
#include "hostwave/fleet.h"

// Lets a bound function take and return protos.
template <typename Message>
  requires std::derived_from<Message, google::protobuf::Message>
struct pybind11::detail::type_caster<Message> {
  PYBIND11_TYPE_CASTER(Message, const_name("hostwave.v1.Message"));

  bool load(handle source, bool /*convert*/) {
    hostwave::python::FromPython(source, value);
    return true;
  }
  static handle cast(const Message& message, return_value_policy, handle) {
    return hostwave::python::ToPython(message).release();
  }
};

// Helpers for calls into the library. Each requires the GIL.
namespace hostwave::python {

// Python never changes a fleet, so a thread that holds one needs no lock.
using SharedFleet = std::shared_ptr<Fleet>;

// The interval between checks for Ctrl-C.
inline constexpr std::chrono::milliseconds kSignalInterval{50};

inline void RaiseSignals() {
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

// Raises the exception of hostwave._errors that corresponds to a non-OK
// `status`.
inline void OrRaise(const absl::Status& status) {
  if (status.ok()) return;
  const py::object error =
      py::module_::import("hostwave._errors")
          .attr("from_status")(absl::StatusCodeToString(status.code()),
                               py::bytes(std::string(status.message())));
  PyErr_SetObject(py::type::handle_of(error).ptr(), error.ptr());
  throw py::error_already_set();
}

template <typename T>
T OrRaise(absl::StatusOr<T> result) {
  OrRaise(result.status());
  return *std::move(result);
}

// Calls `function`, which returns a StatusOr, with the GIL released. On Ctrl-C
// its thread is detached and its result discarded, so it must own its inputs
// and have no side effects.
template <typename Function>
auto CallInterruptibly(Function function) {
  std::packaged_task<decltype(function())()> task(std::move(function));
  auto result = task.get_future();
  std::thread(std::move(task)).detach();
  const auto finished = [&] {
    py::gil_scoped_release release;
    return result.wait_for(kSignalInterval) == std::future_status::ready;
  };
  while (!finished()) RaiseSignals();
  return OrRaise(result.get());
}

// Calls `function`, which is short or cannot be abandoned, with the GIL
// released.
template <typename Function>
auto CallWithoutGil(Function function) {
  py::gil_scoped_release release;
  return function();
}

// Each adds one part of hostwave._core.
void DefineRunning(py::module_& module);

}  // namespace hostwave::python

#endif  // HOSTWAVE_BINDINGS_PYTHON_CALLS_H_
