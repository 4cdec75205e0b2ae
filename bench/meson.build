# bench/run builds these when it needs them.
foreach name : ['generate', 'pcap_loop']
  executable(name, name + '.c', dependencies: app_dep, build_by_default: false)
endforeach
