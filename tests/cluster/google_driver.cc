// Lets the Python tests call GoogleCloud by itself.
//
//   google_driver NODES_FILE CONTEXT
//
// Each line of input is an Action in JSON, or "resync", or "poll", which waits
// for the next poll. Each produces one line of JSON.

#include <iostream>
#include <string>
#include <utility>

#include "absl/time/clock.h"
#include "base/file.h"
#include "base/message.h"
#include "gke/google_cloud.h"
#include "hostwave/load.h"
#include "nlohmann/json.hpp"

namespace hostwave {
namespace {

using Json = nlohmann::json;

// The fields of Google's objects that the tests check; null for other changes.
Json Describe(const Change& change) {
  if (const auto* it = std::get_if<Cluster>(&change)) {
    return {"Cluster", it->name, it->project, it->valid_node_versions};
  }
  if (const auto* it = std::get_if<NodePool>(&change)) {
    return {"NodePool", it->name, it->version, it->upgrade_target};
  }
  if (const auto* it = std::get_if<Instance>(&change)) {
    return {"Instance", it->name, it->maintenance.has_value()};
  }
  if (const auto* it = std::get_if<Reservation>(&change)) {
    return {"Reservation", it->name, it->grouped, it->sub_blocks.size()};
  }
  if (const auto* it = std::get_if<Removal>(&change)) {
    return {"Removal", it->kind, it->name};
  }
  return nullptr;
}

Json Observe(GoogleCloud& google, Observation observation) {
  const absl::Status warning = google.Extend(observation);
  Json response = {{"warning", std::string(warning.message())},
                   {"objects", Json::array()},
                   {"operations", Json::array()}};
  for (const Change& change : observation.changes) {
    if (const Json object = Describe(change); !object.is_null()) {
      response["objects"].push_back(object);
    }
  }
  for (const v1::Operation& operation : observation.operations) {
    response["operations"].push_back(Json::parse(WriteMessage(operation)));
  }
  return response;
}

absl::StatusOr<Json> HandleRequest(GoogleCloud& google,
                                   const std::string& nodes_file,
                                   const std::string& line) {
  if (line == "poll") {
    absl::SleepFor(google.next_poll() - absl::Now());
    return Observe(google, {});
  }
  if (line == "resync") {
    Observation observation = {.resync = true};
    const absl::Status status = ParseChanges(
        ReadFile(nodes_file).value(), nodes_file, [&](Change change) {
          observation.changes.push_back(std::move(change));
          return absl::OkStatus();
        });
    if (!status.ok()) return status;
    return Observe(google, std::move(observation));
  }
  v1::Action action;
  if (absl::Status status = ReadMessage(line, action); !status.ok()) {
    return status;
  }
  return Json::parse(WriteMessage(google.Apply(action)));
}

}  // namespace
}  // namespace hostwave

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  hostwave::GoogleCloud google({.context = argv[2]});
  for (std::string line; std::getline(std::cin, line);) {
    std::cout << hostwave::HandleRequest(google, argv[1], line).value()
              << std::endl;
  }
}
