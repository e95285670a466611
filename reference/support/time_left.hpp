#pragma once

#include <fmt/format.h>

#include <string>

namespace attest {

// Such as "about 3 min left", for work of which `share` took `seconds`. Empty while nothing is done.
inline std::string describe_time_left(double seconds, double share) {
  if (!(share > 0)) return "";
  const double left = share < 1 ? seconds * (1 - share) / share : 0;
  if (left < 100) return fmt::format("about {:.0f} s left", left);
  return left < 6000 ? fmt::format("about {:.0f} min left", left / 60)
                     : fmt::format("about {:.1f} h left", left / 3600);
}

}  // namespace attest
