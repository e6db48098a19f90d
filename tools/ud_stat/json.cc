#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "format.h"
#include "schema.h"

namespace ud_stat {
namespace {

// It writes as it goes, for the reason that the parser takes events.
class Writer {
  public:
    [[nodiscard]] std::string& text() { return text_; }

    template <class Value>
    void operator()(std::string_view name, const Value& value) {
        key(name);
        put(value);
    }

    void put(const Survey& survey, const std::vector<Finding>& findings) {
        text_ += '{';
        (*this)("findings", findings);
        (*this)("errors", survey.errors);
        (*this)("interfaces", survey.interfaces);
        text_ += "}\n";
    }

  private:
    void separate() {
        if (text_.back() != '{' && text_.back() != '[') text_ += ',';
    }
    void key(std::string_view name) {
        separate();
        text_.append(1, '"').append(name).append("\":");
    }
    template <class Fill>
    void object(Fill fill) {
        text_ += '{';
        fill();
        text_ += '}';
    }
    template <class Stats, class Fields>
    void stats(const Stats& values, Fields fields) {
        key("stats");
        object([&] {
            for (const auto& field : fields) (*this)(field.name, values.*field.member);
        });
    }

    void put(std::uint64_t number) { text_ += fmt::format_int{number}.c_str(); }
    void put(const std::string& text) { text_ += nlohmann::json(text).dump(); }
    template <class Item>
    void put(const std::vector<Item>& items) {
        text_ += '[';
        for (const Item& item : items) {
            separate();
            if (!std::is_same_v<Item, Link> && !std::is_same_v<Item, Host>) text_ += '\n';
            put(item);
        }
        text_ += ']';
    }
    void put(const Link& link) {
        object([&] { visit_link(link, *this); });
    }
    void put(const Peer& peer) {
        object([&] {
            visit_peer(peer, *this);
            (*this)("links", peer.links);
            stats(peer.stats, uct_ud::endpoint_stat_fields());
        });
    }
    void put(const Interface& own) {
        object([&] {
            visit_interface(own, *this);
            stats(own.stats, uct_ud::iface_stat_fields());
            (*this)("peers", own.peers);
        });
    }
    void put(const Host& host) {
        object([&] {
            (*this)("host", host.name);
            (*this)("card", host.card);
        });
    }
    void put(const Finding& finding) {
        object([&] {
            (*this)("symptom", finding.symptom);
            (*this)("blame", finding.blame);
            (*this)("hosts", finding.hosts);
            (*this)("text", finding.text);
        });
    }

    std::string text_;
};

}  // namespace

std::string format_json(const Survey& survey, const std::vector<Finding>& findings) {
    Writer writer;
    writer.put(survey, findings);
    return std::move(writer.text());
}

}  // namespace ud_stat
