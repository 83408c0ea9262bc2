# A policy for fleet.json. Every key may be left out; docs/policy.md has them all.
deadline: 7d

# Keep half of every model's replicas up, whatever the PDBs allow.
floors:
  - labels: [model]
    keep_percent: 50

caps:
  - per: fleet
    max_nodes: 8

# Work at night only.
windows:
  - days: [Mon-Fri]
    from: "20:00"
    to: "07:00"
    time_zone: America/Chicago

durations:
  warm_up: 15m
