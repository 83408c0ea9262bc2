#ifndef HOSTWAVE_BINDINGS_PYTHON_CONVERT_H_
#define HOSTWAVE_BINDINGS_PYTHON_CONVERT_H_

#include <pybind11/pybind11.h>

#include "absl/time/time.h"
#include "google/protobuf/message.h"

// Converts between protos and the dataclasses of hostwave.v1. Every function
// requires the GIL.
namespace hostwave::python {

namespace py = pybind11;

py::object ToPython(const google::protobuf::Message& message);
// Raises TypeError or ValueError, with the name of the invalid field.
void FromPython(py::handle object, google::protobuf::Message& message);

template <typename Message>
Message FromPython(py::handle object) {
  Message message;
  FromPython(object, message);
  return message;
}

// A datetime in UTC, to the microsecond.
py::object TimeToPython(absl::Time time);
// The datetime must have a time zone.
absl::Time TimeFromPython(py::handle time);

}  // namespace hostwave::python

#endif  // HOSTWAVE_BINDINGS_PYTHON_CONVERT_H_
