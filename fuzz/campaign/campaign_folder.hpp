#pragma once

#include <filesystem>
#include <string>

#include "attest/fuzz/campaign/campaign.hpp"

namespace attest {

// Where a campaign's files lie. Whatever the state names is written before it, and it is replaced atomically.
class CampaignFolder {
 public:
  explicit CampaignFolder(std::filesystem::path path) : path_(std::move(path)) {}
  CampaignFolder(const CampaignFolder&) = delete;
  CampaignFolder& operator=(const CampaignFolder&) = delete;
  ~CampaignFolder();

  // Makes the folder and keeps other writers out while this object lives. Throws InputError if one is there.
  void lock();

  bool has_campaign() const { return std::filesystem::exists(state_path()); }
  Campaign load() const;
  void save(const Campaign& campaign) const;
  void save_example(const FindingGroup& group) const;
  void save_causes(const Campaign& campaign) const;  // for the next campaign's --known

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path state_path() const { return path_ / "campaign.json"; }
  std::filesystem::path known_path() const { return path_ / "known.json"; }
  std::filesystem::path corpus_path() const { return path_ / "corpus.json"; }
  std::filesystem::path finding_path(const std::string& id) const { return path_ / "findings" / (id + ".json"); }
  std::filesystem::path unjudged_path(const std::string& id) const { return path_ / "unjudged" / (id + ".json"); }

 private:
  std::filesystem::path path_;
  int lock_ = -1;
};

}  // namespace attest
