#include <gtest/gtest.h>

int main(int argc, char** argv) {
    testing::InitGoogleTest(&argc, argv);
    const int status = RUN_ALL_TESTS();
    // A filter that has gone stale must not pass for a green suite.
    const bool ran_nothing = testing::UnitTest::GetInstance()->test_to_run_count() == 0;
    return ran_nothing && !testing::GTEST_FLAG(list_tests) ? 1 : status;
}
