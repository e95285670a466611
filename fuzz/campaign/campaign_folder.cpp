#include "attest/fuzz/campaign/campaign_folder.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <nlohmann/json.hpp>

#include "attest/fuzz/campaign/campaign_json.hpp"
#include "attest/fuzz/triage/known.hpp"
#include "attest/reference/cases/case_json.hpp"
#include "attest/reference/support/error.hpp"
#include "attest/reference/support/files.hpp"

namespace attest {

CampaignFolder::~CampaignFolder() {
  if (lock_ >= 0) close(lock_);
}

void CampaignFolder::lock() {
  std::error_code error;
  std::filesystem::create_directories(path_, error);
  if (error) throw InputError(fmt::format("{}: cannot make the folder: {}", path_.string(), error.message()));
  lock_ = open((path_ / ".lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  if (lock_ >= 0 && flock(lock_, LOCK_EX | LOCK_NB) == 0) return;
  if (errno == EWOULDBLOCK)
    throw InputError(fmt::format("{}: another attest is writing to this folder", path_.string()));
  throw InputError(fmt::format("{}: cannot lock the folder: {}", path_.string(), std::strerror(errno)));
}

Campaign CampaignFolder::load() const { return read_campaign(JsonField::load(state_path()), *this); }

void CampaignFolder::save(const Campaign& campaign) const {
  write_file(state_path(), pretty_json(campaign_to_json(campaign)));
}

void CampaignFolder::save_example(const FindingGroup& group) const { save_case(finding_path(group.id), group.example); }

void CampaignFolder::save_causes(const Campaign& campaign) const { save_known(known_path(), campaign.causes()); }

}  // namespace attest
