// The provider under its seeded model. TEST_RUNS sets how many seeds run, and TEST_SEED runs one
// alone, with a trace.
#include <gtest/gtest.h>

#include <cstdlib>

#include "run.h"

namespace fabric_model {
namespace {

std::uint64_t number_from(const char* variable, std::uint64_t otherwise) {
    const char* text = std::getenv(variable);
    return text != nullptr ? std::stoull(text) : otherwise;
}

TEST(ProviderModel, KeepsEveryPromise) {
    const std::uint64_t first = number_from("TEST_SEED", 1);
    const std::uint64_t count = number_from("TEST_RUNS", std::getenv("TEST_SEED") ? 1 : 200);
    for (std::uint64_t seed = first; seed < first + count; ++seed) {
        fabric_model::Run run{seed};
        try {
            run.play();
        } catch (const Breach& breach) {
            FAIL() << run.trace() << "TEST_SEED=" << seed << ": " << breach.what();
        }
    }
}

}  // namespace
}  // namespace fabric_model
