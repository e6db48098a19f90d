// What every case reports.
#pragma once

#include <benchmark/benchmark.h>

#include <cstdint>

namespace uct_ud::micro {

/// Adds the time per item, or an error if `done` is not `per_iteration` for each iteration.
inline void report_items(benchmark::State& state, std::int64_t done, std::int64_t per_iteration) {
    if (done != static_cast<std::int64_t>(state.iterations()) * per_iteration) {
        state.SkipWithError("the case did not do the work that it times");
        return;
    }
    state.counters["per_item"] = {static_cast<double>(done),
                                  benchmark::Counter::kIsRate | benchmark::Counter::kInvert};
}

}  // namespace uct_ud::micro
