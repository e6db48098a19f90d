// What ud_stat makes of reports: the faults that it names, and files that are wrong.
#include <functional>

#include "tools/ud_stat.h"

namespace uct_ud::test {
namespace {

using Strings = std::vector<std::string>;

Json process_on(int host) {
    const std::string card = "10.0.0." + std::to_string(host);
    return {{"host", "n" + std::to_string(host)},
            {"pid", 100 + host},
            {"program", "app"},
            {"address", "udp " + card + ":1"},
            {"card", card}};
}

/// Hosts that all talk to each other.
class StatFiles : public testing::Test {
  protected:
    /// The report of `host`, as a file.
    std::string report_of(int host) {
        Json own = process_on(host);
        for (int other = 0; other < hosts; ++other) {
            if (other == host) continue;
            Json peer = process_on(other);
            peer["waits_for"] = "nothing";
            peer["stats"] = {{"packets_sent", 1000},
                             {"packets_received", 1000},
                             {"lost_outgoing", lost(host, other)},
                             {"lost_incoming", lost(other, host)}};
            change(host, other, peer);
            own["peers"].push_back(peer);
        }
        return write("n" + std::to_string(host) + ".json", Json{{"interfaces", {own}}}.dump());
    }
    std::string all_reports() {
        for (int host = 0; host < hosts; ++host) report_of(host);
        return folder / "";
    }
    std::string write(const std::string& name, const std::string& text) {
        std::ofstream{folder / name} << text;
        return folder / name;
    }
    /// Such as "loss link n1 n2".
    static Strings faults_in(const std::string& files) {
        Strings faults;
        const Json report = ud_stat_json(files);
        for (const Json& finding : report["findings"]) {
            faults.push_back(finding["symptom"].get<std::string>() + " " +
                             finding["blame"].get<std::string>());
            for (const Json& host : finding["hosts"])
                faults.back() += " " + host["host"].get<std::string>();
        }
        return faults;
    }

    TemporaryFolder folder;
    int hosts = 5;
    std::function<int(int, int)> lost = [](int /*from*/, int /*to*/) { return 0; };
    std::function<void(int, int, Json&)> change = [](int /*host*/, int /*other*/, Json& /*peer*/) {
    };
};

TEST_F(StatFiles, LossIntoAHostIsItsFaultFromEveryPointOfView) {
    lost = [](int /*from*/, int to) { return to == 2 ? 200 : 1; };
    EXPECT_EQ(faults_in(all_reports()), Strings{"loss host n2"});
    for (int host = 0; host < hosts; ++host)
        EXPECT_EQ(faults_in(report_of(host)), Strings{"loss host n2"});
    const Strings lines = lines_of(ud_stat(all_reports()).out);
    EXPECT_TRUE(mentions(
        lines.at(0), {"Fault: n2 (10.0.0.2) loses 20.0% of the packets that come from 4 hosts"}));
    EXPECT_TRUE(mentions(lines.at(4), {"n2 pid 102 (app)", "20.0%"})) << "the worst comes first";
}

TEST_F(StatFiles, LossOutOfAHostIsItsFault) {
    lost = [](int from, int /*to*/) { return from == 3 ? 50 : 0; };
    EXPECT_EQ(faults_in(all_reports()), Strings{"loss host n3"});
    EXPECT_EQ(faults_in(report_of(0)), Strings{"loss host n3"});
}

TEST_F(StatFiles, LossBetweenTwoHostsIsTheLinksFault) {
    lost = [](int from, int to) { return from == 1 && to == 4 ? 30 : 0; };
    EXPECT_EQ(faults_in(all_reports()), Strings{"loss link n1 n4"});
    hosts = 2;
    lost = [](int from, int /*to*/) { return from * 30; };
    EXPECT_EQ(faults_in(report_of(0)), Strings{"loss link n1 n0"});
}

TEST_F(StatFiles, SeveralFaultsComeWorstFirst) {
    hosts = 8;
    lost = [](int from, int to) {
        return to == 5 ? 300 : (to == 1 ? 200 : (from == 7 && to == 0 ? 60 : 10));
    };
    EXPECT_EQ(faults_in(all_reports()),
              (Strings{"loss host n5", "loss host n1", "loss link n7 n0", "loss fabric"}));
}

TEST_F(StatFiles, ALittleLossIsNoFault) {
    lost = [](int /*from*/, int /*to*/) { return 4; };
    EXPECT_EQ(faults_in(all_reports()), Strings{});
}

TEST_F(StatFiles, AHostThatIsCutOffIsBlamedAndNotThoseThatItCannotHear) {
    change = [](int host, int other, Json& peer) {
        if (host == 1 || other == 1) peer["error"] = "timed out", peer["host"] = "";
    };
    EXPECT_EQ(faults_in(all_reports()), Strings{"silence host n1"});
    EXPECT_EQ(faults_in(report_of(1)), Strings{"silence host n1"});
    change = [](int host, int /*other*/, Json& peer) {
        peer["unanswered_ns"] = host == 3 ? 2'000'000'000 : 0;
    };
    EXPECT_EQ(faults_in(all_reports()), Strings{"silence host n3"}) << "it is only deaf";
}

TEST_F(StatFiles, SilenceOfAFewIsTheirFaultAndBetweenTwoTheLinks) {
    change = [](int /*host*/, int other, Json& peer) {
        peer["error"] = other >= 3 ? "timed out" : "";
    };
    EXPECT_EQ(faults_in(report_of(0)), (Strings{"silence host n3", "silence host n4"}));
    change = [](int host, int other, Json& peer) {
        peer["error"] = host + other == 1 ? "timed out" : "";
    };
    EXPECT_EQ(faults_in(all_reports()), Strings{"silence link n0 n1"});
}

TEST_F(StatFiles, OfSeveralCardsTheLossyOneIsNamedOrElseAll) {
    lost = [](int /*from*/, int to) { return to == 2 ? 30 : 0; };
    change = [this](int host, int other, Json& peer) {
        for (const int rail : {0, 1}) {
            const std::string network = "10." + std::to_string(rail) + ".0.";
            peer["links"].push_back({{"from", network + std::to_string(host)},
                                     {"to", network + std::to_string(other)},
                                     {"resends", rail * lost(host, other)}});
        }
    };
    EXPECT_TRUE(mentions(ud_stat(all_reports()).out, {"Fault: n2 (10.1.0.2) loses"}));
    EXPECT_TRUE(mentions(ud_stat(report_of(2)).out, {"Fault: n2 (10.0.0.2 or 10.1.0.2) loses"}));
}

TEST_F(StatFiles, ReportsThatLieFarApartAreRemarkedOn) {
    write("old.json", R"({"interfaces":[{"time":86400},{"time":86410}]})");
    EXPECT_FALSE(mentions(ud_stat(folder / "").out, {"one job"}));
    write("new.json", R"({"interfaces":[{"time":172800}]})");
    EXPECT_TRUE(
        mentions(ud_stat(folder / "").out, {"from 1970-01-02 00:00:00 to 1970-01-03", "one job"}));
}

TEST_F(StatFiles, ACardWhoseLinksHaveFailedIsNamed) {
    const auto fail = [](int host, int other, Json& peer) {
        peer["links"] = {{{"from", "10.1.0." + std::to_string(host)},
                          {"to", "10.1.0." + std::to_string(other)},
                          {"state", "failed"}}};
    };
    change = [&](int host, int other, Json& peer) {
        if (host == 2 || other == 2 || (host == 0 && other == 3)) fail(host, other, peer);
    };
    EXPECT_EQ(faults_in(all_reports()), (Strings{"failed link host n2", "failed link link n0 n3"}));
    EXPECT_TRUE(mentions(ud_stat(all_reports()).out,
                         {"n2 (10.1.0.2) has failed", "10.1.0.0>10.1.0.3 failed"}));
}

TEST_F(StatFiles, ItReadsItsOwnOutputAndCountsAFileOnce) {
    lost = [](int /*from*/, int to) { return to == 2 ? 200 : 0; };
    const std::string first = ud_stat("--json " + all_reports() + " " + report_of(1)).out;
    EXPECT_EQ(Json::parse(first)["interfaces"].size(), 5U);
    EXPECT_EQ(ud_stat("--json - <" + write("saved", first)).out, first);
    EXPECT_EQ(ud_stat_json("-p 101,103 " + all_reports())["interfaces"].size(), 2U);
}

TEST_F(StatFiles, ABadFileIsNamedAndTheRestAreRead) {
    const std::string whole = read_file(report_of(0));
    for (const std::string& text : Strings{
             "", "[]", "{}", whole.substr(0, whole.size() - 1), R"({"interfaces":[{"pid":"x"}]})",
             R"({"interfaces":[{"peers":[{"stats":{"resends":-1}}]}]})",
             std::string(100'000, '[')}) {
        const Outcome outcome = ud_stat(write("bad.json", text) + " " + report_of(0));
        EXPECT_EQ(outcome.exit_status, 1) << text.substr(0, 80);
        EXPECT_TRUE(mentions(outcome.err, {"bad.json", "no whole report"}));
        EXPECT_TRUE(mentions(outcome.out, {"n0 pid 100"}));
    }
    EXPECT_TRUE(mentions(ud_stat(folder / "missing").err, {"missing", "No such file"}));
    EXPECT_EQ(ud_stat("--watch " + report_of(0)).exit_status, 2);
}

TEST_F(StatFiles, UnknownKeysArePassedOverAndNamesStayText) {
    change = [](int /*host*/, int /*other*/, Json& peer) {
        peer["later"] = {{"pid", "x"}, {"stats", {1, 2.5, nullptr}}};
        peer["host"] = "\x1b[2J\n\"{}";
    };
    const Outcome outcome = ud_stat(report_of(0));
    EXPECT_EQ(outcome.exit_status, 0) << outcome.err;
    EXPECT_TRUE(mentions(outcome.out, {"?[2J?\"{} pid 101"}));
    EXPECT_EQ(ud_stat_json(report_of(0))["interfaces"][0]["peers"][0]["host"], "?[2J?\"{}");
}

}  // namespace
}  // namespace uct_ud::test
