#include "attest/oracles/probes/mask_explanation.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

namespace attest {
namespace {

using Heads = std::span<const MaskPicture>;

// Whether holds(head, query, key, cell) for every probed pair; it stops at the first that fails.
template <class Predicate>
bool every_pair(Heads heads, Predicate holds) {
  for (const MaskPicture& head : heads) {
    for (int64_t query = 0; query < head.queries; ++query) {
      for (int64_t key = 0; key < head.keys; ++key) {
        const MaskCell cell = head.at(query, key);
        if (cell != MaskCell::Unprobed && !holds(head, query, key, cell)) return false;
      }
    }
  }
  return true;
}

// Keys at one end of the sequence that no row sees, when nothing else is wrong.
std::optional<std::string> dropped_end(Heads heads, bool last) {
  const auto from_end = [last](const MaskPicture& head, int64_t key) { return last ? head.keys - key : key + 1; };
  int64_t dropped = 0;
  int64_t kept_from = INT64_MAX;
  const bool only_missing = every_pair(heads, [&](const MaskPicture& head, int64_t, int64_t key, MaskCell cell) {
    if (cell == MaskCell::Missing) dropped = std::max(dropped, from_end(head, key));
    if (cell == MaskCell::Visible) kept_from = std::min(kept_from, from_end(head, key));
    return cell != MaskCell::Extra;
  });
  if (!only_missing || kept_from != dropped + 1) return std::nullopt;
  const std::string_view end = last ? "last" : "first";
  return dropped == 1 ? fmt::format("the {} key is dropped", end)
                      : fmt::format("the {} {} keys are dropped", end, dropped);
}

// The narrowest band about a diagonal that holds every observed pair. Its bounds may be ones that no graph can ask for.
Band enclosing_band(Heads heads, Diagonal diagonal) {
  Band band{.diagonal = diagonal};
  every_pair(heads, [&](const MaskPicture& head, int64_t query, int64_t key, MaskCell cell) {
    if (!is_observed(cell)) return true;
    const int64_t ahead = key - (diagonal == Diagonal::TopLeft ? query : query + head.keys - head.queries);
    band.left = std::max(band.left.value_or(1 - ahead), 1 - ahead);
    band.right = std::max(band.right.value_or(ahead), ahead);
    return true;
  });
  return band;
}

// Of the bands that match, the one that differs least from what was asked.
std::optional<Band> matching_band(Heads heads, const Band& asked) {
  std::optional<Band> best;
  int fewest_changes = INT32_MAX;
  for (const Diagonal diagonal : {Diagonal::TopLeft, Diagonal::BottomRight}) {
    const Band fitted = enclosing_band(heads, diagonal);
    for (const std::optional<int64_t> left : {asked.left, std::optional<int64_t>(), fitted.left}) {
      for (const std::optional<int64_t> right : {asked.right, std::optional<int64_t>(), fitted.right}) {
        const Band band{left, right, diagonal};
        // Two wrong bounds can imitate the wrong diagonal, and one can when the other is open.
        const int changes = (diagonal != asked.diagonal ? 2 : 0) + (left != asked.left ? 3 : 0) +
                            (right != asked.right ? 3 : 0) + (left < 1 && left ? 2 : 0) + (right < 0 && right ? 2 : 0) +
                            (left != asked.left && right != asked.right ? 1 : 0);
        const auto matches = [&](const MaskPicture& head, int64_t query, int64_t key, MaskCell cell) {
          const KeyRange keys = band.visible(query, head.queries, head.keys);
          return is_observed(cell) == (keys.begin <= key && key < keys.end);
        };
        if (changes >= fewest_changes || !every_pair(heads, matches)) continue;
        best = band;
        fewest_changes = changes;
      }
    }
  }
  return best;
}

// A right bound of -1 would read as an open one.
std::string describe_observed(Band band) {
  const int64_t short_by = -band.right.value_or(0);
  if (short_by <= 0) return describe(band);
  band.right = 0;
  return fmt::format("{}, less its last {}", describe(band), short_by == 1 ? "key" : fmt::format("{} keys", short_by));
}

// A bound that is ignored is another fault than one that is off.
std::string topic_of(const Band& observed, const Band& asked) {
  if (observed.diagonal != asked.diagonal) return "diagonal";
  if (observed.left != asked.left) return observed.left ? "left bound" : "no left bound";
  return observed.right ? "right bound" : "no right bound";
}

bool only_blank_rows_are_wrong(Heads heads) {
  for (const MaskPicture& head : heads) {
    for (int64_t query = 0; query < head.queries; ++query) {
      const auto row = std::span(head.cells).subspan(query * head.keys, head.keys);
      if (std::ranges::any_of(row, is_wrong) && std::ranges::any_of(row, is_observed)) return false;
    }
  }
  return true;
}

std::string first_difference(Heads heads) {
  std::string first;
  int64_t missing = 0;
  int64_t extra = 0;
  every_pair(heads, [&](const MaskPicture& head, int64_t query, int64_t key, MaskCell cell) {
    if (!is_wrong(cell)) return true;
    ++(cell == MaskCell::Missing ? missing : extra);
    if (!first.empty()) return true;
    int64_t last = key;
    while (last + 1 < head.keys && head.at(query, last + 1) == cell) ++last;
    first = fmt::format("row {} of batch {}, head {} {} {}", query, head.batch, head.head,
                        cell == MaskCell::Missing ? "misses" : "also sees",
                        last == key ? fmt::format("key {}", key) : fmt::format("keys {} to {}", key, last));
    return true;
  });
  return fmt::format("{} (pairs of query and key: {} missing, {} extra)", first, missing, extra);
}

}  // namespace

std::optional<MaskExplanation> explain_masks(Heads heads, const Band& asked) {
  for (const bool last : {true, false}) {
    if (const auto sentence = dropped_end(heads, last)) return {{last ? "last keys" : "first keys", *sentence}};
  }
  // The band that was asked for matches only if something else should have hidden more.
  const std::optional<Band> band = matching_band(heads, asked);
  if (band == asked) return {{"block mask", "the block mask is ignored"}};
  if (band)
    return {{topic_of(*band, asked), fmt::format("{}; asked for {}", describe_observed(*band), describe(asked))}};
  if (only_blank_rows_are_wrong(heads)) return std::nullopt;
  return {{"pairs", first_difference(heads)}};
}

}  // namespace attest
