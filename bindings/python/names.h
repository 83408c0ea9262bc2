#ifndef HOSTWAVE_BINDINGS_PYTHON_NAMES_H_
#define HOSTWAVE_BINDINGS_PYTHON_NAMES_H_

#include <string>

#include "google/protobuf/descriptor.h"

// Maps proto names to Python names. The generator of hostwave.v1 and the
// extension that fills its classes must agree on them.
namespace hostwave::python {

// Both the protos' package and the Python module.
inline constexpr char kPackage[] = "hostwave.v1";

// "Task.Kind", for a message or an enum.
template <typename Type>
std::string GetClassName(const Type& type) {
  return std::string(type.full_name().substr(sizeof kPackage));
}

inline std::string FormatAttributeName(
    const google::protobuf::FieldDescriptor& field) {
  return field.name() == "from" ? "from_" : std::string(field.name());
}

inline bool IsTimestamp(const google::protobuf::Descriptor& type) {
  return type.well_known_type() ==
         google::protobuf::Descriptor::WELLKNOWNTYPE_TIMESTAMP;
}

inline bool IsDuration(const google::protobuf::Descriptor& type) {
  return type.well_known_type() ==
         google::protobuf::Descriptor::WELLKNOWNTYPE_DURATION;
}

}  // namespace hostwave::python

#endif  // HOSTWAVE_BINDINGS_PYTHON_NAMES_H_
