# Alerts for a fleet of sensors. docs/fleet.md says what each means.
groups:
  - name: sensor-alerts
    rules:
      - alert: SensorDown
        expr: up == 0 and on (job, instance) last_over_time(sensor_info[1d])
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The sensor at {{ $labels.instance }} does not answer.
          description: Its node is missing from the metrics. Read the sensor's log, and check the NetworkPolicy.
      - alert: SensorDroppingTicks
        expr: increase(sensor_output_dropped_ticks_total[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: The sensor at {{ $labels.instance }} has lost ticks of {{ $labels.output }}.
          description: Bring the output back, and give it a spool or a larger one.
      - alert: SensorOutputDown
        expr: sensor_output_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The sensor at {{ $labels.instance }} cannot write to {{ $labels.output }}.
          description: Its ticks wait, and are lost when the queue or the spool is full. The sensor's log has the cause.
      - alert: SensorSpoolFilling
        expr: sensor_output_spooled_bytes / sensor_output_spool_limit_bytes > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The spool of {{ $labels.output }} at {{ $labels.instance }} is over half full.
          description: The output is down, or slower than the sensor. Ticks are lost once the spool reaches max_size.
      - alert: SensorQueueFilling
        expr: sensor_output_queued_bytes / sensor_output_queue_limit_bytes > 0.5
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: The queue of {{ $labels.output }} at {{ $labels.instance }} is over half full.
          description: Ticks are lost once it is full. Bring the output back, and give it a spool that it can write to.
      - alert: SensorTargetsUncounted
        expr: sensor_refused_targets + sensor_failing_targets > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The sensor at {{ $labels.instance }} does not count some of its targets.
          description: Its log has the cause. If a budget refuses them, raise the limits or use the bpf back end.
      - alert: SensorSeriesOmitted
        expr: sensor_omitted_targets + sensor_omitted_sums > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The sensor at {{ $labels.instance }} has no room for some series.
          description: Raise http.max_series.
      - alert: SensorMeterFaulty
        expr: rate(sensor_meter_faulty_ticks_total[10m]) / ignoring (domain) group_left rate(sensor_ticks_total[10m]) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A {{ $labels.domain }} meter at {{ $labels.instance }} fails in over 1 % of the ticks.
          description: Workloads get no joules for those ticks. The sensor's log and its meter_fault records have the cause.
      - alert: SensorModelFitsBadly
        expr: rate(sensor_attribution_error_seconds_total[1h]) / rate(sensor_attribution_judged_seconds_total[1h]) > 0.2
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.domain }} model at {{ $labels.instance }} is off by over 20 %.
          description: The workloads' shares are doubtful. Calibrate a model on this kind of node, or let the sensor learn one.
