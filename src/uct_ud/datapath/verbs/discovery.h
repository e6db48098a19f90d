// Finding the port that a configuration asks for.
#pragma once

#include "uct_ud/datapath/verbs/port.h"

namespace uct_ud::verbs {

/// The first usable port that matches Config::device, with its address chosen. kNoDevice if no
/// match is active. May throw std::bad_alloc.
Result<Port> open_port(const Config& config);

}  // namespace uct_ud::verbs
