prefix = get_option('prefix')

configure_file(
  input: 'hllmon.service.in',
  output: 'hllmon.service',
  configuration: {
    'bindir': prefix / get_option('bindir'),
  },
  install_dir: prefix / 'lib/systemd/system',
)

# An example, so that installing again overwrites nobody's settings.
install_data('hllmon.ini', 'alerts.yml', install_dir: get_option('datadir') / 'hllmon')

install_data(
  'hllmon.bash',
  rename: 'hllmon',
  install_dir: get_option('datadir') / 'bash-completion/completions',
)
