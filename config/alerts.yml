# Prometheus alert rules for hllmon. They expect the scrape job to be named hllmon.
# A surge is five times the median of the hour before, and above a floor: tune both to the site.
groups:
  - name: hllmon
    rules:
      - alert: HllmonFlowSurge
        expr: >
          hllmon_flows_recent_max > 5 * quantile_over_time(0.5, hllmon_flows[1h] offset 5m)
          and hllmon_flows_recent_max > 1000
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} saw {{ $value | humanize }} distinct flows in one interval"
          description: A scan, or a flood from many sources. The sensor's page names the hosts.

      - alert: HllmonPacketSurge
        expr: >
          hllmon_packet_rate_recent_max
          > 5 * quantile_over_time(0.5, rate(hllmon_packets_total[5m])[1h:1m] offset 5m)
          and hllmon_packet_rate_recent_max > 10000
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} saw {{ $value | humanize }} packets a second"
          description: A flood from few sources shows here, and not in the flows.

      - alert: HllmonDrops
        expr: increase(hllmon_dropped_packets_total[3m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps dropping packets on {{ $labels.port }}"
          description: The counts are too low. The sensor's log has the remedy.

      - alert: HllmonSensorSilent
        expr: >
          up{job="hllmon"} == 0
          or time() - hllmon_last_interval_timestamp_seconds > 2 * hllmon_interval_seconds + 60
          or (increase(hllmon_packets_total[10m]) == 0 and hllmon_interval_seconds <= 300)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is unreachable, stalled, or sees no packets"

      - alert: HllmonLinkDown
        expr: hllmon_link_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.port }} on {{ $labels.instance }} has no link"

      - alert: HllmonStoreBehind
        expr: min_over_time(hllmon_store_waiting_intervals[5m]) > 2
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot store its intervals in {{ $labels.store }}"
          description: They wait in memory for some hours, and are then given up.
