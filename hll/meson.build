# The library's own version, which changes only with its interface.
hll_version = '0.1.0'

hll = both_libraries(
  'hll',
  'encoding.c',
  'estimate.c',
  'hll2007.c',
  'kernels.c',
  'kernels_avx2.c',
  'murmur.c',
  'redis.c',
  'sketch.c',
  dependencies: libm,
  gnu_symbol_visibility: 'hidden',
  c_args: '-fno-semantic-interposition',
  version: hll_version,
  install: true,
)

install_headers('hll.h', 'hll2007.h')
import('pkgconfig').generate(
  hll,
  version: hll_version,
  description: 'HyperLogLog sketches, compatible with Redis',
)

hll_dep = declare_dependency(
  link_with: hll.get_static_lib(),
  include_directories: '.',
  dependencies: libm,
)

executable('distinct-lines', 'example/distinct_lines.c', dependencies: hll_dep)
