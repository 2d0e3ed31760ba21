#include "config/config.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "config/log.h"
#include "config/paths.h"
#include "config/servers.h"
#include "config/units.h"
#include "tests/support/scratch.h"

using namespace hcompress::config;
using Catch::Matchers::ContainsSubstring;
using hcompress::testing::ScopedVariable;
using hcompress::testing::ScratchDirectory;

TEST_CASE("quantities are read as people type them", "[config]") {
  for (const char* text : {"4GiB", "4 gib", "4g", "4G", "4Gi", " 4096 MiB ", "4294967296"}) {
    CHECK(parse_size(text) == uint64_t{4} << 30);
  }
  for (const char* text : {"4 GB", "4gb", "4e9", "4 GBytes", "0.004TB"}) CHECK(parse_size(text) == 4'000'000'000);
  for (const char* text : {"100MB/s", "100 mb/s", "100MB", "1e8", "0.8Gbit/s", "100 MB / sec"}) {
    CHECK(parse_bandwidth(text) == 1e8);
  }
  CHECK(parse_duration("50 us") == 50e-6);
  CHECK(parse_duration("2MS") == 2e-3);
  CHECK(format_size(1536) == "1.5 KiB");
}

TEST_CASE("a bad quantity is refused with its cause", "[config]") {
  CHECK_THROWS_WITH(parse_size(""), ContainsSubstring("does not start with a number"));
  CHECK_THROWS_WITH(parse_size("nan"), ContainsSubstring("does not start with a number"));
  CHECK_THROWS_WITH(parse_size("-1GB"), ContainsSubstring("negative"));
  CHECK_THROWS_WITH(parse_size("1,5GB"), ContainsSubstring("comma"));
  CHECK_THROWS_WITH(parse_size("1 500 MB"), ContainsSubstring("unit is unknown"));
  CHECK_THROWS_WITH(parse_size("4\u00a0GiB"), ContainsSubstring("unit is unknown"));
  CHECK_THROWS_WITH(parse_size("4GB/s"), ContainsSubstring("unit is unknown"));
  CHECK_THROWS_WITH(parse_size("1e30"), ContainsSubstring("out of range"));
  CHECK_THROWS_WITH(parse_bandwidth("0MB/s"), ContainsSubstring("zero"));
  CHECK_THROWS_WITH(parse_bandwidth("10Gbps"), ContainsSubstring("bits or bytes"));
  CHECK_THROWS_WITH(parse_duration("5"), ContainsSubstring("no unit"));
}

TEST_CASE("priorities and weights have names", "[config]") {
  CHECK(parse_priority("Archive") == Priority::archive);
  CHECK(parse_weights("{compress: 1, RATIO: 2.5}") == Weights{1, 0, 2.5});
  CHECK(parse_weights("asynchronous") == Weights{1, 0, 0});
  CHECK(parse_weights("archival") == Weights{0, 0, 1});
  CHECK(parse_weights("Read-after-write") == Weights{0.3, 0.3, 0.4});
  CHECK_THROWS_WITH(parse_priority("fats"), ContainsSubstring("nearest is 'fast'"));
  for (const char* text :
       {"", "{}", "{ratio: -1}", "{ratio: .nan}", "{ratio: nan}", "{speed: 1}", "[1, 2]", "{ratio"}) {
    CHECK_THROWS_AS(parse_weights(text), std::invalid_argument);
  }
}

TEST_CASE("every key is read", "[config]") {
  const ScopedVariable job("JOB", "42");
  const ScopedVariable home("HOME", "/home/ada");
  const Config config = parse(R"(
datasets:
  min_size: 1k
  exclude: "*/mesh"
  rules: [{match: /raw/*, priority: fast}, {match: "*", codec: auto}]
tiers:
  - {name: ram,  path: ~/é b/$JOB/, capacity: 4GiB}
  - {name: nvme, path: "/local/{host}/${JOB}x{rank}", capacity: 200GB, bandwidth: 2GB/s, latency: 1ms}
  - {path: bb, capacity: 2TiB, shared: Yes}
destination: {bandwidth: 100MB/s}
weights: archival
codec: ZSTD
drain: manual
replicas: 2
replication: async
learning: {enabled: no, interval: 4, model: model.json}
)",
                              "/etc/site/hcompress.yaml");
  REQUIRE(config.tiers.size() == 3);
  CHECK(config.tiers[0] == Tier{"ram", "/home/ada/é b/42", uint64_t{4} << 30, {}, 0, false});
  CHECK(config.tiers[1].directory(7) == "/local/" + host_name() + "/42x7");
  CHECK(config.tiers[1].bandwidth == 2e9);
  CHECK(config.tiers[1].latency == 1e-3);
  CHECK(config.tiers[2] == Tier{"tier3", "/etc/site/bb", uint64_t{2} << 40, {}, 0, true});
  CHECK(config.destination_bandwidth == 1e8);
  CHECK(config.drain == Drain::manual);
  CHECK(config.compression.replicas == 2);
  CHECK(config.compression.replication == Replication::async);
  CHECK(!config.learning.enabled);
  CHECK(config.learning.interval == 4);
  CHECK(config.learning.model == "/etc/site/model.json");

  CHECK(config.compression_for("raw/x").priority == Priority::fast);
  CHECK(!config.compression_for("/raw/x").weights);
  CHECK(config.compression_for("/raw/x").codec == "zstd");
  CHECK(config.compression_for("/other").weights == Weights{0, 0, 1});
  CHECK(config.compression_for("/other").codec.empty());

  CHECK(!config.datasets.reason_to_skip("/a/b", 1024));
  CHECK_THAT(config.datasets.reason_to_skip("/a/b", 1023).value(), ContainsSubstring("min_size"));
  CHECK_THAT(config.datasets.reason_to_skip("/a/b/mesh", 1024).value(), ContainsSubstring("exclude"));
  CHECK_THAT(parse("datasets: {include: a}").datasets.reason_to_skip("/b", 1 << 20).value(),
             ContainsSubstring("include"));
}

namespace {

constexpr std::string_view kThreeTiers =
    "tiers: [{path: /a, capacity: 1g}, {path: /b, capacity: 1g}, {path: /c, capacity: 1g}]\n";

Config with_three_tiers(const std::string& yaml) { return parse(yaml + "\n" + std::string(kThreeTiers)); }

}  // namespace

TEST_CASE("requirements mean what table III of the HReplica paper says", "[config]") {
  // The whole run has 2 replicas and weights of 7, which show where the table has a dash.
  const auto [name, replicas, replication, weights, hot] =
      GENERATE(table<std::string, uint32_t, std::optional<Replication>, Weights, uint32_t>({
          {"min_read_latency", 3, {}, {0, 1, 0}, 2},
          {"Max read bandwidth", 2, {}, {0, 0.5, 0.5}, 2},
          {"max_durability", 3, {Replication::sync}, {7, 7, 7}, 0},
          {"max_load_balance", 2, {}, {0.3, 0.3, 0.3}, 0},
          {"min_energy", 1, {}, {0, 0, 1}, 0},
          {"min-write-latency", 2, {Replication::async}, {1, 0, 0}, 0},
          {"max_write_bandwidth", 2, {Replication::async}, {0.5, 0, 0.5}, 0},
          {"min_storage", 1, {}, {0, 0, 1}, 0},
      }));
  const std::string mode = GENERATE("sync", "async");
  const Config file =
      with_three_tiers("replicas: 2\nweights: {compress: 7, decompress: 7, ratio: 7}\nreplication: " + mode +
                       "\nfiles: {match: '*', requirements: " + name + "}")
          .for_file("/x.h5");
  CHECK(file.compression.replicas == replicas);
  CHECK(file.compression.replicas_are_a_wish == (replicas == 3));
  CHECK(file.compression.replication == replication.value_or(mode == "sync" ? Replication::sync : Replication::async));
  CHECK(file.compression.weights == weights);
  CHECK(file.hot_after_reads == hot);
}

TEST_CASE("on one level keys beat requirements, and the first requirement beats the rest", "[config]") {
  const Compression first =
      with_three_tiers("requirements: [max_durability, min_write_latency, min_storage]").compression;
  CHECK(first.replicas == 3);
  CHECK(first.replication == Replication::sync);
  CHECK(first.weights == Weights{1, 0, 0});

  const Config keys =
      with_three_tiers("requirements: min_read_latency\npriority: fast\nreplicas: 5\nhot_data: {after_reads: 0}");
  CHECK(!keys.compression.weights);
  CHECK(keys.compression.replicas == 5);
  CHECK(!keys.compression.replicas_are_a_wish);
  CHECK(keys.hot_after_reads == 0);

  CHECK(parse("requirements: max_read_bandwidth").hot_after_reads == 2);
  CHECK(parse("tiers: []\nrequirements: max_durability").compression.replicas == 1);
  std::string many = "requirements: max_durability\ntiers:\n";
  for (const char letter : std::string("abcdefg")) many += std::string("- {capacity: 1g, path: /") + letter + "}\n";
  CHECK(parse(many).compression.replicas == 5);
}

TEST_CASE("a dataset's rule beats its file's, and that the whole run's", "[config]") {
  const Config config = with_three_tiers(R"(
datasets:
  rules:
    - {match: /scratch, requirements: [min_storage]}
    - {match: /t, abs_error: 1e-3, fill_value: [-999, .nan, 1e20]}
    - {match: /p, significant_bits: 12, priority: fast}
files:
  - {match: "ckpt_*.h5", requirements: [max_durability, max_read_bandwidth], drain: background, codec: lz4}
  - {match: "*.h5", replicas: 2}
requirements: [min_write_latency]
)");
  const Config checkpoint = config.for_file("/run/ckpt_1.h5");
  CHECK(checkpoint.drain == Drain::background);
  CHECK(checkpoint.for_file("/run/other.h5").compression.replicas == 3);
  const Compression& scratch = checkpoint.compression_for("/scratch");
  CHECK(scratch.replicas == 1);
  CHECK(!scratch.replicas_are_a_wish);
  CHECK(scratch.replication == Replication::sync);
  CHECK(scratch.weights == Weights{0, 0, 1});
  const Compression& bounded = checkpoint.compression_for("/t");
  CHECK(bounded.abs_error == 1e-3);
  CHECK(bounded.fill_values == std::vector{-999.0, 1e20});
  CHECK(bounded.replicas_are_a_wish);
  CHECK(bounded.codec == "lz4");
  CHECK(checkpoint.compression_for("/p").significant_bits == 12);
  CHECK(!checkpoint.compression_for("/p").weights);
  CHECK(!checkpoint.compression_for("/other").abs_error);

  const Config other = config.for_file("/run/not_ckpt_1.h5");
  CHECK(other.drain == Drain::close);
  CHECK(other.compression_for("/t").replicas == 2);
  CHECK(other.compression_for("/t").replication == Replication::async);
  CHECK(config.for_file("/run/x.nc").compression_for("/t").replicas == 1);
}

TEST_CASE("a file pattern is a whole path, the end of one, or starts beside the configuration", "[config]") {
  const ScopedVariable scratch("SCRATCH", "/scratch/");
  const auto [pattern, matching, other] = GENERATE(table<std::string, std::string, std::string>({
      {"$SCRATCH/*", "/scratch/a/b.h5", "/home/scratch/b.h5"},
      {"out/*.h5", "/a/out/b.h5", "/a/layout/b.h5"},
      {"b.h5", "/b.h5", "/ab.h5"},
      {"./out/*", "/etc/site/out/b.h5", "/a/out/b.h5"},
  }));
  const Config config = parse("files: [{drain: manual, match: '" + pattern + "'}]", "/etc/site/hcompress.yaml");
  CHECK(config.for_file(matching).drain == Drain::manual);
  CHECK(config.for_file(other).drain == Drain::close);
}

TEST_CASE("files are read as editors save them", "[config]") {
  using namespace std::string_literals;
  const std::string text = GENERATE("\xEF\xBB\xBFpriority: fast\r\nreplicas: 2\r\n"s, "PRIORITY: Fast\nReplicas: '2'"s,
                                    "priority: fast\rreplicas: 2\r"s, " priority: fast\n replicas: +2"s,
                                    "---\npriority: fast\ntiers:\nreplicas: 2\n---\n"s);
  const ScratchDirectory scratch;
  const Config config = load(scratch.write("my config.yaml", text));
  CHECK(config.compression.priority == Priority::fast);
  CHECK(config.compression.replicas == 2);
}

TEST_CASE("plain quotes keep any character", "[config]") {
  CHECK(parse("tiers: [{capacity: 1g, path: '/ada\u2019s\u00a0'}]").tiers[0].path == "/ada\u2019s\u00a0");
}

TEST_CASE("a bad configuration is refused with its line and cause", "[config]") {
  const auto [yaml, message] = GENERATE(table<std::string, std::string>({
      {"codec: auto\npriorty: fast", "line 2: unknown key 'priorty'; the nearest is 'priority'"},
      {"tiers:\n- path: /a\n  capcity: 1g", "line 3: unknown key 'capcity'; the nearest is 'capacity'"},
      {"dest: {bandwidth: 1g}", "the nearest is 'destination'"},
      {"tiers:\n- path: /a\n  capacity: lots", "line 3: capacity: 'lots' is not a size"},
      {"tiers:\n- {path: /a, capacity: 1g}\n- {path: /b}", "line 3: the tier 'tier2' needs a capacity"},
      {"tiers:\n- {path: /a, capacity: 1g}\n- {path: /a/, capacity: 1g}", "same path as 'tier1'"},
      {"tiers: [{path: /$HCOMPRESS_UNSET, capacity: 1g}]", "variable HCOMPRESS_UNSET is not set"},
      {"tiers: [{path: '/{hots}', capacity: 1g}]", "the nearest is 'host'"},
      {"tiers: [{path: /a/{host}, capacity: 1g}]", "quote values"},
      {"drain: close\nDrain: manual", "line 2: the key 'Drain' is given twice"},
      {"replicas: 6", "replicas: expected a whole number from 1 to 5"},
      {"destination: 100MB/s", "as in 'bandwidth: ...'"},
      {"weights: {ratio:1}", "needs a space after its colon"},
      {"priority: [fast]", "priority: expected a single value"},
      {"codec: lz4\n---\ncodec: zstd", "line 3: a second YAML document"},
      {"abs_error: 0.1", "'abs_error' belongs in a rule under datasets.rules"},
      {"files:\n- match: a\n  significant_bits: 8", "line 3: 'significant_bits' belongs in a rule"},
      {"datasets: {rules: {match: a, abs_error: 0}}", "abs_error: expected a number above 0"},
      {"datasets: {rules: {match: a, drain: manual}}", "unknown key 'drain'"},
      {"files: [{drain: manual}]", "a rule needs 'match'"},
      {"requirements:\n- min_storage\n- durability", "line 3: unknown requirement 'durability'; the nearest is 'max_d"},
      {"tiers:\n\t- path: /a\n\t\tcapacity: 1g", "not tabs"},
      {"```yaml\npriority: fast\n```", "not valid YAML"},
      {"datasets:\n  exclude: [\u201c*/mesh\u201d]", R"(line 2: "\u201c*/mesh\u201d" has a typographic quote)"},
      {"tiers:\n- capacity: 1g\n  path: \u00a0/a", R"(line 3: path: "\u00a0/a" has a typographic)"},
      {"tiers: [{capacity: 1g, path: /a\u00a0}]", R"(path: "/a\u00a0" has a typographic)"},
      {"tiers: [{capacity: 1g, path: /caf\xe9}]", "is not UTF-8"},
      {"priority:\u00a0fast\nreplicas: 2", "not valid YAML"},
      {"datasets:\n  exclude: /a, /b", "line 2: exclude: a list needs brackets"},
      {"just words", "line 1: expected keys with values"},
  }));
  CHECK_THROWS_WITH(parse(yaml, "x.yaml"), ContainsSubstring("x.yaml, line ") && ContainsSubstring(message));
}

TEST_CASE("a path comes before HCOMPRESS_CONFIG, and that before the defaults", "[config]") {
  const ScratchDirectory scratch;
  const ScopedVariable temporary("TMPDIR", scratch / ".");
  const ScopedVariable unset("HCOMPRESS_CONFIG", "");
  REQUIRE(!load().tiers.empty());
  CHECK(load().tiers.back().path.starts_with(scratch / "hcompress-"));
  CHECK(load().tiers.back().capacity > 0);
  CHECK(load().tiers == parse("# nothing\n").tiers);
  CHECK(parse("tiers: []").tiers.empty());

  const ScopedVariable named("HCOMPRESS_CONFIG", scratch.write("a.yaml", "replicas: 2"));
  CHECK(load().compression.replicas == 2);
  CHECK(load(scratch.write("b.yaml", "replicas: 3")).compression.replicas == 3);
  CHECK_THROWS_WITH(load(scratch / "missing"), ContainsSubstring("missing: No such file"));
  CHECK_THROWS_WITH(load(scratch / "."), ContainsSubstring("Is a directory"));
}

TEST_CASE("variables replace top-level keys, and rules still come first", "[config]") {
  const ScratchDirectory scratch;
  const std::string path =
      scratch.write("a.yaml", "weights: archival\ndrain: manual\nfiles: {match: a.h5, drain: close, codec: zstd}");
  const ScopedVariable priority("HCOMPRESS_PRIORITY", "Fast");
  const ScopedVariable drain("HCOMPRESS_DRAIN", "background");
  const Config config = load(path);
  CHECK(config.drain == Drain::background);
  CHECK(!config.compression.weights);
  CHECK(config.for_file("/a.h5").compression.priority == Priority::fast);
  CHECK(config.for_file("/a.h5").drain == Drain::close);
  const ScopedVariable replicas("HCOMPRESS_REPLICAS", "9");
  CHECK_THROWS_WITH(load(path), ContainsSubstring("HCOMPRESS_REPLICAS: expected a whole number"));
}

TEST_CASE("the log is silent unless asked", "[config]") {
  const ScopedVariable off("HCOMPRESS_LOG", "");
  CHECK(!log_enabled(LogLevel::warning));

  const ScratchDirectory scratch;
  const ScopedVariable on("HCOMPRESS_LOG", "INFO:" + scratch / "log");
  log_warning("tier ", 3);
  log_debug("detail");
  CHECK_THAT(scratch.read("log"), ContainsSubstring("warning: tier 3\n") && !ContainsSubstring("detail"));
}

TEST_CASE("a server's URL is read", "[config]") {
  const ScopedVariable secret("SECRET", "a/b@c%41");
  const Server server = parse_server("redis://ada:p%40ss@[::1]:7000/3");
  CHECK(std::tie(server.user, server.password, server.host) == std::tuple("ada", "p@ss", "::1"));
  CHECK((server.port == 7000 && server.database == 3 && server.is_on_this_host()));
  CHECK(parse_server("valkey://:$SECRET@kv.example").password == "a/b@c%41");
  CHECK(parse_server("unix:///run/kv.sock?db=2").socket == "/run/kv.sock");

  const Config config = parse("tiers: [{url: 'redis://:word@kv.example', prefix: job7, capacity: 1g}]", "test.yaml");
  CHECK(config.tiers.at(0).path == "redis://kv.example:6379/0#job7");
  CHECK(config.tiers.at(0).shared);
}

TEST_CASE("a bad URL is refused without its password", "[config]") {
  const auto [tier, cause] = GENERATE(table<std::string, std::string>({
      {"url: 'rediss://:hush@kv'", "TLS"},
      {"url: 'http://:hush@kv'", "expected redis://"},
      {"url: 'redis://:hush@kv:0'", "port"},
      {"url: 'redis://:hush@kv/x'", "database"},
      {"url: 'redis://:hush@'", "no host"},
      {"url: 'unix://kv.sock?password=hush'", "whole path"},
      {"url: 'redis://:hush@kv', path: /tmp", "url"},
      {"path: 'redis://:hush@kv'", "url"},
  }));
  CHECK_THROWS_WITH(parse("tiers: [{capacity: 1g, " + tier + "}]", "test.yaml"),
                    ContainsSubstring(cause) && !ContainsSubstring("hush"));
}
