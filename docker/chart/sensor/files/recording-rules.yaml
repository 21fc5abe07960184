# The joules of each minute, for the whole fleet. sum_over_time() of these gives the energy of any range.
#
# increase() would extrapolate, which is far off for a series that is young. So each rule takes the step of each counter
# from one minute to the next. It looks 30 s back, so that no scrape is still under way. Its four cases are, in order:
#   1. the counter went on;
#   2. the sensor restarted within the minute;
#   3. it restarted before the minute's first scrape;
#   4. the counter is new.
# The interval, the range [1m] and the difference of the two offsets must be equal.
groups:
  - name: sensor-energy
    interval: 1m
    rules:
      - record: namespace:sensor_energy_joules:increase1m
        expr: |
          sum by (namespace, domain) (
              last_over_time(sensor_namespace_energy_joules_total[1m] offset 30s)
              - last_over_time(sensor_namespace_energy_joules_total[1h] offset 90s)
              unless min_over_time(sensor_namespace_energy_joules_total[1m] offset 30s)
              < last_over_time(sensor_namespace_energy_joules_total[1h] offset 90s)
            or
              max_over_time(sensor_namespace_energy_joules_total[1m] offset 30s)
              - last_over_time(sensor_namespace_energy_joules_total[1h] offset 90s)
              + last_over_time(sensor_namespace_energy_joules_total[1m] offset 30s)
              and max_over_time(sensor_namespace_energy_joules_total[1m] offset 30s)
              > last_over_time(sensor_namespace_energy_joules_total[1m] offset 30s)
            or
              last_over_time(sensor_namespace_energy_joules_total[1m] offset 30s)
              and last_over_time(sensor_namespace_energy_joules_total[1h] offset 90s)
            or
              last_over_time(sensor_namespace_energy_joules_total[1m] offset 30s)
              - min_over_time(sensor_namespace_energy_joules_total[1m] offset 30s)
          )
      - record: owner:sensor_energy_joules:increase1m
        expr: |
          sum by (by, namespace, owner_kind, owner_name, domain) (
              last_over_time(sensor_total_energy_joules_total{by=~".*owner_name"}[1m] offset 30s)
              - last_over_time(sensor_total_energy_joules_total{by=~".*owner_name"}[1h] offset 90s)
              unless min_over_time(sensor_total_energy_joules_total{by=~".*owner_name"}[1m] offset 30s)
              < last_over_time(sensor_total_energy_joules_total{by=~".*owner_name"}[1h] offset 90s)
            or
              max_over_time(sensor_total_energy_joules_total{by=~".*owner_name"}[1m] offset 30s)
              - last_over_time(sensor_total_energy_joules_total{by=~".*owner_name"}[1h] offset 90s)
              + last_over_time(sensor_total_energy_joules_total{by=~".*owner_name"}[1m] offset 30s)
              and max_over_time(sensor_total_energy_joules_total{by=~".*owner_name"}[1m] offset 30s)
              > last_over_time(sensor_total_energy_joules_total{by=~".*owner_name"}[1m] offset 30s)
            or
              last_over_time(sensor_total_energy_joules_total{by=~".*owner_name"}[1m] offset 30s)
              and last_over_time(sensor_total_energy_joules_total{by=~".*owner_name"}[1h] offset 90s)
            or
              last_over_time(sensor_total_energy_joules_total{by=~".*owner_name"}[1m] offset 30s)
              - min_over_time(sensor_total_energy_joules_total{by=~".*owner_name"}[1m] offset 30s)
          )
