# A cosine bell carried once round the sphere, over four of the cube's corners.
#   ttsphere compare examples/cosine-bell.yaml
#   ttsphere plot runs/cosine-bell --video
version: 1

case: cosine-bell
alpha: 45          # degrees between the flow's axis and the planet's
n: 48              # cells along a face's side
days: 12           # one revolution
tol: 1e-5          # of the bell's peak; leave it out for the automatic choice

out: runs/cosine-bell
output_every: 6    # hours, which makes 49 frames
