// The experiments of ud_sim.
#pragma once

#include "scoreboard.h"

namespace uct_ud::sim {

/// Those with random faults run `seeds` times and report the worst of each figure.
void measure_loss(Scoreboard& board, unsigned seeds);
void measure_reordering(Scoreboard& board, unsigned seeds);
void measure_long_path(Scoreboard& board, unsigned seeds);
void measure_incast(Scoreboard& board);
void measure_sharing(Scoreboard& board);

void measure_isolation(Scoreboard& board);
void measure_endpoint_memory(Scoreboard& board);
/// These two measure processor time, so they want a quiet machine.
void measure_idle_progress(Scoreboard& board);
void measure_connecting(Scoreboard& board);

}  // namespace uct_ud::sim
