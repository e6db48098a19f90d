// One seeded run: random hosts, calls and faults, and then an orderly end.
#pragma once

#include "model/model.h"

namespace uct_ud::soak {

/// Returns a digest of every packet and its time, which is the same for the same seed.
std::uint64_t run(std::uint64_t seed, model::Totals& totals);

}  // namespace uct_ud::soak
