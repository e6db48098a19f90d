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
void measure_paths(Scoreboard& board);

void measure_rare_loss(Scoreboard& board);
void measure_isolation(Scoreboard& board);
void measure_endpoint_memory(Scoreboard& board);

/// For the two that measure processor time.
struct Timing {
    int repeats = 5;    ///< The best counts.
    double margin = 1;  ///< By this factor a ratio may exceed its target.
};
void measure_idle_progress(Scoreboard& board, Timing timing);
void measure_connecting(Scoreboard& board, Timing timing);

}  // namespace uct_ud::sim
