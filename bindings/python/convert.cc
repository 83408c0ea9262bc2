#include "convert.h"

#include <pybind11/chrono.h>

#include <chrono>
#include <string>
#include <unordered_map>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/times.h"
#include "names.h"

namespace hostwave::python {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::Duration;
using google::protobuf::EnumValueDescriptor;
using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::Reflection;
using google::protobuf::Timestamp;

// Returns the cached Python object for `key`, created on first use. It is never
// freed, since the interpreter is gone by the time that statics are destroyed.
template <typename Make>
py::handle GetCached(const void* key, Make make) {
  static auto& cache = *new std::unordered_map<const void*, py::handle>;
  if (auto found = cache.find(key); found != cache.end()) return found->second;
  const py::handle object = make().release();
  return cache.emplace(key, object).first->second;
}

py::object GetDefinition(const std::string& dotted_name) {
  py::object found = py::module_::import(kPackage);
  for (absl::string_view part : absl::StrSplit(dotted_name, '.')) {
    found = found.attr(std::string(part).c_str());
  }
  return found;
}

py::handle GetClass(const Descriptor& type) {
  return GetCached(&type, [&] { return GetDefinition(GetClassName(type)); });
}

py::handle GetEnumMember(const EnumValueDescriptor& value) {
  return GetCached(&value, [&] {
    return GetDefinition(
        absl::StrCat(GetClassName(*value.type()), ".", value.name()));
  });
}

py::handle GetAttributeName(const FieldDescriptor& field) {
  return GetCached(&field, [&] {
    return py::module_::import("sys").attr("intern")(
        FormatAttributeName(field));
  });
}

py::handle GetEpoch() {
  return GetCached(Timestamp::descriptor(), [] {
    const py::module_ datetime = py::module_::import("datetime");
    return datetime.attr("datetime")
        .attr("fromtimestamp")(0, datetime.attr("UTC"));
  });
}

py::object DurationToPython(absl::Duration duration) {
  return py::cast(absl::ToChronoMicroseconds(duration));
}

absl::Duration DurationFromPython(py::handle duration) {
  return absl::FromChrono(duration.cast<std::chrono::microseconds>());
}

py::object ValueToPython(const Message& message, const FieldDescriptor& field,
                         int index) {
  const Reflection& reflection = *message.GetReflection();
#define HOSTWAVE_GET(Type)                                                    \
  (field.is_repeated() ? reflection.GetRepeated##Type(message, &field, index) \
                       : reflection.Get##Type(message, &field))
  switch (field.cpp_type()) {
    case FieldDescriptor::CPPTYPE_BOOL:
      return py::bool_(HOSTWAVE_GET(Bool));
    case FieldDescriptor::CPPTYPE_INT32:
      return py::int_(HOSTWAVE_GET(Int32));
    case FieldDescriptor::CPPTYPE_INT64:
      return py::int_(HOSTWAVE_GET(Int64));
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return py::float_(HOSTWAVE_GET(Double));
    case FieldDescriptor::CPPTYPE_STRING:
      return py::str(HOSTWAVE_GET(String));
    case FieldDescriptor::CPPTYPE_ENUM:
      return py::reinterpret_borrow<py::object>(
          GetEnumMember(*HOSTWAVE_GET(Enum)));
    case FieldDescriptor::CPPTYPE_MESSAGE:
      return ToPython(HOSTWAVE_GET(Message));
    default:
      throw py::type_error(absl::StrCat("cannot convert ", field.full_name()));
  }
#undef HOSTWAVE_GET
}

py::object FieldToPython(const Message& message, const FieldDescriptor& field) {
  const Reflection& reflection = *message.GetReflection();
  if (field.is_repeated()) {
    const int size = reflection.FieldSize(message, &field);
    py::list values(size);
    for (int i = 0; i < size; ++i) values[i] = ValueToPython(message, field, i);
    return values;
  }
  if (field.has_presence() && !reflection.HasField(message, &field)) {
    return py::none();
  }
  return ValueToPython(message, field, 0);
}

const EnumValueDescriptor* EnumFromPython(py::handle value,
                                          const FieldDescriptor& field) {
  const auto name = value.cast<std::string>();
  const auto* found = field.enum_type()->FindValueByName(name);
  if (found == nullptr) {
    throw py::value_error(absl::StrCat(field.full_name(), ": \"", name,
                                       "\" is not a ",
                                       GetClassName(*field.enum_type())));
  }
  return found;
}

void ValueFromPython(py::handle value, const FieldDescriptor& field,
                     Message& message) {
  const Reflection& reflection = *message.GetReflection();
#define HOSTWAVE_PUT(Type, converted)                                      \
  (field.is_repeated() ? reflection.Add##Type(&message, &field, converted) \
                       : reflection.Set##Type(&message, &field, converted))
  switch (field.cpp_type()) {
    case FieldDescriptor::CPPTYPE_BOOL:
      return HOSTWAVE_PUT(Bool, value.cast<bool>());
    case FieldDescriptor::CPPTYPE_INT32:
      return HOSTWAVE_PUT(Int32, value.cast<int32_t>());
    case FieldDescriptor::CPPTYPE_INT64:
      return HOSTWAVE_PUT(Int64, value.cast<int64_t>());
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return HOSTWAVE_PUT(Double, value.cast<double>());
    case FieldDescriptor::CPPTYPE_STRING:
      return HOSTWAVE_PUT(String, value.cast<std::string>());
    case FieldDescriptor::CPPTYPE_ENUM:
      return HOSTWAVE_PUT(Enum, EnumFromPython(value, field));
    case FieldDescriptor::CPPTYPE_MESSAGE:
      return FromPython(value,
                        field.is_repeated()
                            ? *reflection.AddMessage(&message, &field)
                            : *reflection.MutableMessage(&message, &field));
    default:
      throw py::cast_error();
  }
#undef HOSTWAVE_PUT
}

void FieldFromPython(py::handle value, const FieldDescriptor& field,
                     Message& message) {
  if (value.is_none()) return;
  try {
    if (!field.is_repeated()) return ValueFromPython(value, field, message);
    // A str is iterable, and would be converted character by character.
    if (py::isinstance<py::str>(value)) throw py::cast_error();
    for (py::handle item : value) ValueFromPython(item, field, message);
  } catch (const py::cast_error&) {
    throw py::type_error(absl::StrCat(field.full_name(), " cannot be ",
                                      std::string(py::repr(value))));
  }
}

}  // namespace

py::object TimeToPython(absl::Time time) {
  return GetEpoch() + DurationToPython(time - absl::UnixEpoch());
}

absl::Time TimeFromPython(py::handle time) {
  if (!py::isinstance(time, py::type::handle_of(GetEpoch()))) {
    throw py::type_error(
        absl::StrCat("expected a datetime, not ", std::string(py::repr(time))));
  }
  if (time.attr("utcoffset")().is_none()) {
    throw py::value_error(absl::StrCat("the datetime ",
                                       std::string(py::str(time)),
                                       " has no time zone: give it a tzinfo"));
  }
  return absl::UnixEpoch() + DurationFromPython(time - GetEpoch());
}

py::object ToPython(const Message& message) {
  const Descriptor& type = *message.GetDescriptor();
  if (IsTimestamp(type)) {
    return TimeToPython(FromProto(static_cast<const Timestamp&>(message)));
  }
  if (IsDuration(type)) {
    return DurationToPython(FromProto(static_cast<const Duration&>(message)));
  }
  // Every field is set below, so __init__ would only cost time.
  auto object = py::reinterpret_steal<py::object>(PyType_GenericAlloc(
      reinterpret_cast<PyTypeObject*>(GetClass(type).ptr()), 0));
  if (!object) throw py::error_already_set();
  for (int i = 0; i < type.field_count(); ++i) {
    const FieldDescriptor& field = *type.field(i);
    py::setattr(object, GetAttributeName(field), FieldToPython(message, field));
  }
  return object;
}

void FromPython(py::handle object, Message& message) {
  const Descriptor& type = *message.GetDescriptor();
  if (IsTimestamp(type)) {
    return message.CopyFrom(ToProto(TimeFromPython(object)));
  }
  if (IsDuration(type)) {
    return message.CopyFrom(ToProto(DurationFromPython(object)));
  }
  if (!py::isinstance(object, GetClass(type))) {
    throw py::type_error(absl::StrCat(
        "expected a ", type.full_name(), ", not a ",
        std::string(py::str(py::type::handle_of(object).attr("__name__")))));
  }
  for (int i = 0; i < type.field_count(); ++i) {
    const FieldDescriptor& field = *type.field(i);
    FieldFromPython(py::getattr(object, GetAttributeName(field)), field,
                    message);
  }
}

}  // namespace hostwave::python
