// A client and a server on loopback UDP, driven through the C API alone.
#pragma once

#include <gtest/gtest.h>

#include <chrono>
#include <string>
#include <vector>

#include "uct_ud/uctud.h"

namespace uct_ud::test {

inline std::string as_text(uctud_bytes bytes) {
    return {static_cast<const char*>(bytes.data), bytes.size};
}

class CApi : public testing::Test {
  protected:
    static constexpr std::uint8_t kId = 7;

    void SetUp() override {
        ASSERT_EQ(uctud_config_set(config, "datapath", "udp", nullptr), UCTUD_OK);
        ASSERT_EQ(uctud_config_set(config, "device", "127.0.0.1", nullptr), UCTUD_OK);
        ASSERT_EQ(uctud_config_set(config, "mtu", "1024", nullptr), UCTUD_OK);
        ASSERT_EQ(uctud_config_set(config, "linger", "0", nullptr), UCTUD_OK);
        ASSERT_EQ(uctud_iface_open(config, &client, &error), UCTUD_OK) << error.message;
        ASSERT_EQ(uctud_iface_open(config, &server, &error), UCTUD_OK) << error.message;
        const uctud_message_handler record = [](void* arg, uctud_message* message) {
            static_cast<CApi*>(arg)->received.push_back(as_text(uctud_message_data(message)));
        };
        uctud_iface_set_handler(server, kId, record, this);
        const uctud_address address = uctud_iface_address(server);
        ASSERT_EQ(uctud_iface_connect(client, &address, &endpoint, &error), UCTUD_OK);
        ASSERT_TRUE(run_until([this] { return uctud_endpoint_connected(endpoint); }));
    }

    void TearDown() override {
        uctud_iface_close(client);
        uctud_iface_close(server);
        uctud_config_destroy(config);
    }

    template <class Done>
    bool run_until(Done done) {
        const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds{20};
        while (!done()) {
            if (std::chrono::steady_clock::now() > deadline) return false;
            uctud_iface_progress(client);
            if (server != nullptr) uctud_iface_progress(server);
        }
        return true;
    }

    uctud_status wait(const uctud_completion& completion) {
        run_until([&] { return uctud_completion_status(&completion) != UCTUD_IN_PROGRESS; });
        return uctud_completion_status(&completion);
    }

    uctud_status flush() {
        uctud_completion_init(&done, 1, nullptr, nullptr);
        const uctud_status status = uctud_endpoint_flush(endpoint, &done);
        return status == UCTUD_IN_PROGRESS ? wait(done) : status;
    }

    uctud_status send(const std::string& text) {
        return uctud_endpoint_am_short(endpoint, kId, text.data(), text.size());
    }

    uctud_config* config = uctud_config_create();
    uctud_iface* client = nullptr;
    uctud_iface* server = nullptr;
    uctud_endpoint* endpoint = nullptr;
    uctud_error error{};
    uctud_completion done{};
    std::vector<std::string> received;
};

}  // namespace uct_ud::test
