hll = both_libraries(
  'hll',
  'estimate.c',
  'kernels.c',
  'kernels_avx2.c',
  'sketch.c',
  dependencies: libm,
  gnu_symbol_visibility: 'hidden',
  c_args: '-fno-semantic-interposition',
  version: meson.project_version(),
  install: true,
)

hll_dep = declare_dependency(
  link_with: hll.get_static_lib(),
  include_directories: '.',
  dependencies: libm,
)
