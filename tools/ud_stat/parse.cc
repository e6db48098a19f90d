#include "parse.h"

#include <nlohmann/json.hpp>

#include "common/printable.h"
#include "schema.h"

namespace ud_stat {
namespace {

// It takes events, as a tree of 100,000 peers would cost seconds and a gigabyte.
class Parser final : public nlohmann::json_sax<nlohmann::json> {
  public:
    [[nodiscard]] std::optional<std::vector<Interface>>& interfaces() { return interfaces_; }

    bool key(std::string& name) override {
        key_.swap(name);
        return true;
    }
    bool string(std::string& text) override {
        return store(uct_ud::printable_line(std::move(text)));
    }
    bool number_unsigned(std::uint64_t number) override { return store(number); }
    bool null() override { return store(nullptr); }
    bool boolean(bool /*value*/) override { return store(nullptr); }
    bool number_integer(std::int64_t /*negative*/) override { return store(nullptr); }
    bool number_float(double /*value*/, const std::string& /*text*/) override {
        return store(nullptr);
    }
    bool binary(binary_t& /*bytes*/) override { return false; }
    bool start_object(std::size_t /*size*/) override { return enter(object_in(places_.back())); }
    bool start_array(std::size_t /*size*/) override { return enter(array_in(places_.back())); }
    bool end_array() override { return leave(); }
    bool end_object() override {
        if (places_.back() == Place::kPeer) {
            peer().outgoing = {peer().stats.packets_sent, peer().stats.lost_outgoing};
            peer().incoming = {peer().stats.packets_received, peer().stats.lost_incoming};
        }
        return leave();
    }
    bool parse_error(std::size_t /*offset*/, const std::string& /*token*/,
                     const nlohmann::json::exception& /*error*/) override {
        return false;
    }

  private:
    enum class Place : std::uint8_t {
        kOutside,
        kReport,
        kInterfaces,
        kInterface,
        kInterfaceStats,
        kPeers,
        kPeer,
        kPeerStats,
        kLinks,
        kLink,
        kUnknown,
    };

    Interface& own() { return interfaces_->back(); }
    Peer& peer() { return own().peers.back(); }
    bool enter(Place place) { return places_.push_back(place), true; }
    bool leave() { return places_.pop_back(), true; }

    Place object_in(Place parent) {
        if (parent == Place::kOutside) return Place::kReport;
        if (parent == Place::kInterfaces) return interfaces_->emplace_back(), Place::kInterface;
        if (parent == Place::kPeers) return own().peers.emplace_back(), Place::kPeer;
        if (parent == Place::kLinks) return peer().links.emplace_back(), Place::kLink;
        if (parent == Place::kInterface && key_ == "stats") return Place::kInterfaceStats;
        return parent == Place::kPeer && key_ == "stats" ? Place::kPeerStats : Place::kUnknown;
    }

    Place array_in(Place parent) {
        if (parent == Place::kReport && key_ == "interfaces")
            return interfaces_.emplace(), Place::kInterfaces;
        if (parent == Place::kInterface && key_ == "peers") return Place::kPeers;
        return parent == Place::kPeer && key_ == "links" ? Place::kLinks : Place::kUnknown;
    }

    // False if the key is known, and takes another kind of value.
    template <class Value>
    bool store(Value value) {
        bool fits = true;
        const auto assign = [&]<class Field>(std::string_view name, Field& field) {
            if (name != key_) return;
            fits = std::is_same_v<Field, Value>;
            if constexpr (std::is_same_v<Field, Value>) field = std::move(value);
        };
        const auto assign_stat = [&](auto& stats, auto fields) {
            for (const auto& field : fields) {
                if (field.name[0] == key_[0]) assign(field.name, stats.*field.member);
            }
        };
        const Place place = places_.back();
        if (place == Place::kInterface) visit_interface(own(), assign);
        if (place == Place::kPeer) visit_peer(peer(), assign);
        if (place == Place::kLink) visit_link(peer().links.back(), assign);
        if (place == Place::kInterfaceStats) assign_stat(own().stats, uct_ud::iface_stat_fields());
        if (place == Place::kPeerStats) assign_stat(peer().stats, uct_ud::endpoint_stat_fields());
        return fits;
    }

    std::optional<std::vector<Interface>> interfaces_;
    std::vector<Place> places_{Place::kOutside};
    std::string key_;
};

}  // namespace

std::optional<std::vector<Interface>> parse_report(std::string_view json) {
    Parser parser;
    if (!nlohmann::json::sax_parse(json, &parser)) return std::nullopt;
    return std::move(parser.interfaces());
}

}  // namespace ud_stat
