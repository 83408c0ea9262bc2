// Writes the Python module hostwave.v1: a documented dataclass for each message
// and an enum for each enum of the protos.
//
//   generate_types DESCRIPTOR_SET OUTPUT

#include <fstream>
#include <iostream>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "google/protobuf/descriptor.h"
#include "google/protobuf/descriptor.pb.h"
#include "names.h"

namespace hostwave::python {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::EnumDescriptor;
using google::protobuf::FieldDescriptor;
using google::protobuf::FileDescriptor;

constexpr char kPreamble[] =
    R"("""What hostwave takes and returns, generated from proto/hostwave/v1."""

from __future__ import annotations

import dataclasses
import datetime

from hostwave._message import Enum, Message
)";

std::string Indent(absl::string_view text) {
  std::string result;
  for (absl::string_view line : absl::StrSplit(text, '\n')) {
    absl::StrAppend(&result, line.empty() ? "" : "    ", line, "\n");
  }
  result.pop_back();
  return result;
}

template <typename Element>
std::string GetComment(const Element& element) {
  google::protobuf::SourceLocation location;
  element.GetSourceLocation(&location);
  return absl::StrReplaceAll(
      absl::StripAsciiWhitespace(location.leading_comments),
      {{"\n ", "\n"}, {"\\", "\\\\"}, {"\"", "\\\""}});
}

// The entry of a docstring's "Attributes" for a field or value with a comment.
template <typename Element>
std::string FormatEntry(absl::string_view name, const Element& element) {
  const std::string comment = GetComment(element);
  if (comment.empty()) return "";
  return absl::StrCat(name, ": ",
                      absl::StrReplaceAll(comment, {{"\n", "\n    "}}), "\n");
}

std::string FormatDocstring(const std::string& summary,
                            const std::string& entries) {
  if (summary.empty() && entries.empty()) return "";
  return absl::StrCat("\"\"\"", summary, "\n",
                      entries.empty() ? "" : "\nAttributes:\n", Indent(entries),
                      "\"\"\"\n\n");
}

std::string FormatType(const FieldDescriptor& field) {
  switch (field.cpp_type()) {
    case FieldDescriptor::CPPTYPE_BOOL:
      return "bool";
    case FieldDescriptor::CPPTYPE_DOUBLE:
    case FieldDescriptor::CPPTYPE_FLOAT:
      return "float";
    case FieldDescriptor::CPPTYPE_STRING:
      return "str";
    case FieldDescriptor::CPPTYPE_ENUM:
      return GetClassName(*field.enum_type());
    case FieldDescriptor::CPPTYPE_MESSAGE:
      if (IsTimestamp(*field.message_type())) return "datetime.datetime";
      if (IsDuration(*field.message_type())) return "datetime.timedelta";
      return GetClassName(*field.message_type());
    default:
      return "int";
  }
}

std::string FormatDeclaration(const FieldDescriptor& field) {
  const std::string type = FormatType(field);
  if (field.is_repeated()) {
    return absl::StrCat("list[", type,
                        "] = dataclasses.field(default_factory=list)");
  }
  if (field.has_presence()) return absl::StrCat(type, " | None = None");
  if (field.enum_type() == nullptr)
    return absl::StrCat(type, " = ", type, "()");
  // The enum may be defined further down.
  return absl::StrCat(type,
                      " = dataclasses.field(default_factory=lambda: ", type,
                      ".", field.enum_type()->value(0)->name(), ")");
}

std::string FormatClass(const EnumDescriptor& type) {
  std::string entries;
  std::string members;
  for (int i = 0; i < type.value_count(); ++i) {
    const auto& name = type.value(i)->name();
    absl::StrAppend(&entries, FormatEntry(name, *type.value(i)));
    absl::StrAppend(&members, name, " = \"", name, "\"\n");
  }
  return absl::StrCat(
      "class ", type.name(), "(Enum):\n",
      Indent(FormatDocstring(GetComment(type), entries) + members));
}

std::string FormatClass(const Descriptor& type) {
  std::string body;
  for (int i = 0; i < type.enum_type_count(); ++i) {
    absl::StrAppend(&body, FormatClass(*type.enum_type(i)), "\n");
  }
  for (int i = 0; i < type.nested_type_count(); ++i) {
    absl::StrAppend(&body, FormatClass(*type.nested_type(i)), "\n");
  }
  std::string entries;
  for (int i = 0; i < type.field_count(); ++i) {
    const FieldDescriptor& field = *type.field(i);
    absl::StrAppend(&entries, FormatEntry(FormatAttributeName(field), field));
    absl::StrAppend(&body, FormatAttributeName(field), ": ",
                    FormatDeclaration(field), "\n");
  }
  return absl::StrCat(
      "@dataclasses.dataclass(kw_only=True, slots=True, repr=False)\nclass ",
      type.name(), "(Message):\n",
      Indent(FormatDocstring(GetComment(type), entries) +
             (body.empty() ? "pass\n" : body)));
}

bool Generate(std::istream& descriptors, std::ostream& module) {
  google::protobuf::FileDescriptorSet files;
  if (!files.ParseFromIstream(&descriptors)) return false;
  google::protobuf::DescriptorPool pool;
  module << kPreamble;
  for (const auto& definition : files.file()) {
    const FileDescriptor* file = pool.BuildFile(definition);
    if (file == nullptr) return false;
    if (file->package() != kPackage) continue;
    for (int i = 0; i < file->enum_type_count(); ++i) {
      module << "\n\n" << FormatClass(*file->enum_type(i));
    }
    for (int i = 0; i < file->message_type_count(); ++i) {
      module << "\n\n" << FormatClass(*file->message_type(i));
    }
  }
  return module.flush().good();
}

}  // namespace
}  // namespace hostwave::python

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: generate_types DESCRIPTOR_SET OUTPUT\n";
    return 2;
  }
  std::ifstream descriptors(argv[1], std::ios::binary);
  std::ofstream module(argv[2]);
  return hostwave::python::Generate(descriptors, module) ? 0 : 1;
}
