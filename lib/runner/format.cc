#include "runner/format.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/text.h"
#include "workload/job_name.h"

namespace hostwave::run {
namespace {

std::string FormatPodName(const v1::PodRef& pod) {
  return absl::StrCat(pod.namespace_(), "/", pod.name());
}

}  // namespace

std::string FormatEnumName(const std::string& name) {
  return absl::StrReplaceAll(absl::AsciiStrToLower(name), {{"_", " "}});
}

std::string FormatAction(const v1::Action& action) {
  using absl::StrCat;
  switch (action.kind_case()) {
    case v1::Action::kCordon:
      return StrCat("cordon ", action.cordon().name());
    case v1::Action::kRelease:
      return StrCat("release ", action.release().name());
    case v1::Action::kMarkWaiting:
      return StrCat("mark ", action.mark_waiting().name(), " as waiting");
    case v1::Action::kEvict:
      return StrCat("evict ", FormatPodName(action.evict()));
    case v1::Action::kDeletePod:
      return StrCat("delete pod ", FormatPodName(action.delete_pod()));
    case v1::Action::kSuspend:
      return StrCat("suspend ", FormatJobName(action.suspend()));
    case v1::Action::kResume:
      return StrCat("resume ", FormatJobName(action.resume()));
    case v1::Action::kStartMaintenance: {
      const v1::StartMaintenance& start = action.start_maintenance();
      return StrCat("start maintenance of ",
                    start.sub_block().empty()
                        ? FormatList(start.nodes())
                        : StrCat("sub-block ", start.sub_block()));
    }
    case v1::Action::kWithdrawMaintenance:
      return StrCat("withdraw the trigger of ",
                    action.withdraw_maintenance().name());
    case v1::Action::kReadPool:
      return StrCat("read pool ", action.read_pool().name());
    case v1::Action::kSetSurge:
      return StrCat("set the surge of pool ", action.set_surge().pool());
    case v1::Action::kUpgradePool:
      return StrCat("upgrade pool ", action.upgrade_pool().pool(), " to ",
                    action.upgrade_pool().version());
    case v1::Action::kDeletePool:
      return StrCat("delete pool ", action.delete_pool().pool());
    case v1::Action::kCreatePool:
      return StrCat("create pool ", action.create_pool().pool());
    case v1::Action::kMaintainUnusedHosts:
      return StrCat("maintain the unused hosts of reservation ",
                    action.maintain_unused_hosts().name());
    case v1::Action::kFollowOperation:
      return StrCat("follow operation ", action.follow_operation().name());
    case v1::Action::kCancelOperation:
      return StrCat("cancel operation ", action.cancel_operation().name());
    case v1::Action::kUpgradeNodes:
      return StrCat("upgrade ", FormatList(action.upgrade_nodes().nodes()),
                    " to ", action.upgrade_nodes().version());
    case v1::Action::kCreateTrialPool:
      return StrCat("create the trial pool ",
                    action.create_trial_pool().name());
    case v1::Action::kDeleteTrialPool:
      return StrCat("delete the trial pool ",
                    action.delete_trial_pool().name());
    case v1::Action::KIND_NOT_SET:
      break;
  }
  return "do nothing";
}

}  // namespace hostwave::run
