// The stream between the two processes that carries everything but the measured messages.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "common/file_descriptor.h"

namespace ud_perf {

/// Carries lines of text. An empty line is a heartbeat, and one that starts with '!' says why the
/// other side gave up.
class Control {
  public:
    /// Waits for one client. Port 0 takes a free one.
    static Control accept(std::uint16_t port);
    static Control connect(const std::string& host, std::uint16_t port);
    /// Two connected ends, for the two sides of a fork.
    static std::pair<Control, Control> pair();

    /// Our IP address on this connection, as a value for Config::device.
    [[nodiscard]] std::string local_device() const;

    /// A broken connection shows at the next receive(), after what the other side had to say.
    void send(std::string_view line);
    void send_heartbeat() { send(""); }
    void send_failure(std::string_view cause);

    /// Takes in what has arrived, without waiting, and says whether anything had. Throws if the
    /// other side has failed or gone, and no line is left to take.
    bool receive();
    /// Sleeps until something arrives, but for a fraction of a millisecond at most.
    void nap() const;
    std::optional<std::string> take_line();

  private:
    explicit Control(uct_ud::FileDescriptor socket);

    uct_ud::FileDescriptor socket_;
    std::string partial_;
    std::deque<std::string> lines_;
    std::string end_;  ///< Why nothing more will come.
};

}  // namespace ud_perf
