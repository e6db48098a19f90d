// Packet capture, as a layer around any datapath: it costs nothing when it is not there.
#pragma once

#include <memory>
#include <string>

#include "uct_ud/datapath/datapath.h"

namespace uct_ud {

/// `path` is as in Config::pcap. If a write fails later, that is logged and counted as one error,
/// and the capture ends; the traffic goes on. May throw std::bad_alloc.
Result<std::unique_ptr<Datapath>> capture_packets(std::unique_ptr<Datapath> device,
                                                  const std::string& path, const Log& log);

}  // namespace uct_ud
