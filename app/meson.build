libpcap = dependency('libpcap')
libraries = [
  hll_dep,
  libpcap,
  dependency('threads'),
  dependency('libcrypto'),
  dependency('jansson'),
  dependency('inih'),
  dependency('libmicrohttpd'),
  dependency('zlib'),
  dependency('libzstd'),
  dependency('liblzma'),
  dependency('liblz4'),
  cc.find_library('bz2'),
]

common = declare_dependency(
  include_directories: '.',
  compile_args: '-DHLLMON_VERSION="@0@"'.format(meson.project_version()),
  dependencies: libraries,
)

page_assets = custom_target(
  output: 'page_assets.h',
  input: ['web/page.html', 'web/page.css', 'web/chart.js', 'web/page.js'],
  command: [find_program('../scripts/embed.py'), '@INPUT@'],
  capture: true,
)

app = static_library(
  'app',
  page_assets,
  'base/basics.c',
  'base/message.c',
  'base/stop.c',
  'base/text.c',
  'packet/decode.c',
  'packet/filter.c',
  'packet/ip.c',
  'packet/link.c',
  'packet/shim.c',
  'packet/tunnel.c',
  'packet/wifi.c',
  'count/census.c',
  'count/counter.c',
  'count/hasher.c',
  'count/key_set.c',
  'count/mac_portable.c',
  'count/mac_vaes.c',
  'count/sample.c',
  'count/secret.c',
  'count/tally.c',
  'count/top.c',
  'count/window.c',
  'replay/calendar.c',
  'replay/capture.c',
  'replay/decompress.c',
  'replay/feed.c',
  'replay/format.c',
  'replay/inputs.c',
  'replay/pace.c',
  'replay/pcap.c',
  'replay/pcapng.c',
  'replay/progress.c',
  'replay/relay.c',
  'replay/replay.c',
  'replay/stream.c',
  'replay/worker.c',
  'report/console.c',
  'report/csv.c',
  'report/fields.c',
  'report/line.c',
  'report/reporter.c',
  'report/summary.c',
  'report/table.c',
  'web/metrics.c',
  'web/page.c',
  'web/page_file.c',
  'web/server.c',
  'web/timeline.c',
  dependencies: common,
)
app_dep = declare_dependency(link_with: app, dependencies: common)

# DPDK brings compiler flags of its own, which must not reach the portable code.
libdpdk = dependency('libdpdk', include_type: 'system')
dpdk = static_library(
  'dpdk',
  'live/dpdk/eal.c',
  'live/dpdk/ethdev.c',
  'live/dpdk/log.c',
  'live/dpdk/port.c',
  'live/dpdk/virtual.c',
  c_args: '-DALLOW_EXPERIMENTAL_API',
  dependencies: [common, libdpdk],
)
live = static_library(
  'live',
  'live/core.c',
  'live/cpus.c',
  'live/crew.c',
  'live/health.c',
  'live/kernel_port.c',
  'live/live.c',
  'live/netdev.c',
  'live/pci.c',
  'live/ports.c',
  'live/schedule.c',
  'live/survey.c',
  'live/sysfs.c',
  dependencies: common,
)
live_dep = declare_dependency(
  link_with: [live, dpdk],
  dependencies: libdpdk.partial_dependency(link_args: true, links: true),
)

cli_sources = files(
  'cli/config.c',
  'cli/lookup.c',
  'cli/main.c',
  'cli/options.c',
  'cli/run.c',
  'cli/settings.c',
)
