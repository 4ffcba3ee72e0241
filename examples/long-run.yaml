# Flow over a mountain, as a long run that may be interrupted.
#   ttsphere run examples/long-run.yaml --dry-run
#   ttsphere run examples/long-run.yaml
#   ttsphere resume runs/mountain --days 30
version: 1

case: williamson5
n: 192
days: 15

backend: tt
tol: auto
max_rank: 48             # the run says so if this cap costs accuracy

parallel:
  device_type: cpu       # auto, cpu or gpu
  num_devices: 2         # must divide the number of tiles
  tiles_per_edge: 2      # 6 x 2 x 2 = 24 tiles

out: runs/mountain
output_every: 12         # hours
checkpoint_every: 2000   # steps
no_fields: true          # nothing whose cost grows as N^2...
latlon: 1                # ...but a one-degree map,
cores: true              # and the trains, which can be evaluated on any grid later
